//! A prepared statement, and a portal: one run of a statement, which cursors are too.

use std::sync::{Arc, OnceLock};

use tributary_spi::{Column, SqlType};
use tributary_sql::Parameter;

use super::command::Command;
use super::failure::{Failure, Result};
use super::rows::Rows;
use super::values::{Formats, describe, is_numeric, wire_type};

pub struct Statement {
    pub command: Arc<Command>,
    /// The type of each parameter as the client named it; 0 where it did not.
    pub declared: Vec<u32>,
    /// How many of them the text uses.
    pub used: usize,
    /// The declared types, and the inferred ones once they were needed.
    pub parameter_types: OnceLock<Vec<Option<SqlType>>>,
    result_types: OnceLock<Vec<(u32, i32)>>,
}

impl Statement {
    pub fn new(command: Arc<Command>, mut declared: Vec<u32>, used: usize) -> Self {
        declared.resize(declared.len().max(used), 0);
        Self {
            command,
            declared,
            used,
            parameter_types: OnceLock::new(),
            result_types: OnceLock::new(),
        }
    }

    /// Each decimal that is bound brings its own scale, which may reach any column of the result.
    /// pgjdbc rounds values to the scale that it was first told, so it is told none.
    pub fn scales_vary(&self) -> bool {
        let known = self.parameter_types.get().into_iter().flatten().flatten();
        let known = known.map(|ty| wire_type(ty).oid());
        self.declared.iter().copied().chain(known).any(is_numeric)
    }

    /// Clients keep the first description, and would misread the rows of a table that has changed.
    pub fn keep_result_types(&self, columns: &[Column]) -> Result<()> {
        let fields = describe(columns, &Formats::default(), self.scales_vary())?.fields;
        let scale = |oid, modifier| if is_numeric(oid) { modifier } else { -1 };
        let types = fields
            .iter()
            .map(|field| (field.type_id, scale(field.type_id, field.type_modifier)));
        let types: Vec<_> = types.collect();
        if *self.result_types.get_or_init(|| types.clone()) == types {
            return Ok(());
        }
        Err(Failure::stale_statement())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lifetime {
    Transaction,
    /// Declared `WITH HOLD` in the open transaction.
    ConnectionIfCommitted,
    Connection,
}

pub struct Portal {
    pub statement: Arc<Statement>,
    pub parameters: Vec<Parameter>,
    pub formats: Formats,
    pub lifetime: Lifetime,
    /// Set once it has started.
    pub rows: Option<Rows>,
    /// A statement with no rows runs only once.
    pub spent: bool,
}

impl Portal {
    pub fn new(statement: Arc<Statement>, parameters: Vec<Parameter>, formats: Formats) -> Self {
        Self {
            statement,
            parameters,
            formats,
            lifetime: Lifetime::Transaction,
            rows: None,
            spent: false,
        }
    }
}
