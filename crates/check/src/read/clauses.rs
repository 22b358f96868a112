//! Clauses of queries that the engine's parser does not read, in words that it does.
//!
//! | Written | Read as |
//! |---|---|
//! | `LATERAL VIEW f(x) t AS a, b` | `CROSS JOIN UNNEST(f(x)) t (a, b)` |
//! | `LATERAL TABLE(f(x))` | `UNNEST(f(x))` |
//! | `TABLE(TUMBLE(TABLE t, DESCRIPTOR(c), …))` | `(SELECT *, c AS window_start, … FROM t)` |
//! | `DISTRIBUTE BY a SORT BY b` | `ORDER BY $spread, a, b` |
//! | `f(x) AS (a, b)`, `TRANSFORM(x) USING 's' AS a, b` | `f(x) AS a, $previous AS b` |
//! | `PIVOT (…)`, `MATCH_RECOGNIZE (…)` | `CROSS JOIN $opaque` |
//! | `TABLESAMPLE (…)`, `FOR SYSTEM_TIME AS OF t`, `WITH ROLLUP` | nothing |

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Dialect;
use super::lexical::TIME_UNITS;
use super::tokens::{Tokens, group_length, is_any, is_name, is_word, spelled, starts_with};
use crate::tree::marks::{OPAQUE, PREVIOUS, SPREAD};

/// What is written, and how many tokens it replaces.
type Edit = (Vec<TokenWithSpan>, usize);

/// As deep as the parser goes, which then refuses the rest.
const MAX_DEPTH: usize = 100;
const WINDOWS: &[&str] = &["tumble", "hop", "cumulate", "session"];

pub(super) fn respell(tokens: &Tokens, dialect: Dialect) -> Vec<TokenWithSpan> {
    let opened = tokens.iter().map(|it| match it.token {
        Token::LParen => 1,
        Token::RParen => -1,
        _ => 0,
    });
    // Looking for the end of a parenthesis would otherwise take quadratic time.
    let mut depths = opened.scan(0_isize, |depth, step| {
        *depth += step;
        Some(*depth)
    });
    match depths.any(|depth| depth.unsigned_abs() > MAX_DEPTH) {
        true => tokens.to_vec(),
        false => Speller { dialect }.all(tokens),
    }
}

#[derive(Clone, Copy)]
struct Speller {
    dialect: Dialect,
}

impl Speller {
    fn all(self, tokens: &Tokens) -> Vec<TokenWithSpan> {
        let (mut result, mut rest) = (Vec::with_capacity(tokens.len()), tokens);
        // Whether the innermost parenthesis, and each around it, is in its `ORDER BY`.
        let (mut is_ordering, mut around) = (false, Vec::new());
        // A table's own `CLUSTER BY (a)` comes before any query.
        let mut is_in_query = false;
        while let [token, ..] = rest {
            is_in_query |= is_any(token, &["select", "from"]);
            match token.token {
                Token::LParen => around.push(std::mem::take(&mut is_ordering)),
                Token::RParen => is_ordering = around.pop().unwrap_or_default(),
                _ if is_any(token, &["select", "order"]) => is_ordering = is_word(token, "order"),
                _ => {}
            }
            let spreads = self.dialect != Dialect::Trino
                && is_in_query
                && ["distribute by", "sort by", "cluster by"]
                    .iter()
                    .any(|it| starts_with(rest, it));
            let edit = match spreads {
                true if std::mem::replace(&mut is_ordering, true) => Some((spelled(",", token), 2)),
                true => Some((spelled(&format!("ORDER BY {SPREAD} ,"), token), 2)),
                false => opaque(rest, self.dialect).or_else(|| self.foreign(result.last(), rest)),
            };
            let taken = edit.as_ref().map_or(1, |(_, taken)| *taken);
            match edit {
                Some((tokens, _)) => result.extend(tokens),
                None => result.push(token.clone()),
            }
            rest = &rest[taken.clamp(1, rest.len())..];
        }
        result
    }

    fn foreign(self, last: Option<&TokenWithSpan>, tokens: &Tokens) -> Option<Edit> {
        let [token, after @ ..] = tokens else {
            return None;
        };
        let follows = |words: &[&str]| last.is_some_and(|last| is_any(last, words));
        let follows_token =
            |wanted: &[Token]| last.is_some_and(|last| wanted.contains(&last.token));
        let is = |phrase| starts_with(tokens, phrase);
        let dropped = |length| Some((Vec::new(), length));
        match () {
            () if self.dialect == Dialect::Trino || follows_token(&[Token::Period]) => None,
            () if is("lateral view") => self.lateral_view(tokens),
            () if is("lateral table (") => Some((spelled("UNNEST", token), 2)),
            () if is("lateral")
                && after.first().is_some_and(is_name)
                && starts_with(&after[1..], "(") =>
            {
                let end = 2 + group_length(&after[1..]);
                let call = [after[..2].to_vec(), self.all(tokens.get(3..end)?)].concat();
                Some((
                    [spelled("UNNEST (", token), call, spelled(")", token)].concat(),
                    end,
                ))
            }
            () if is_any(token, WINDOWS) && starts_with(after, "( table") => {
                let end = 1 + group_length(after);
                let whole = [
                    spelled("TABLE (", token),
                    tokens[..end].to_vec(),
                    spelled(")", token),
                ];
                Some((window_function(&whole.concat())?.0, end))
            }
            () if is("row format delimited") || is("row format serde") => {
                dropped(row_format_length(tokens))
            }
            () if is("repeatable (") => dropped(1 + group_length(after)),
            () if is_any(token, &["symmetric", "asymmetric"]) && follows(&["between"]) => {
                dropped(1)
            }
            () if is("table (") => {
                window_function(tokens).or_else(|| Some((spelled("UNNEST", token), 1)))
            }
            () if is("values") && (follows(&["from", "join"])) => self.bare_values(tokens),
            () if is("tablesample (") => dropped(1 + group_length(after)),
            () if is("with rollup") || is("with cube") => dropped(2),
            () if is("grouping sets") && !follows(&["by"]) && !follows_token(&[Token::Comma]) => {
                Some((spelled(", GROUPING", token), 1))
            }
            () if is("as (") && follows_token(&[Token::RParen]) => aliases(tokens),
            () if is("using") && follows_token(&[Token::RParen]) => script(tokens),
            () if is("to")
                && matches!(after, [unit, close, ..] if is_any(unit, TIME_UNITS) && close.token == Token::RParen)
                && !follows(TIME_UNITS) =>
            {
                dropped(2)
            }
            () if follows_token(&[Token::Plus, Token::Minus])
                && matches!(token.token, Token::Number(..))
                && after
                    .first()
                    .is_some_and(|it| is_any(it, &["days", "months", "years"])) =>
            {
                Some((
                    [spelled("INTERVAL", token), vec![token.clone()]].concat(),
                    1,
                ))
            }
            () => dropped(version_length(tokens)?),
        }
    }

    fn lateral_view(self, tokens: &Tokens) -> Option<Edit> {
        let start = if starts_with(tokens, "lateral view outer") {
            3
        } else {
            2
        };
        let open = start
            + tokens[start..]
                .iter()
                .take(6)
                .position(|it| it.token == Token::LParen)?;
        let mut end = open + group_length(&tokens[open..]);
        let mut result = spelled("CROSS JOIN UNNEST (", &tokens[0]);
        result.extend_from_slice(&tokens[start..=open]);
        result.extend(self.all(&tokens[open + 1..end]));
        result.extend(spelled(")", &tokens[end - 1]));
        let is_alias = |token: &&TokenWithSpan| {
            matches!(&token.token, Token::Word(word) if !tributary_sql::grammar::is_reserved(word.keyword))
                && !is_any(
                    token,
                    &[
                        "lateral",
                        "limit",
                        "distribute",
                        "sort",
                        "cluster",
                        "window",
                    ],
                )
        };
        let table = tokens.get(end).filter(is_alias).cloned();
        end += usize::from(table.is_some());
        result.extend(table.map_or_else(|| spelled("$view", &tokens[0]), |it| vec![it]));
        end += usize::from(starts_with(&tokens[end..], "as"));
        let mut separator = "(";
        while let Some(column) = tokens.get(end).filter(is_alias) {
            result.extend(spelled(separator, column));
            result.push(column.clone());
            let has_more = tokens
                .get(end + 1)
                .is_some_and(|it| it.token == Token::Comma);
            (end, separator) = (end + 1 + usize::from(has_more), ",");
            if !has_more {
                result.extend(spelled(")", column));
                break;
            }
        }
        Some((result, end))
    }

    /// `FROM VALUES (1), (2)` gets the parentheses that Trino wants around it.
    fn bare_values(self, tokens: &Tokens) -> Option<Edit> {
        let mut end = 1;
        loop {
            end += group_length(tokens.get(end..)?);
            match tokens.get(end)?.token {
                Token::Comma => end += 1,
                _ => break,
            }
        }
        let open = spelled("( VALUES", &tokens[0]);
        Some((
            [
                open,
                self.all(&tokens[1..end]),
                spelled(")", &tokens[end - 1]),
            ]
            .concat(),
            end,
        ))
    }
}

fn opaque(tokens: &Tokens, dialect: Dialect) -> Option<Edit> {
    let is = |phrase| starts_with(tokens, phrase);
    let (phrase, words) = match () {
        () if is("json_table (") => ("", 1),
        () if is("match_recognize (") => ("CROSS JOIN", 1),
        () if dialect == Dialect::Trino => return None,
        () if is("pivot (") || is("unpivot (") => ("CROSS JOIN", 1),
        () if is("unpivot include nulls (") || is("unpivot exclude nulls (") => ("CROSS JOIN", 3),
        () => return None,
    };
    let taken = words + group_length(&tokens[words..]);
    Some((spelled(&format!("{phrase} {OPAQUE}"), &tokens[0]), taken))
}

/// The length of a clause such as `FOR SYSTEM_TIME AS OF o.time` or `VERSION AS OF 3`.
fn version_length(tokens: &Tokens) -> Option<usize> {
    let skipped = usize::from(starts_with(tokens, "for"));
    let kinds = ["system_time", "system_version", "version", "timestamp"];
    let is_version =
        is_any(tokens.get(skipped)?, &kinds) && starts_with(&tokens[skipped + 1..], "as of");
    let mut end = is_version.then_some(skipped + 4)?;
    loop {
        end += match tokens.get(end)?.token {
            Token::Period => 2,
            Token::LParen => group_length(&tokens[end..]),
            Token::SingleQuotedString(_) => 1,
            _ => return Some(end),
        };
    }
}

/// Of `ROW FORMAT DELIMITED FIELDS TERMINATED BY ','` and its like.
fn row_format_length(tokens: &Tokens) -> usize {
    #[rustfmt::skip]
    const WORDS: &[&str] = &[
        "fields", "terminated", "by", "escaped", "collection", "items", "map", "keys", "lines",
    ];
    let mut end = 3;
    loop {
        end += match &tokens[end.min(tokens.len())..] {
            rest if starts_with(rest, "null defined as") => 3,
            rest if starts_with(rest, "with serdeproperties (") => 2 + group_length(&rest[2..]),
            [next, ..]
                if is_any(next, WORDS) || matches!(next.token, Token::SingleQuotedString(_)) =>
            {
                1
            }
            _ => return end,
        };
    }
}

fn window_function(tokens: &Tokens) -> Option<Edit> {
    let whole = &tokens[..1 + group_length(&tokens[1..])];
    let function = whole.get(2).filter(|it| is_any(it, WINDOWS))?;
    let after = |word| Some(&whole[3 + whole[3..].iter().position(|it| is_word(it, word))? + 1..]);
    let table = after("table")?;
    let length = table
        .iter()
        .position(|it| it.token == Token::Comma || is_word(it, "partition"))?;
    let time = after("descriptor")?.get(1)?;
    let mut result = spelled("( SELECT *", function);
    for name in ["window_start", "window_end", "window_time"] {
        result.extend(spelled(",", time));
        result.push(time.clone());
        result.extend(spelled(&format!("AS {name}"), time));
    }
    result.extend(spelled("FROM", time));
    result.extend_from_slice(&table[..length]);
    result.extend(spelled(")", whole.last()?));
    Some((result, whole.len()))
}

/// `AS (a, b)`, in which a type may follow each name.
fn aliases(tokens: &Tokens) -> Option<Edit> {
    let length = 1 + group_length(&tokens[1..]);
    let list = tokens.get(2..length - 1)?;
    let is_query = list.first().is_none_or(|it| {
        !is_name(it) || is_any(it, &["select", "with", "values", "from", "table"])
    });
    (!is_query).then(|| (named(list), length))
}

fn named(list: &Tokens) -> Vec<TokenWithSpan> {
    let starts =
        super::tokens::outermost(list).filter(|at| *at == 0 || list[at - 1].token == Token::Comma);
    let one = |at: usize| {
        let phrase = if at == 0 {
            "AS".to_owned()
        } else {
            format!(", {PREVIOUS} AS")
        };
        [spelled(&phrase, &list[at]), vec![list[at].clone()]].concat()
    };
    starts.flat_map(one).collect()
}

/// The `USING 'script' AS a, b` of a `TRANSFORM`.
fn script(tokens: &Tokens) -> Option<Edit> {
    let Token::SingleQuotedString(_) = tokens.get(1)?.token else {
        return None;
    };
    match &tokens[2..] {
        rest if starts_with(rest, "as (") => aliases(rest).map(|(names, taken)| (names, taken + 2)),
        rest if starts_with(rest, "as") => {
            let ends = |it: &TokenWithSpan| {
                is_any(it, &["from", "using", "row"])
                    || matches!(it.token, Token::EOF | Token::RParen)
            };
            let end = rest.iter().position(ends)?;
            Some((named(&rest[1..end]), end + 2))
        }
        _ => Some((
            spelled(&format!("AS key , {PREVIOUS} AS value"), &tokens[0]),
            2,
        )),
    }
}

/// The engine's token pass takes these for plain names.
pub(super) fn restore_keywords(tokens: &mut Tokens) {
    for at in 1..tokens.len().saturating_sub(1) {
        let joins = is_word(&tokens[at + 1], "join");
        let keyword = match &tokens[at] {
            _ if tokens[at - 1].token == Token::Period => continue,
            token if joins && is_word(token, "semi") => Keyword::SEMI,
            token if joins && is_word(token, "anti") => Keyword::ANTI,
            token if is_word(token, "qualify") => Keyword::QUALIFY,
            _ => continue,
        };
        if let Token::Word(word) = &mut tokens[at].token {
            word.keyword = keyword;
        }
    }
}
