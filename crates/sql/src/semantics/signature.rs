//! One form of a function: its names, what it takes and how a call of it is built.

use std::fmt;
use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, WindowFunctionDefinition};
use itertools::Itertools;
use tributary_spi::{Result, Session, SqlType};

use super::aggregates::Call;
use super::coercion::{can_coerce, common_type};
use super::comparison::{is_comparable, is_orderable};
use super::kernel::Kernel;
use super::lambda::Lambdas;
use crate::typed::Typed;

/// The types that may stand in one place of a call.
#[derive(Debug, Clone, Copy)]
pub(super) enum Parameter {
    Any,
    Comparable,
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
    Json,
    HyperLogLog,
    Date,
    /// A date or a timestamp, as it is.
    Calendar,
    YearToMonth,
    DayToSecond,
    Array,
    Map,
    ArrayOf(&'static Parameter),
    MapOf(&'static Parameter, &'static Parameter),
    /// A lambda with that many parameters. Lambdas come last.
    Lambda(usize),
    /// How it is shown, and the type that it gives an argument that it takes.
    Custom(&'static str, fn(&SqlType) -> Option<SqlType>),
}

impl Parameter {
    /// The type that an argument has once it is passed here, if it may be.
    pub fn admit(self, ty: &SqlType) -> Option<SqlType> {
        use SqlType as T;
        let coerced = |target: SqlType| can_coerce(ty, &target).then_some(target);
        let unknown = || Box::new(T::Unknown);
        match (self, ty) {
            (Self::Any, _)
            | (Self::Whole, T::Tinyint | T::Smallint | T::Integer)
            | (Self::Decimal, T::Decimal { .. })
            | (Self::Float, T::Real)
            | (Self::Varchar, T::Varchar(_))
            | (Self::Calendar, T::Timestamp(_) | T::TimestampWithZone(..))
            | (Self::Array, T::Array(_))
            | (Self::Map, T::Map(..)) => Some(ty.clone()),
            (Self::Comparable, _) => is_comparable(ty).then(|| ty.clone()),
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
            (Self::Json, _) => coerced(T::Json),
            (Self::HyperLogLog, _) => coerced(T::HyperLogLog),
            (Self::Date | Self::Calendar, _) => coerced(T::Date),
            (Self::YearToMonth, _) => coerced(T::IntervalYearToMonth),
            (Self::DayToSecond, _) => coerced(T::IntervalDayToSecond),
            (Self::Array, _) => coerced(T::Array(unknown())),
            (Self::Map, _) => coerced(T::Map(unknown(), unknown())),
            (Self::ArrayOf(element), T::Array(ty)) => Some(T::Array(Box::new(element.admit(ty)?))),
            (Self::ArrayOf(_), T::Unknown) => self.admit(&T::Array(unknown())),
            (Self::MapOf(key, value), T::Map(key_type, ty)) => Some(T::Map(
                Box::new(key.admit(key_type)?),
                Box::new(value.admit(ty)?),
            )),
            (Self::MapOf(..), T::Unknown) => self.admit(&T::Map(unknown(), unknown())),
            (Self::Custom(_, admit), _) => admit(ty),
            (
                Self::Real | Self::Decimal | Self::ArrayOf(_) | Self::MapOf(..) | Self::Lambda(_),
                _,
            ) => None,
        }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any | Self::Comparable | Self::Orderable => f.write_str("T"),
            Self::Array => f.write_str("array(T)"),
            Self::Map => f.write_str("map(K,V)"),
            Self::ArrayOf(element) => write!(f, "array({element})"),
            Self::MapOf(key, value) => write!(f, "map({key},{value})"),
            Self::Lambda(1) => f.write_str("function(T,R)"),
            Self::Lambda(count) => {
                write!(
                    f,
                    "function({},R)",
                    (1..=*count).map(|n| format!("T{n}")).join(",")
                )
            }
            Self::Custom(name, _) => f.write_str(name),
            Self::Whole => f.write_str("bigint"),
            Self::Float => f.write_str("double"),
            Self::Calendar => f.write_str("date or timestamp"),
            Self::YearToMonth => SqlType::IntervalYearToMonth.fmt(f),
            Self::DayToSecond => SqlType::IntervalDayToSecond.fmt(f),
            _ => f.write_str(&format!("{self:?}").to_lowercase()),
        }
    }
}

/// Builds a call from arguments that have their parameters' types.
pub(super) type Build<T> = fn(Vec<Typed>, &Session) -> Result<T>;

/// Builds a call from its values, and binds the lambdas that follow them.
pub(super) type BuildWithLambdas = fn(Vec<Typed>, &mut dyn Lambdas, &Session) -> Result<Typed>;

/// Gives a call's type from its arguments.
pub(super) type Returns = fn(&[Typed]) -> SqlType;

#[derive(Clone, Copy)]
pub(super) enum Body {
    Kernel(Kernel, Returns),
    Scalar(Build<Typed>),
    HigherOrder(BuildWithLambdas),
    Aggregate(Build<Call<Arc<AggregateUDF>>>),
    Window(Build<Call<WindowFunctionDefinition>>),
}

type Names = &'static [&'static str];
type Parameters = &'static [Parameter];

#[derive(Clone, Copy)]
pub(super) struct Function {
    pub names: Names,
    pub body: Body,
    /// For `SHOW FUNCTIONS`, where a sample call would not tell it.
    pub result: Option<&'static str>,
    /// `false` for a form that is only there to be refused by name.
    pub is_listed: bool,
    parameters: Parameters,
    required: usize,
    variadic: bool,
    unified: bool,
}

impl Function {
    const fn new(names: Names, parameters: Parameters, body: Body) -> Self {
        Self {
            names,
            body,
            result: None,
            is_listed: true,
            parameters,
            required: parameters.len(),
            variadic: false,
            unified: false,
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

    pub const fn higher_order(
        names: Names,
        parameters: Parameters,
        build: BuildWithLambdas,
    ) -> Self {
        Self::new(names, parameters, Body::HigherOrder(build))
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

    /// The elements of its arrays and its other arguments are coerced to one type.
    pub const fn unified(self) -> Self {
        Self {
            unified: true,
            ..self
        }
    }

    pub const fn returning(self, result: &'static str) -> Self {
        Self {
            result: Some(result),
            ..self
        }
    }

    pub const fn unlisted(self) -> Self {
        Self {
            is_listed: false,
            ..self
        }
    }

    /// The types to coerce the arguments to, if this form takes them and then that many lambdas.
    pub fn admit(&self, args: &[Typed], lambdas: usize) -> Option<Vec<SqlType>> {
        let count = args.len() + lambdas;
        if count < self.required || (count > self.parameters.len() && !self.variadic) {
            return None;
        }
        let parameters = self
            .parameters
            .iter()
            .chain(self.parameters.last().into_iter().cycle());
        let mut last = parameters.clone().skip(args.len()).take(lambdas);
        if !last.all(|parameter| matches!(parameter, Parameter::Lambda(_))) {
            return None;
        }
        let types: Vec<_> = args
            .iter()
            .zip(parameters.clone())
            .map(|(arg, parameter)| parameter.admit(&arg.ty))
            .collect::<Option<_>>()?;
        if !self.unified {
            return Some(types);
        }
        let are_arrays = parameters
            .take(types.len())
            .map(|parameter| matches!(parameter, Parameter::Array | Parameter::ArrayOf(_)));
        let mut common = SqlType::Unknown;
        for (ty, is_array) in types.iter().zip(are_arrays.clone()) {
            common = match ty {
                SqlType::Array(element) if is_array => common_type(&common, element)?,
                _ => common_type(&common, ty)?,
            };
        }
        let array = SqlType::Array(Box::new(common.clone()));
        Some(
            are_arrays
                .map(|is_array| if is_array { &array } else { &common }.clone())
                .collect(),
        )
    }

    /// Each list of parameters that a call may have, and its text.
    pub fn overloads(&self) -> impl Iterator<Item = (Parameters, String)> {
        (self.required..=self.parameters.len()).map(|count| {
            let parameters = &self.parameters[..count];
            let repeats = self.variadic && count == self.parameters.len();
            let more = if repeats { ", ..." } else { "" };
            (
                parameters,
                format!("{}{more}", parameters.iter().join(", ")),
            )
        })
    }

    pub fn describe(&self, name: &str) -> String {
        self.overloads()
            .map(|(_, text)| format!("{name}({text})"))
            .join(", ")
    }
}

/// The usual values of [`Returns`].
pub(super) mod returns {
    use super::{Returns, SqlType};

    pub const BOOLEAN: Returns = |_| SqlType::Boolean;
    pub const INTEGER: Returns = |_| SqlType::Integer;
    pub const BIGINT: Returns = |_| SqlType::Bigint;
    pub const REAL: Returns = |_| SqlType::Real;
    pub const DOUBLE: Returns = |_| SqlType::Double;
    pub const VARCHAR: Returns = |_| SqlType::VARCHAR;
    pub const VARBINARY: Returns = |_| SqlType::Varbinary;
    pub const JSON: Returns = |_| SqlType::Json;
    pub const DATE: Returns = |_| SqlType::Date;
    pub const FIRST: Returns = |args| args.first().map_or(SqlType::Unknown, |arg| arg.ty.clone());
    pub const LAST: Returns = |args| args.last().map_or(SqlType::Unknown, |arg| arg.ty.clone());
}
