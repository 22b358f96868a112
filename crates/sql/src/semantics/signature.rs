//! One form of a function: its names, what it takes and how a call of it is built.

use std::fmt;
use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, WindowFunctionDefinition};
use itertools::Itertools;
use tributary_spi::{Result, Session, SqlType};

use super::aggregates::Call;
use super::coercion::{can_coerce, common_type};
use super::comparison::is_orderable;
use super::kernel::Kernel;
use crate::typed::Typed;

/// The types that may stand in one place of a call.
#[derive(Debug, Clone, Copy)]
pub(super) enum Parameter {
    Any,
    Orderable,
    Boolean,
    Integer,
    Bigint,
    Real,
    Double,
    /// Any number, as it is.
    Number,
    /// Any integer type, as it is.
    Whole,
    Decimal,
    /// A `real` or a `double`, as it is.
    Float,
    Varchar,
    Char,
    Varbinary,
    /// A date or a timestamp, as it is.
    Calendar,
    /// A time or a timestamp, as it is. A date becomes a timestamp.
    Clock,
    YearToMonth,
    DayToSecond,
    Array,
    Map,
}

impl Parameter {
    /// The type that an argument has once it is passed here, if it may be.
    fn admit(self, ty: &SqlType) -> Option<SqlType> {
        use SqlType as T;
        let coerced = |target: SqlType| can_coerce(ty, &target).then_some(target);
        let unknown = || Box::new(T::Unknown);
        match (self, ty) {
            (Self::Any, _)
            | (Self::Whole, T::Tinyint | T::Smallint | T::Integer)
            | (Self::Decimal, T::Decimal { .. })
            | (Self::Float, T::Real)
            | (Self::Varchar, T::Varchar(_))
            | (Self::Clock, T::Time(_))
            | (Self::Calendar | Self::Clock, T::Timestamp(_) | T::TimestampWithZone(..))
            | (Self::Array, T::Array(_))
            | (Self::Map, T::Map(..)) => Some(ty.clone()),
            (Self::Orderable, _) => is_orderable(ty).then(|| ty.clone()),
            (Self::Number, _) => can_coerce(ty, &T::Double).then(|| ty.clone()),
            (Self::Boolean, _) => coerced(T::Boolean),
            (Self::Integer, _) => coerced(T::Integer),
            (Self::Bigint | Self::Whole, _) => coerced(T::Bigint),
            (Self::Real, T::Real) => Some(T::Real),
            (Self::Double | Self::Float, _) => coerced(T::Double),
            (Self::Varchar, _) => coerced(T::Varchar(Some(0))),
            (Self::Char, _) => common_type(ty, &T::Char(0)),
            (Self::Varbinary, _) => coerced(T::Varbinary),
            (Self::Calendar, _) => coerced(T::Date),
            (Self::Clock, _) => coerced(T::Timestamp(0)),
            (Self::YearToMonth, _) => coerced(T::IntervalYearToMonth),
            (Self::DayToSecond, _) => coerced(T::IntervalDayToSecond),
            (Self::Array, _) => coerced(T::Array(unknown())),
            (Self::Map, _) => coerced(T::Map(unknown(), unknown())),
            (Self::Real | Self::Decimal, _) => None,
        }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any | Self::Orderable => f.write_str("T"),
            Self::Whole => f.write_str("bigint"),
            Self::Float => f.write_str("double"),
            Self::Calendar => f.write_str("date or timestamp"),
            Self::Clock => f.write_str("time or timestamp"),
            Self::YearToMonth => SqlType::IntervalYearToMonth.fmt(f),
            Self::DayToSecond => SqlType::IntervalDayToSecond.fmt(f),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

/// Builds a call from arguments that have their parameters' types.
pub(super) type Build<T> = fn(Vec<Typed>, &Session) -> Result<T>;

/// Gives a call's type from its arguments.
pub(super) type Returns = fn(&[Typed]) -> SqlType;

#[derive(Clone, Copy)]
pub(super) enum Body {
    Kernel(Kernel, Returns),
    Scalar(Build<Typed>),
    Aggregate(Build<Call<Arc<AggregateUDF>>>),
    Window(Build<Call<WindowFunctionDefinition>>),
}

type Names = &'static [&'static str];
type Parameters = &'static [Parameter];

#[derive(Clone, Copy)]
pub(super) struct Function {
    pub names: Names,
    pub body: Body,
    parameters: Parameters,
    required: usize,
    variadic: bool,
}

impl Function {
    const fn new(names: Names, parameters: Parameters, body: Body) -> Self {
        Self {
            names,
            body,
            parameters,
            required: parameters.len(),
            variadic: false,
        }
    }

    pub const fn kernel(
        names: Names,
        parameters: Parameters,
        returns: Returns,
        kernel: Kernel,
    ) -> Self {
        Self::new(names, parameters, Body::Kernel(kernel, returns))
    }

    pub const fn scalar(names: Names, parameters: Parameters, build: Build<Typed>) -> Self {
        Self::new(names, parameters, Body::Scalar(build))
    }

    pub const fn aggregate(
        names: Names,
        parameters: Parameters,
        build: Build<Call<Arc<AggregateUDF>>>,
    ) -> Self {
        Self::new(names, parameters, Body::Aggregate(build))
    }

    pub const fn window(
        names: Names,
        parameters: Parameters,
        build: Build<Call<WindowFunctionDefinition>>,
    ) -> Self {
        Self::new(names, parameters, Body::Window(build))
    }

    /// That many of the last parameters may be left out.
    pub const fn optional(self, count: usize) -> Self {
        Self {
            required: self.parameters.len() - count,
            ..self
        }
    }

    /// The last parameter may repeat.
    pub const fn variadic(self) -> Self {
        Self {
            variadic: true,
            ..self
        }
    }

    /// The types to coerce the arguments to, if this form takes them.
    pub fn admit(&self, args: &[Typed]) -> Option<Vec<SqlType>> {
        if args.len() < self.required || (args.len() > self.parameters.len() && !self.variadic) {
            return None;
        }
        let parameters = self
            .parameters
            .iter()
            .chain(self.parameters.last().into_iter().cycle());
        args.iter()
            .zip(parameters)
            .map(|(arg, parameter)| parameter.admit(&arg.ty))
            .collect()
    }

    pub fn describe(&self, name: &str) -> String {
        let more = if self.variadic { ", ..." } else { "" };
        (self.required..=self.parameters.len())
            .map(|count| {
                format!(
                    "{name}({}{more})",
                    self.parameters.iter().take(count).join(", ")
                )
            })
            .join(", ")
    }
}

/// The usual values of [`Returns`].
pub(super) mod returns {
    use super::{Returns, SqlType};

    pub const BOOLEAN: Returns = |_| SqlType::Boolean;
    pub const BIGINT: Returns = |_| SqlType::Bigint;
    pub const DOUBLE: Returns = |_| SqlType::Double;
    pub const VARCHAR: Returns = |_| SqlType::VARCHAR;
    pub const DATE: Returns = |_| SqlType::Date;
    pub const FIRST: Returns = |args| args.first().map_or(SqlType::Unknown, |arg| arg.ty.clone());
    pub const LAST: Returns = |args| args.last().map_or(SqlType::Unknown, |arg| arg.ty.clone());
}
