//! What a `FROM` clause asks a catalog for: a table, a table as it once was, or a function's rows.

use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, Ident, TableFactor, TableVersion,
};
use itertools::Itertools;
use tributary_spi::{AsOf, Error, ErrorCode, Location, PropertyList, Result, SqlType, Value, Zone};

use super::constant::value_of;
use super::tables::name_parts;
use super::{Planner, RelationPlanner, TablePath, unsupported};
use crate::semantics;
use crate::syntax::{Argument, TABLE_FUNCTION_MARK, location};

/// The same for all references of a statement that read the same rows.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct TableKey {
    pub path: TablePath,
    /// The version or the arguments, as they are written.
    variant: String,
}

impl From<TablePath> for TableKey {
    fn from(path: TablePath) -> Self {
        let variant = String::new();
        Self { path, variant }
    }
}

pub(super) struct Reference {
    pub key: TableKey,
    pub wanted: Wanted,
    pub at: Option<Location>,
}

pub(super) enum Wanted {
    Current,
    AsOf(AsOf),
    Function(PropertyList),
}

/// A table or a table function in a `FROM` clause.
pub(super) struct Written<'s> {
    pub name: Vec<Ident>,
    version: Option<&'s TableVersion>,
    arguments: Option<&'s [FunctionArg]>,
}

impl<'s> Written<'s> {
    pub fn of(factor: &'s TableFactor) -> Option<Self> {
        let TableFactor::Table {
            name,
            args,
            version,
            ..
        } = factor
        else {
            return None;
        };
        let mut name = name_parts(name);
        if args.is_some() {
            name.first()
                .filter(|it| it.value == TABLE_FUNCTION_MARK && it.quote_style.is_none())?;
            name.remove(0);
        }
        Some(Self {
            name,
            version: version.as_ref(),
            arguments: args.as_ref().map(|list| list.args.as_slice()),
        })
    }

    /// If so, the name may also be that of a `WITH` query.
    pub fn is_bare(&self) -> bool {
        self.version.is_none() && self.arguments.is_none()
    }

    pub fn is_function(&self) -> bool {
        self.arguments.is_some()
    }

    pub fn location(&self) -> Option<Location> {
        self.name.first().and_then(|part| location(part.span))
    }
}

impl Planner<'_> {
    pub(super) fn table_key(&self, written: &Written<'_>) -> Result<TableKey> {
        let mut variant = written.version.iter().join("");
        variant.extend(
            written
                .arguments
                .map(|list| format!("({})", list.iter().join(","))),
        );
        let path = RelationPlanner(self.context).table_path(&written.name)?;
        Ok(TableKey { path, variant })
    }

    pub(super) fn reference(&mut self, written: &Written<'_>) -> Result<Reference> {
        let key = self.table_key(written)?;
        let wanted = match (written.arguments, written.version) {
            (None, None) => Wanted::Current,
            (Some(arguments), None) => {
                Wanted::Function(self.function_arguments(&key.path, arguments)?)
            }
            // The token pass writes `FOR VERSION` so.
            (None, Some(TableVersion::ForSystemTimeAsOf(pointer))) => {
                self.version(pointer, false)?
            }
            (None, Some(TableVersion::TimestampAsOf(pointer))) => self.version(pointer, true)?,
            _ => return Err(unsupported("This form of a table version")),
        };
        let at = written.location();
        Ok(Reference { key, wanted, at })
    }

    fn version(&mut self, pointer: &ast::Expr, is_time: bool) -> Result<Wanted> {
        use SqlType::{Date, Timestamp, TimestampWithZone, Varchar};
        if self.parameters.lack_values() {
            return Ok(Wanted::Current);
        }
        let mut value = self.constant(pointer)?;
        let ty = value.ty.clone();
        if is_time && matches!(ty, Date | Timestamp(_)) {
            let instant = TimestampWithZone(SqlType::MAX_TIME_PRECISION, Zone::UNSET);
            value = semantics::cast(value, &instant, false, self.session())?;
        }
        let value = value_of(value)?.value;
        let (code, message) = match (is_time, &ty, Value::from_scalar(&value)) {
            (true, Date | Timestamp(_) | TimestampWithZone(..), Some(Value::Integer(micros))) => {
                return Ok(Wanted::AsOf(AsOf::Instant(micros)));
            }
            (false, _, Some(Value::Integer(id))) if ty.is_integer() => {
                return Ok(Wanted::AsOf(AsOf::Snapshot(id)));
            }
            (false, Varchar(_), Some(Value::Text(name))) => {
                return Ok(Wanted::AsOf(AsOf::Reference(name)));
            }
            _ if value.is_null() => (
                ErrorCode::InvalidArguments,
                "Pointer value cannot be NULL".to_owned(),
            ),
            (true, ..) => (
                ErrorCode::TypeMismatch,
                format!("FOR TIMESTAMP AS OF takes a timestamp or a date, not {ty}"),
            ),
            (false, ..) => (
                ErrorCode::TypeMismatch,
                format!(
                    "FOR VERSION AS OF takes a snapshot id or the name of a branch or tag, not {ty}"
                ),
            ),
        };
        Err(Error::new(code, message).at(self.positions.start(pointer)))
    }

    fn function_arguments(
        &mut self,
        path: &TablePath,
        written: &[FunctionArg],
    ) -> Result<PropertyList> {
        let catalog = RelationPlanner(self.context).catalog(&path.catalog)?;
        let parameters = catalog
            .connector
            .table_function_parameters(&path.name)
            .ok_or_else(|| {
                Error::not_supported(format!("Table function '{path}' is not supported"))
            })?;
        let argument = |written: &FunctionArg| {
            let (name, value) = match written {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (None, value),
                FunctionArg::Named {
                    name,
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => (Some(name.clone()), value),
                other => return Err(unsupported(format!("The argument {other}"))),
            };
            let value = value.clone();
            Ok(Argument { name, value })
        };
        let arguments: Vec<_> = written.iter().map(argument).try_collect()?;
        self.argument_list(&arguments, parameters)
    }
}
