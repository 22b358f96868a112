//! `PREPARE`, `EXECUTE` and `DEALLOCATE`. A prepared statement is its text, parsed anew for each use.

use datafusion::sql::sqlparser::ast::Expr;
use tributary_spi::{Error, ErrorCode, Location, Result, SessionChange};

use super::{Analyzer, check_parameter_count};
use crate::analysis::Analysis;
use crate::planner::Binding;
use crate::syntax::{Executable, Statement, parse, parse_numbered};

/// They all travel with each request, or else stay in a connection's memory.
pub const MAX_PREPARED_STATEMENTS: usize = 2_000;
/// Of all their names and texts together.
pub const MAX_PREPARED_BYTES: usize = 4_000_000;

impl<'a> Analyzer<'a> {
    pub(super) fn prepare(self, name: &str, start: Option<Location>) -> Result<Analysis> {
        let sql = start
            .and_then(|start| self.statement.text_from(start))
            .ok_or_else(|| Error::internal("The prepared statement has no position"))?;
        let sizes: Vec<_> = (self.context.session.prepared_statements.iter())
            .filter(|(other, _)| *other != name)
            .map(|(other, text)| other.len() + text.len())
            .chain([name.len() + sql.len()])
            .collect();
        if sizes.len() > MAX_PREPARED_STATEMENTS || sizes.iter().sum::<usize>() > MAX_PREPARED_BYTES
        {
            let message = format!(
                "A session may hold {MAX_PREPARED_STATEMENTS} prepared statements, of \
                 {MAX_PREPARED_BYTES} bytes in all. Free some with DEALLOCATE PREPARE"
            );
            return Err(Error::new(ErrorCode::QueryTextTooLarge, message));
        }
        let (name, sql) = (name.to_owned(), sql.to_owned());
        Ok(Analysis::change(
            "PREPARE",
            SessionChange::Prepare { name, sql },
        ))
    }

    pub(super) fn deallocate(self, name: &str) -> Result<Analysis> {
        self.prepared_text(name)?;
        Ok(Analysis::change(
            "DEALLOCATE",
            SessionChange::Deallocate(name.to_owned()),
        ))
    }

    pub(super) async fn execute(
        self,
        executable: &Executable,
        arguments: &[Expr],
    ) -> Result<Analysis> {
        let (statement, bindings) = self.bound(executable, arguments)?;
        let analysis = self.enter(&statement, &bindings).analyze().await;
        analysis.map_err(|error| relocate(error, executable))
    }

    /// The statement that an `EXECUTE` names, and the values of its parameters.
    pub(super) fn bound(
        self,
        executable: &Executable,
        arguments: &[Expr],
    ) -> Result<(Statement, Vec<Binding>)> {
        if self.depth > 0 {
            return Err(Error::not_supported(
                "EXECUTE inside a prepared statement is not supported",
            ));
        }
        let statement = match executable {
            Executable::Prepared(name) => self.prepared(name)?,
            Executable::Text(text, _) => {
                parse(text).map_err(|error| relocate(error, executable))?
            }
        };
        check_parameter_count(&statement, arguments.len())?;
        let bindings = arguments
            .iter()
            .map(|argument| self.constant(argument).map(Binding::Value));
        Ok((statement, bindings.collect::<Result<_>>()?))
    }

    pub(super) fn prepared(self, name: &str) -> Result<Statement> {
        // A statement may be prepared to describe itself.
        if self.depth > 1 {
            return Err(Error::not_supported(
                "Prepared statements that describe each other are not supported",
            ));
        }
        parse_numbered(self.prepared_text(name)?)
    }

    fn prepared_text(self, name: &str) -> Result<&'a str> {
        let prepared = &self.context.session.prepared_statements;
        prepared.get(name).map(String::as_str).ok_or_else(|| {
            Error::new(
                ErrorCode::NotFound,
                format!("Prepared statement not found: {name}"),
            )
            .suggest(name, prepared.keys())
        })
    }
}

/// Turns a position in the string of `EXECUTE IMMEDIATE` into one in the text around it.
fn relocate(mut error: Error, executable: &Executable) -> Error {
    if let (Executable::Text(text, Some(quote)), Some(at)) = (executable, &mut error.location) {
        let line = text
            .split('\n')
            .nth(at.line.saturating_sub(1) as usize)
            .unwrap_or_default();
        let before = line.chars().take(at.column.saturating_sub(1) as usize);
        let doubled_quotes = before.filter(|character| *character == '\'').count() as u32;
        at.column += doubled_quotes + if at.line == 1 { quote.column } else { 0 };
        at.line += quote.line - 1;
    }
    error
}
