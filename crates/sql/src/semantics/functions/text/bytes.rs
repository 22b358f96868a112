//! Functions on `varbinary` that text has too, and numbers as bytes.

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use super::limits::check_size;
use super::strings::padded_length;
use crate::semantics::arguments::Arguments;
use crate::semantics::coercion::can_coerce;
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::{Kernel, Run};
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{self, Bigint, Custom, Double, Integer, Varbinary};
use crate::semantics::signature::returns::{BIGINT, DOUBLE, INTEGER, REAL, VARBINARY};

const AS_REAL: Parameter = Custom("real", |ty| {
    can_coerce(ty, &SqlType::Real).then_some(SqlType::Real)
});

pub(super) const FUNCTIONS: &[Function] = &[
    to_bytes(
        &["concat"],
        &[Varbinary, Varbinary],
        "$concat_bytes",
        concat,
    )
    .variadic(),
    to_bytes(
        &["substr"],
        &[Varbinary, Bigint, Bigint],
        "$substring_bytes",
        substring,
    )
    .optional(1),
    to_bytes(&["reverse"], &[Varbinary], "$reverse_bytes", reverse),
    to_bytes(
        &["lpad"],
        &[Varbinary, Bigint, Varbinary],
        "$lpad_bytes",
        |args| pad(args, true),
    ),
    to_bytes(
        &["rpad"],
        &[Varbinary, Bigint, Varbinary],
        "$rpad_bytes",
        |args| pad(args, false),
    ),
    to_bytes(
        &["to_big_endian_32"],
        &[Integer],
        "$to_big_endian_32",
        |args| {
            let values = args.numbers::<i32>(0)?;
            map_fixed(args, |row| values.at(row).to_be_bytes())
        },
    ),
    to_bytes(
        &["to_big_endian_64"],
        &[Bigint],
        "$to_big_endian_64",
        |args| {
            let values = args.numbers::<i64>(0)?;
            map_fixed(args, |row| values.at(row).to_be_bytes())
        },
    ),
    to_bytes(&["to_ieee754_32"], &[AS_REAL], "$to_ieee754_32", |args| {
        let values = args.numbers::<f32>(0)?;
        map_fixed(args, |row| values.at(row).to_be_bytes())
    }),
    to_bytes(&["to_ieee754_64"], &[Double], "$to_ieee754_64", |args| {
        let values = args.numbers::<f64>(0)?;
        map_fixed(args, |row| values.at(row).to_be_bytes())
    }),
    Function::kernel(
        &["length"],
        &[Varbinary],
        BIGINT,
        Kernel::new("$byte_length", |args| {
            let bytes = args.bytes(0)?;
            args.map_numbers(|row| Ok(bytes.at(row).len() as i64))
        }),
    ),
    Function::kernel(
        &["from_big_endian_32"],
        &[Varbinary],
        INTEGER,
        Kernel::new("$from_big_endian_32", |args| {
            let bytes = args.bytes(0)?;
            args.map_numbers(|row| fixed(bytes.at(row)).map(i32::from_be_bytes))
        }),
    ),
    Function::kernel(
        &["from_big_endian_64"],
        &[Varbinary],
        BIGINT,
        Kernel::new("$from_big_endian_64", |args| {
            let bytes = args.bytes(0)?;
            args.map_numbers(|row| fixed(bytes.at(row)).map(i64::from_be_bytes))
        }),
    ),
    Function::kernel(
        &["from_ieee754_32"],
        &[Varbinary],
        REAL,
        Kernel::new("$from_ieee754_32", |args| {
            let bytes = args.bytes(0)?;
            args.map_floats(|row| Ok(f32::from_be_bytes(fixed(bytes.at(row))?).into()))
        }),
    ),
    Function::kernel(
        &["from_ieee754_64"],
        &[Varbinary],
        DOUBLE,
        Kernel::new("$from_ieee754_64", |args| {
            let bytes = args.bytes(0)?;
            args.map_floats(|row| fixed(bytes.at(row)).map(f64::from_be_bytes))
        }),
    ),
];

/// A function whose result is a `varbinary`.
pub(super) const fn to_bytes(
    names: &'static [&'static str],
    parameters: &'static [Parameter],
    kernel: &'static str,
    run: Run,
) -> Function {
    Function::kernel(names, parameters, VARBINARY, Kernel::new(kernel, run))
}

/// For a result that cannot fail.
pub(super) fn map_fixed<B: AsRef<[u8]>>(
    args: &Arguments,
    compute: impl Fn(usize) -> B,
) -> Result<ArrayRef> {
    args.map_bytes(|row, out| {
        out.extend_from_slice(compute(row).as_ref());
        Ok(())
    })
}

fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
    bytes.try_into().map_err(|_| {
        invalid_argument(format!(
            "The input must be {N} bytes long, not {}",
            bytes.len()
        ))
    })
}

fn concat(args: &Arguments) -> Result<ArrayRef> {
    let parts = (0..args.arrays().len())
        .map(|index| args.bytes(index))
        .collect::<Result<Vec<_>>>()?;
    args.map_bytes(|row, out| {
        parts.iter().try_for_each(|part| {
            out.extend_from_slice(part.at(row));
            check_size(out.len())
        })
    })
}

fn substring(args: &Arguments) -> Result<ArrayRef> {
    let (values, starts, lengths) = (
        args.bytes(0)?,
        args.integers(1)?,
        args.optional(2, Arguments::integers)?,
    );
    args.map_bytes(|row, out| {
        let (bytes, start) = (values.at(row), starts.at(row));
        let start = if start > 0 {
            start - 1
        } else {
            start + bytes.len() as i64
        };
        let rest = usize::try_from(start)
            .ok()
            .and_then(|start| bytes.get(start..))
            .unwrap_or_default();
        let length = lengths
            .as_ref()
            .map_or(rest.len(), |lengths| lengths.at(row).max(0) as usize);
        out.extend_from_slice(rest.get(..length).unwrap_or(rest));
        Ok(())
    })
}

fn reverse(args: &Arguments) -> Result<ArrayRef> {
    let values = args.bytes(0)?;
    args.map_bytes(|row, out| {
        out.extend(values.at(row).iter().rev());
        Ok(())
    })
}

fn pad(args: &Arguments, before: bool) -> Result<ArrayRef> {
    let (values, lengths, paddings) = (args.bytes(0)?, args.integers(1)?, args.bytes(2)?);
    args.map_bytes(|row, out| {
        let length = padded_length(lengths.at(row), paddings.at(row))?;
        let kept = values.at(row).iter().take(length);
        let padding = paddings.at(row).iter().cycle().take(length - kept.len());
        if before {
            out.extend(padding.chain(kept));
        } else {
            out.extend(kept.chain(padding));
        }
        Ok(())
    })
}
