//! Which cells a server is to send.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use itertools::Itertools;
use prost::Message;

use super::messages::{
    BinaryComparator, ComparingFilter, Comparison, FamilyColumns, FilterList, KeyOnlyFilter, Named,
    Nothing, Operand,
};

/// A family and a qualifier.
pub type Place<'a> = (&'a str, &'a str);

const ALL_OF: i32 = 1;
const ANY_OF: i32 = 2;
const EQUAL: i32 = 2;
const NOT_EQUAL: i32 = 3;

/// The default is every cell.
#[derive(Debug, Default)]
pub struct Selection {
    pub(super) columns: Vec<FamilyColumns>,
    pub(super) filter: Option<Named>,
    is_suspended: AtomicBool,
}

impl Selection {
    /// These cells. A row that has none of them is not seen.
    pub fn of_rows_with<'a>(places: impl IntoIterator<Item = Place<'a>>) -> Self {
        Self {
            columns: by_family(places),
            ..Self::default()
        }
    }

    /// These cells, and the key of each row's first cell, so that every row is seen.
    pub fn of_all_rows<'a>(places: impl IntoIterator<Item = Place<'a>>) -> Self {
        let families = by_family(places);
        let tests = |operator, (outer, inner)| {
            families
                .iter()
                .map(move |FamilyColumns { family, qualifiers }| {
                    let each = qualifiers.iter();
                    let each = each.map(|it| comparing("QualifierFilter", operator, it));
                    let family = comparing("FamilyFilter", operator, family);
                    list(outer, [family, list(inner, each)])
                })
        };
        // A wanted cell must not lose its value for being the first.
        let unwanted = tests(NOT_EQUAL, (ANY_OF, ALL_OF));
        let first = [named("FirstKeyOnlyFilter", &Nothing {})].into_iter();
        let key = named("KeyOnlyFilter", &KeyOnlyFilter::default());
        let sign_of_row = list(ALL_OF, first.chain(unwanted).chain([key]));
        let wanted = tests(EQUAL, (ALL_OF, ANY_OF));
        Self {
            filter: Some(list(ANY_OF, wanted.chain([sign_of_row]))),
            ..Self::default()
        }
    }

    /// While it is suspended, scans fetch every cell. If the rows have no others, that is the same
    /// for less of the server's time. A scan that is under way follows with its next request.
    pub fn suspend(&self, is_suspended: bool) {
        self.is_suspended.store(is_suspended, Ordering::Relaxed);
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.is_suspended.load(Ordering::Relaxed)
    }
}

fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

fn by_family<'a>(places: impl IntoIterator<Item = Place<'a>>) -> Vec<FamilyColumns> {
    let families = places.into_iter().into_group_map().into_iter();
    Vec::from_iter(families.map(|(family, qualifiers)| FamilyColumns {
        family: bytes(family),
        qualifiers: qualifiers.into_iter().map(bytes).collect(),
    }))
}

fn named(class: &str, message: &impl Message) -> Named {
    Named {
        name: format!("org.apache.hadoop.hbase.filter.{class}"),
        value: Some(message.encode_to_vec().into()),
    }
}

fn list(operator: i32, filters: impl IntoIterator<Item = Named>) -> Named {
    match <[Named; 1]>::try_from(Vec::from_iter(filters)) {
        Ok([only]) => only,
        Err(filters) => named("FilterList", &FilterList { operator, filters }),
    }
}

fn comparing(class: &str, operator: i32, value: &Bytes) -> Named {
    let operand = Operand {
        value: value.clone(),
    };
    let comparison = Comparison {
        operator,
        comparator: named("BinaryComparator", &BinaryComparator { operand }),
    };
    named(class, &ComparingFilter { comparison })
}
