//! What a statement in the log means for one table. Whatever is not known to be harmless is not.

use datafusion::sql::sqlparser::dialect::MySqlDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use tributary_spi::TableName;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    Nothing,
    Begin {
        is_xa: bool,
    },
    /// Of rows that are in the log, as happens beside a table that has no transactions.
    Rollback,
    /// It has changed rows, and the log does not have them.
    UnloggedRows,
    Break,
}

/// In an added column, these give the rows that exist another value than NULL.
const FILLS_ROWS: &[&str] = &[
    "default",
    "not",
    "as",
    "auto_increment",
    "serial",
    "timestamp",
];
const INDEXES: &[&str] = &[
    "index",
    "key",
    "unique",
    "fulltext",
    "spatial",
    "check",
    "foreign",
    "constraint",
];
#[rustfmt::skip]
const HARMLESS_CLAUSES: &[&str] = &[
    "algorithm", "lock", "comment", "auto_increment", "force", "row_format", "disable", "enable", "stats_persistent",
    "analyze", "optimize", "rebuild", "reorganize", "coalesce", "partition",
];

/// In lower case. Strings and numbers are empty, and `is_quoted` words are never keywords.
struct Word {
    text: String,
    is_quoted: bool,
}

impl Word {
    fn keyword(&self) -> &str {
        if self.is_quoted { "" } else { &self.text }
    }
}

/// `schema` is the one that the statement ran in.
pub fn meaning(sql: &str, schema: &str, table: &TableName) -> Meaning {
    let (own_schema, own_name) = (table.schema.to_lowercase(), table.table.to_lowercase());
    let Ok(tokens) = Tokenizer::new(&MySqlDialect {}, sql).tokenize() else {
        return if sql.to_lowercase().contains(&own_name) {
            Meaning::Break
        } else {
            Meaning::Nothing
        };
    };
    let word = |token: Token| match token {
        Token::Whitespace(_) => None,
        Token::Word(word) => Some(Word {
            text: word.value.to_lowercase(),
            is_quoted: word.quote_style.is_some(),
        }),
        // A name, with ANSI_QUOTES.
        Token::DoubleQuotedString(text) => Some(Word {
            text: text.to_lowercase(),
            is_quoted: true,
        }),
        Token::Period | Token::Comma | Token::LParen | Token::RParen => Some(Word {
            text: token.to_string(),
            is_quoted: false,
        }),
        _ => Some(Word {
            text: String::new(),
            is_quoted: true,
        }),
    };
    let words = Vec::from_iter(tokens.into_iter().filter_map(word));
    let keyword = |at: usize| words.get(at).map_or("", Word::keyword);
    let is_own = |at: usize| {
        let in_schema = match at.checked_sub(2).filter(|_| keyword(at - 1) == ".") {
            Some(qualifier) => words[qualifier].text == own_schema,
            None => schema.to_lowercase() == own_schema,
        };
        in_schema && words.get(at).is_some_and(|it| it.text == own_name) && keyword(at + 1) != "."
    };
    let if_named = |meaning| {
        if (0..words.len()).any(is_own) {
            meaning
        } else {
            Meaning::Nothing
        }
    };
    match (keyword(0), keyword(1)) {
        ("begin", _) => Meaning::Begin { is_xa: false },
        ("xa", "start" | "begin") => Meaning::Begin { is_xa: true },
        ("rollback", _) => Meaning::Rollback,
        ("truncate", _) => if_named(Meaning::UnloggedRows),
        ("insert" | "update" | "delete" | "replace" | "load" | "with" | "rename", _)
        | ("drop", "table" | "tables") => if_named(Meaning::Break),
        ("drop", "database" | "schema") if words.last().is_some_and(|it| it.text == own_schema) => {
            Meaning::Break
        }
        ("alter", "table") => {
            let name = if keyword(3) == "." { 4 } else { 2 };
            match is_own(name) {
                true => alteration(&words[name + 1..]),
                false if words.iter().any(|it| it.keyword() == "exchange") => {
                    if_named(Meaning::UnloggedRows)
                }
                false => Meaning::Nothing,
            }
        }
        _ => Meaning::Nothing,
    }
}

fn alteration(words: &[Word]) -> Meaning {
    // Commas part the names of partitions too.
    let (mut depth, mut lists_partitions) = (0, false);
    let clauses = words.split(|word| {
        depth += i32::from(word.keyword() == "(") - i32::from(word.keyword() == ")");
        lists_partitions |= word.keyword() == "partition";
        depth == 0 && word.keyword() == "," && !lists_partitions
    });
    let meaning = |clause: &[Word]| {
        let keywords = Vec::from_iter(clause.iter().map(Word::keyword));
        let fills_rows = keywords.iter().enumerate().any(|(at, it)| {
            FILLS_ROWS.contains(it) && (*it, keywords.get(at + 1)) != ("default", Some(&"null"))
        });
        match keywords.as_slice() {
            _ if keywords.contains(&"primary") => Meaning::Break,
            ["add" | "drop" | "rename" | "alter", kind, ..] if INDEXES.contains(kind) => {
                Meaning::Nothing
            }
            ["drop" | "truncate" | "exchange", "partition", ..] => Meaning::UnloggedRows,
            ["add", ..] if fills_rows => Meaning::UnloggedRows,
            [] | ["add" | "alter", ..] | ["engine", .., "innodb"] => Meaning::Nothing,
            [first, ..] if HARMLESS_CLAUSES.contains(first) => Meaning::Nothing,
            _ => Meaning::Break,
        }
    };
    clauses.map(meaning).max().unwrap_or(Meaning::Nothing)
}

#[test]
fn statements_are_judged() {
    use Meaning::{Break, Nothing, UnloggedRows};
    let cases = [
        ("ALTER TABLE t ADD COLUMN c int", Nothing),
        (
            "alter table `Shop`.`t` add c decimal(9, 2) DEFAULT NULL, ADD INDEX i (a, b), ALGORITHM=INPLACE",
            Nothing,
        ),
        (
            "ALTER TABLE t ADD `default` int COMMENT 'not null'",
            Nothing,
        ),
        ("ALTER TABLE t ADD c int DEFAULT 5", UnloggedRows),
        ("ALTER TABLE t ADD c int NOT NULL", UnloggedRows),
        ("/* why */ TRUNCATE shop.t", UnloggedRows),
        ("ALTER TABLE t DROP PARTITION p1, p2", UnloggedRows),
        (
            "ALTER TABLE u EXCHANGE PARTITION p1 WITH TABLE t",
            UnloggedRows,
        ),
        ("ALTER TABLE t ADD c int, DROP d", Break),
        ("ALTER TABLE t MODIFY c bigint", Break),
        ("ALTER TABLE t DROP PRIMARY KEY", Break),
        ("RENAME TABLE t TO old, u TO t", Break),
        ("DROP TABLE `t` /* generated by server */", Break),
        ("DROP DATABASE shop", Break),
        ("UPDATE t SET a = 1", Break),
        ("DROP TABLE other.t", Nothing),
        ("ALTER TABLE u DROP t", Nothing),
        ("CREATE TABLE u LIKE t", Nothing),
    ];
    for (sql, expected) in cases {
        assert_eq!(
            meaning(sql, "shop", &TableName::new("shop", "t")),
            expected,
            "{sql}"
        );
    }
    assert_eq!(
        meaning("DROP TABLE t", "other", &TableName::new("shop", "t")),
        Nothing
    );
}
