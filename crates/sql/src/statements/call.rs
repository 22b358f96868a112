//! `CALL`, of `system.runtime.kill_query` or a connector's procedure.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use tributary_spi::{Action, Error, ErrorCode, Result, SqlType, TableName};

use super::Analyzer;
use crate::analysis::{Analysis, Parameter};
use crate::planner::arrange;
use crate::syntax::Argument;

impl Analyzer<'_> {
    pub(super) fn call(self, name: &[Ident], arguments: &[Argument]) -> Result<Analysis> {
        let path = self.names.table_path(name)?;
        let catalog = self.names.catalog(&path.catalog)?;
        if let Some(parameters) = catalog.connector.procedure_parameters(&path.name) {
            return Ok(Analysis::Call {
                arguments: self
                    .planner(HashMap::new())
                    .argument_list(arguments, parameters)?,
                catalog,
                name: path.name,
            });
        }
        if path.catalog != "system" || path.name != TableName::new("runtime", "kill_query") {
            let message = format!("Procedure not registered: {}", path.name);
            return Err(Error::new(ErrorCode::ProcedureNotFound, message));
        }
        self.require(Action::CallProcedure(&path.catalog, &path.name))?;
        let mut given = arrange(arguments, &["query_id", "message"])?.into_iter();
        let (query_id, message) = (given.next().flatten(), given.next().flatten());
        let query_id = query_id.ok_or_else(|| {
            Error::new(
                ErrorCode::InvalidArguments,
                "Required procedure argument 'QUERY_ID' is missing",
            )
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
