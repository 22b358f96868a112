//! What Tab offers: keywords, and the names that the server knows.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::timeout;
use tributary_client::Client;

/// A slow source must not freeze the prompt.
const LOOKUP_WAIT: Duration = Duration::from_secs(2);
const KEYWORDS: &str = "ALL ANALYZE AND ARRAY AS ASC BETWEEN BY CALL CASE CAST CATALOGS COLUMNS COMMIT CREATE CROSS CUBE \
DATE DEALLOCATE DESC DESCRIBE DISTINCT DROP ELSE END ESCAPE EXCEPT EXECUTE EXISTS EXPLAIN EXTRACT FALSE FETCH FILTER FOR FROM \
FULL FUNCTIONS GROUP GROUPING HAVING IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN LEFT LIKE LIMIT NOT NULL NULLS OFFSET \
ON OR ORDER OUTER OVER PARTITION PREPARE RESET RIGHT ROLLBACK ROLLUP SCHEMA SCHEMAS SELECT SESSION SET SHOW START STATS TABLE \
TABLES THEN TIMESTAMP TRANSACTION TRUE UNION UNNEST USE USING VALUES WHEN WHERE WITH ZONE";
const BEFORE_TABLES: [&str; 3] = ["from", "join", "into"];

/// Asks the server for each list of names when it is first needed.
pub struct Names {
    runtime: Handle,
    client: Client,
    by_statement: RefCell<HashMap<String, Vec<String>>>,
}

impl Names {
    pub fn new(runtime: Handle, client: Client) -> Self {
        Self {
            runtime,
            client,
            by_statement: RefCell::default(),
        }
    }

    /// Where the word at the cursor starts, and what it could become.
    pub fn complete(&self, input: &str, cursor: usize) -> (usize, Vec<String>) {
        let typed = input[..cursor]
            .rsplit(is_separator)
            .next()
            .unwrap_or_default();
        let (qualifier, word) = typed.rsplit_once('.').unwrap_or(("", typed));
        let others =
            format!("{} {}", &input[..cursor - typed.len()], &input[cursor..]).to_lowercase();
        let mut candidates = self.within(&qualifier.to_lowercase(), &others);
        if qualifier.is_empty() {
            let in_lower_case = word.starts_with(char::is_lowercase);
            candidates.extend(KEYWORDS.split(' ').map(|keyword| {
                if in_lower_case {
                    keyword.to_lowercase()
                } else {
                    keyword.to_owned()
                }
            }));
        }
        let prefix = word.to_lowercase();
        let matches: BTreeSet<_> = candidates
            .into_iter()
            .filter(|name| name.trim_matches('"').to_lowercase().starts_with(&prefix))
            .collect();
        (cursor - word.len(), matches.into_iter().collect())
    }

    /// The names that may follow `qualifier` and a dot, given the rest of the statement.
    fn within(&self, qualifier: &str, statement: &str) -> Vec<String> {
        let catalogs = self.list("SHOW CATALOGS");
        if catalogs.iter().any(|catalog| catalog == qualifier) {
            return self.list(&format!("SHOW SCHEMAS FROM {}", quoted_path(qualifier)));
        }
        if qualifier.contains('.') {
            return self.tables_of(qualifier);
        }
        let session = &self.client.session;
        let schemas = session
            .catalog
            .as_ref()
            .map(|_| self.list("SHOW SCHEMAS"))
            .unwrap_or_default();
        if schemas.iter().any(|schema| schema == qualifier) {
            return self.tables_of(qualifier);
        }
        let tables = session
            .schema
            .as_ref()
            .map(|_| self.list("SHOW TABLES"))
            .unwrap_or_default();
        let columns = self.columns(statement, &tables);
        if qualifier.is_empty() {
            [catalogs, schemas, tables, columns].concat()
        } else {
            columns
        }
    }

    fn tables_of(&self, schema: &str) -> Vec<String> {
        self.list(&format!("SHOW TABLES FROM {}", quoted_path(schema)))
    }

    /// The columns of every table that the statement seems to name.
    fn columns(&self, statement: &str, known_tables: &[String]) -> Vec<String> {
        let words: Vec<_> = statement
            .split(is_separator)
            .filter(|word| !word.is_empty())
            .collect();
        let tables = words
            .iter()
            .zip(words.iter().skip(1))
            .filter(|(previous, word)| {
                BEFORE_TABLES.contains(previous)
                    || word.matches('.').count() == 2
                    || known_tables.iter().any(|table| table == *word)
            });
        tables
            .flat_map(|(_, table)| self.list(&format!("SHOW COLUMNS FROM {}", quoted_path(table))))
            .collect()
    }

    /// The first column of a statement's result, as it has to be typed. A failure offers nothing.
    fn list(&self, sql: &str) -> Vec<String> {
        let mut lists = self.by_statement.borrow_mut();
        let names = lists.entry(sql.to_owned()).or_insert_with(|| {
            let mut client = self.client.clone();
            let sql = sql.to_owned();
            // A lookup that outlasts the wait still runs to its end, and so leaves no query hanging.
            let lookup = self.runtime.spawn(async move { client.query(&sql).await });
            match self
                .runtime
                .block_on(async { timeout(LOOKUP_WAIT, lookup).await })
            {
                Ok(Ok(Ok(result))) => result
                    .rows
                    .iter()
                    .filter_map(|row| as_typed(row.first()?.as_str()?))
                    .collect(),
                _ => Vec::new(),
            }
        });
        names.clone()
    }
}

fn is_separator(c: char) -> bool {
    !c.is_alphanumeric() && c != '_' && c != '.'
}

fn as_typed(name: &str) -> Option<String> {
    let is_plain = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_printable = !name.contains(char::is_control);
    is_printable.then(|| {
        if is_plain {
            name.to_owned()
        } else {
            quoted(name)
        }
    })
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn quoted_path(path: &str) -> String {
    path.split('.').map(quoted).collect::<Vec<_>>().join(".")
}
