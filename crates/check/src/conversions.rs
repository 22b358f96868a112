//! What is lost when a value of one type becomes one of another.

use tributary_spi::SqlType::{self, *};

/// Types between which every dialect converts by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Number,
    Text,
    Moment,
    Truth,
    Bytes,
    List,
    Pairs,
    Fields,
}

impl Family {
    pub fn of(ty: &SqlType) -> Option<Self> {
        Some(match ty {
            Tinyint | Smallint | Integer | Bigint | Real | Double | Decimal { .. } => Self::Number,
            Varchar(_) | Char(_) => Self::Text,
            Date | Timestamp(_) | TimestampWithZone(..) => Self::Moment,
            Boolean => Self::Truth,
            Varbinary => Self::Bytes,
            Array(_) => Self::List,
            Map(..) => Self::Pairs,
            Row(_) => Self::Fields,
            _ => return None,
        })
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::List | Self::Pairs | Self::Fields)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Loss {
    Range,
    Fraction,
    Digits,
    Characters,
    TimeOfDay,
    Unreadable,
}

impl Loss {
    pub fn between(from: &SqlType, to: &SqlType) -> Option<Self> {
        let length = |ty: &SqlType| match ty {
            Varchar(length) => Some(length.unwrap_or(u32::MAX)),
            Char(length) => Some(*length),
            _ => None,
        };
        match (from, to) {
            (Array(from), Array(to)) | (Map(_, from), Map(_, to)) => Self::between(from, to),
            (Bigint, Double) | (Integer | Bigint | Double, Real) => Some(Self::Digits),
            (Real | Double, _) if to.is_integer() => Some(Self::Fraction),
            (Timestamp(_) | TimestampWithZone(..), Date) => Some(Self::TimeOfDay),
            _ if from.is_text() && Family::of(to) == Some(Family::Number) => Some(Self::Unreadable),
            _ if from.is_text() => (length(from)? > length(to)?).then_some(Self::Characters),
            _ => match (digits(from)?, digits(to)?) {
                ((_, had), (_, has)) if had > has => Some(Self::Fraction),
                ((had, _), (has, _)) if had > has => Some(Self::Range),
                _ => None,
            },
        }
    }

    pub fn consequence(self) -> &'static str {
        match self {
            Self::Range => "large values wrap, become NULL or fail",
            Self::Fraction => "digits after the point are lost",
            Self::Digits => "large values lose their last digits",
            Self::Characters => "long values are cut or fail",
            Self::TimeOfDay => "the time of day is lost",
            Self::Unreadable => "text that is no number becomes NULL",
        }
    }
}

/// Before and after the point.
fn digits(ty: &SqlType) -> Option<(u8, u8)> {
    Some(match ty {
        Tinyint => (3, 0),
        Smallint => (5, 0),
        Integer => (10, 0),
        Bigint => (19, 0),
        Decimal { precision, scale } => (precision.saturating_sub(*scale), *scale),
        _ => return None,
    })
}
