//! Settings: `USE`, `SET SESSION`, `RESET SESSION` and `SET TIME ZONE`.

use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use tributary_spi::{Error, ErrorCode, Result, Session, SessionChange, SqlType, Zone};

use super::{Analyzer, plain_not_found};
use crate::analysis::{Analysis, Parameter};
use crate::syntax::{fold, fold_name};

const MILLIS_PER_MINUTE: i64 = 60_000;

impl Analyzer<'_> {
    pub(super) async fn use_schema(self, name: &[Ident]) -> Result<Analysis> {
        let (catalog, schema) = self.names.schema_path(name)?;
        let source = self.names.catalog(&catalog).map_err(plain_not_found)?;
        self.require(tributary_spi::Action::SeeSchema(&catalog, &schema))?;
        self.names
            .require_schema(&source, &schema)
            .await
            .map_err(plain_not_found)?;
        Ok(Analysis::ChangeSession {
            update_type: "USE",
            changes: vec![
                SessionChange::SetCatalog(catalog),
                SessionChange::SetSchema(schema),
            ],
        })
    }

    pub(super) fn set_session(self, name: &[Ident], value: &Expr) -> Result<Analysis> {
        let name = self.property_name(name)?;
        let invalid = |error: Error| Error {
            code: ErrorCode::InvalidSessionProperty,
            ..error.context(format!("Unable to set session property '{name}'"))
        };
        let value = self
            .evaluate(value)
            .and_then(property_text)
            .map_err(invalid)?;
        if name == Session::TIME_ZONE_PROPERTY {
            let zone = Zone::named(&value).map_err(invalid)?;
            return Ok(change_zone("SET SESSION", Some(zone.to_string())));
        }
        Ok(Analysis::SetSession { name, value })
    }

    pub(super) fn reset_session(self, name: &[Ident]) -> Result<Analysis> {
        let name = self.property_name(name)?;
        if name == Session::TIME_ZONE_PROPERTY {
            return Ok(change_zone("RESET SESSION", None));
        }
        Ok(Analysis::ResetSession { name })
    }

    fn property_name(self, name: &[Ident]) -> Result<String> {
        if let [catalog, _] = name {
            self.names.catalog(&fold(catalog))?;
        }
        Ok(fold_name(name))
    }

    /// With no expression, goes back to the client's own zone.
    pub(super) fn set_time_zone(self, zone: Option<&Expr>) -> Result<Analysis> {
        let value = zone.map(|zone| self.evaluate(zone)).transpose().map_err(
            |error| match error.code {
                ErrorCode::ExpressionNotConstant => {
                    let message =
                        "Column cannot be resolved. The name of a time zone goes in single quotes";
                    Error::new(ErrorCode::ColumnNotFound, message).at(error.location)
                }
                _ => error,
            },
        )?;
        let name = value.map(zone_name).transpose()?;
        Ok(change_zone("SET TIME ZONE", name))
    }
}

fn change_zone(update_type: &'static str, zone: Option<String>) -> Analysis {
    let name = Session::TIME_ZONE_PROPERTY.to_owned();
    let change = match zone {
        Some(value) => SessionChange::SetProperty { name, value },
        None => SessionChange::ClearProperty(name),
    };
    Analysis::change(update_type, change)
}

fn zone_name(Parameter { value, ty }: Parameter) -> Result<String> {
    let zone = match (&ty, value) {
        (SqlType::Varchar(_), ScalarValue::Utf8View(Some(name))) => Zone::named(&name)?,
        (_, ScalarValue::DurationMillisecond(Some(millis))) => {
            if millis % MILLIS_PER_MINUTE != 0 {
                let message = "Invalid TIME ZONE offset interval: interval contains seconds";
                return Err(Error::new(ErrorCode::InvalidLiteral, message));
            }
            let minutes = millis / MILLIS_PER_MINUTE;
            Zone::from_minutes(minutes).ok_or_else(|| {
                Error::new(
                    ErrorCode::InvalidFunctionArgument,
                    format!("Invalid offset minutes {minutes}"),
                )
            })?
        }
        (_, value) => {
            let found = if value.is_null() {
                "NULL".to_owned()
            } else {
                ty.to_string()
            };
            let message =
                format!("A time zone must be a varchar or an interval day to second, not {found}");
            return Err(Error::new(ErrorCode::TypeMismatch, message));
        }
    };
    Ok(zone.to_string())
}

fn property_text(Parameter { value, ty }: Parameter) -> Result<String> {
    let has_text = ty.is_integer() || matches!(ty, SqlType::Boolean | SqlType::Varchar(_));
    if value.is_null() || !has_text {
        let message = "Its value must be a string, an integer or a boolean, and not NULL";
        return Err(Error::new(ErrorCode::InvalidSessionProperty, message));
    }
    Ok(value.to_string())
}
