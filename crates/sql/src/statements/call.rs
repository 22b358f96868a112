//! `CALL`, whose one procedure is `system.runtime.kill_query`.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, Result, SqlType, TableName};

use super::Analyzer;
use crate::analysis::{Analysis, Parameter};
use crate::syntax::{Argument, fold};

impl Analyzer<'_> {
    pub(super) fn call(self, name: &[Ident], arguments: &[Argument]) -> Result<Analysis> {
        let path = self.names.table_path(name)?;
        self.names.catalog(&path.catalog)?;
        if path.catalog != "system" || path.name != TableName::new("runtime", "kill_query") {
            let message = format!("Procedure not registered: {}", path.name);
            return Err(Error::new(ErrorCode::ProcedureNotFound, message));
        }
        let [query_id, message] = arrange(arguments, ["query_id", "message"])?;
        let query_id = query_id.ok_or_else(|| {
            invalid_arguments("Required procedure argument 'QUERY_ID' is missing")
        })?;
        let invalid = |message: String| Error::new(ErrorCode::InvalidProcedureArgument, message);
        let query_id = self
            .text_argument(query_id)?
            .ok_or_else(|| invalid("query_id cannot be null".to_owned()))?;
        let is_id_part = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if query_id.is_empty() || !query_id.chars().all(is_id_part) {
            return Err(invalid(format!("Invalid id {query_id}")));
        }
        let message = message
            .map(|message| self.text_argument(message))
            .transpose()?
            .flatten();
        Ok(Analysis::KillQuery { query_id, message })
    }

    pub(super) fn text_argument(self, expr: &Expr) -> Result<Option<String>> {
        let Parameter { value, ty } = self.evaluate(expr)?;
        if !matches!(ty, SqlType::Varchar(_) | SqlType::Unknown) {
            let error = Error::new(
                ErrorCode::TypeMismatch,
                format!("Cannot cast type {ty} to varchar"),
            );
            return Err(error.at(self.statement.positions.start(expr)));
        }
        Ok(value.try_as_str().flatten().map(str::to_owned))
    }
}

/// The arguments in the order of the procedure's parameters.
fn arrange<'a, const N: usize>(
    arguments: &'a [Argument],
    parameters: [&str; N],
) -> Result<[Option<&'a Expr>; N]> {
    if !arguments
        .iter()
        .map(|argument| argument.name.is_some())
        .all_equal()
    {
        return Err(invalid_arguments(
            "Named and positional arguments cannot be mixed",
        ));
    }
    let mut slots = [None; N];
    for (position, Argument { name, value }) in arguments.iter().enumerate() {
        let name = name.as_ref().map(fold);
        let position = match &name {
            None => position,
            Some(name) => parameters
                .iter()
                .position(|parameter| parameter == name)
                .ok_or_else(|| {
                    invalid_arguments(format!("Unknown argument name: {name}"))
                        .suggest(name, parameters)
                })?,
        };
        let slot = slots
            .get_mut(position)
            .ok_or_else(|| invalid_arguments("Too many arguments for procedure"))?;
        if slot.replace(value).is_some() {
            return Err(invalid_arguments(format!(
                "Duplicate procedure argument: {}",
                name.unwrap_or_default()
            )));
        }
    }
    Ok(slots)
}

fn invalid_arguments(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidArguments, message)
}
