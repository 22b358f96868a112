//! `CALL`, of a procedure of `system` or of a connector.

use crate::analysis::Decision;
use crate::planner::TablePath;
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
        if let Some(decision) = self.decision(&path, arguments)? {
            self.require(Action::CallProcedure(&path.catalog, &path.name))?;
            return Ok(Analysis::Decide(decision));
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

    fn decision(self, path: &TablePath, arguments: &[Argument]) -> Result<Option<Decision>> {
        let parameters: &[&str] = match (&*path.catalog, &*path.name.schema, &*path.name.table) {
            ("system", "history", "advise") => &[],
            ("system", "history", "approve") => &["id", "immediately"],
            ("system", "history", "reject" | "roll_back") => &["id"],
            _ => return Ok(None),
        };
        // The id may stand unnamed before a named argument.
        let mut arguments = arguments.to_vec();
        if let [first, Argument { name: Some(_), .. }] = &mut arguments[..] {
            first.name.get_or_insert_with(|| Ident::new("id"));
        }
        let mut given = self
            .planner(HashMap::new())
            .argument_list(&arguments, parameters)?;
        Ok(Some(match &*path.name.table {
            "approve" => Decision::Approve {
                id: given.required_integer("id")?,
                immediately: given.flag("immediately")?.unwrap_or(false),
            },
            "reject" => Decision::Reject(given.required_integer("id")?),
            "roll_back" => Decision::RollBack(given.required_integer("id")?),
            _ => Decision::Advise,
        }))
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
