//! How alike two texts are, how a name sounds, and check digits.

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use crate::semantics::arguments::Arguments;
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::Varchar;
use crate::semantics::signature::returns::{BIGINT, BOOLEAN};

const MAX_LEVENSHTEIN_STEPS: usize = 1_000_000;
const SOUNDEX_LENGTH: usize = 4;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["levenshtein_distance"],
        &[Varchar, Varchar],
        BIGINT,
        Kernel::new("$levenshtein_distance", levenshtein),
    ),
    Function::kernel(
        &["hamming_distance"],
        &[Varchar, Varchar],
        BIGINT,
        Kernel::new("$hamming_distance", hamming),
    ),
    Function::kernel(
        &["soundex"],
        &[Varchar],
        |_| SqlType::Varchar(Some(SOUNDEX_LENGTH as u32)),
        Kernel::new("$soundex", soundex),
    ),
    Function::kernel(
        &["luhn_check"],
        &[Varchar],
        BOOLEAN,
        Kernel::new("$luhn_check", luhn_check),
    ),
];

fn levenshtein(args: &Arguments) -> Result<ArrayRef> {
    let (left, right) = (args.texts(0)?, args.texts(1)?);
    args.map_numbers(|row| {
        let (left, right) = (left.at(row), right.at(row));
        let (one, other) = (left.chars().count(), right.chars().count());
        if one
            .max(other)
            .saturating_mul(one.min(other).saturating_sub(1))
            > MAX_LEVENSHTEIN_STEPS
        {
            return Err(invalid_argument(
                "The combined inputs for Levenshtein distance are too large",
            ));
        }
        Ok(strsim::levenshtein(left, right) as i64)
    })
}

fn hamming(args: &Arguments) -> Result<ArrayRef> {
    let (left, right) = (args.texts(0)?, args.texts(1)?);
    args.map_numbers(|row| match strsim::hamming(left.at(row), right.at(row)) {
        Ok(distance) => Ok(distance as i64),
        Err(_) => Err(invalid_argument(
            "The inputs of hamming_distance must have the same length",
        )),
    })
}

/// Vowels have the digit 0, which is never written.
fn sound_of(letter: char) -> Result<char> {
    Ok(match letter {
        'B' | 'F' | 'P' | 'V' => '1',
        'C' | 'G' | 'J' | 'K' | 'Q' | 'S' | 'X' | 'Z' => '2',
        'D' | 'T' => '3',
        'L' => '4',
        'M' | 'N' => '5',
        'R' => '6',
        _ if letter.is_ascii() => '0',
        _ => {
            return Err(invalid_argument(format!(
                "The character is not mapped: {letter}"
            )));
        }
    })
}

fn soundex(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_texts(|row, out| {
        let mut letters = texts
            .at(row)
            .chars()
            .filter(|character| character.is_alphabetic())
            .flat_map(char::to_uppercase);
        let Some(first) = letters.next() else {
            return Ok(());
        };
        let mut last = sound_of(first)?;
        out.push(first);
        for letter in letters.filter(|letter| !matches!(letter, 'H' | 'W')) {
            if out.len() == SOUNDEX_LENGTH {
                break;
            }
            let sound = sound_of(letter)?;
            out.extend((sound != '0' && sound != last).then_some(sound));
            last = sound;
        }
        out.extend(std::iter::repeat_n('0', SOUNDEX_LENGTH - out.len()));
        Ok(())
    })
}

fn luhn_check(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_booleans(|row| {
        let mut sum = 0;
        for (place, character) in texts.at(row).chars().rev().enumerate() {
            let digit = character
                .to_digit(10)
                .ok_or_else(|| invalid_argument("Input contains non-digit character"))?;
            let weighted = digit << (place % 2);
            sum = (sum + weighted / 10 + weighted) % 10;
        }
        Ok(Some(sum == 0 && !texts.at(row).is_empty()))
    })
}
