//! Looking at tokens, and making them.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
pub(super) use tributary_sql::grammar::is_word;

pub(super) type Tokens = [TokenWithSpan];

/// Whether the tokens begin with these words, unquoted. A `(` among them is that token.
pub(super) fn starts_with(tokens: &Tokens, phrase: &str) -> bool {
    let mut tokens = tokens.iter();
    phrase.split(' ').all(|word| {
        tokens.next().is_some_and(|token| match word {
            "(" => token.token == Token::LParen,
            _ => is_word(token, word),
        })
    })
}

pub(super) fn is_any(token: &TokenWithSpan, words: &[&str]) -> bool {
    words.iter().any(|word| is_word(token, word))
}

pub(super) fn is_name(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Word(_))
}

/// How many tokens the parenthesis at the start encloses, with itself and its match. Only one if
/// it has none, which is then the parser's to report.
pub(super) fn group_length(tokens: &Tokens) -> usize {
    let mut depth = 0_usize;
    let closes = |token: &TokenWithSpan| {
        match token.token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0
    };
    tokens
        .iter()
        .position(closes)
        .map_or(1, |last| last + 1)
        .min(tokens.len())
}

/// The positions of the tokens that no parenthesis encloses.
pub(super) fn outermost(tokens: &Tokens) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    (0..tokens.len()).filter(move |at| {
        let is_outermost = depth == 0;
        match tokens[*at].token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_outermost
    })
}

/// Words and punctuation that the user did not write, at the place of one that they did.
pub(super) fn spelled(phrase: &str, at: &TokenWithSpan) -> Vec<TokenWithSpan> {
    let token = |word| match word {
        "(" => Token::LParen,
        ")" => Token::RParen,
        "," => Token::Comma,
        "*" => Token::Mul,
        "=" => Token::Eq,
        "/" => Token::Div,
        "-" => Token::Minus,
        ">" => Token::Gt,
        _ => Token::make_keyword(word),
    };
    let words = phrase.split_whitespace();
    words
        .map(|word| TokenWithSpan::new(token(word), at.span))
        .collect()
}
