//! Dynamic filters as they cross nodes.

use std::sync::Arc;

use tributary_proto::DynamicFilter;
use tributary_spi::{Error, KeyFilter, KeySet, Result};

use super::Filters;

pub fn filters_to_proto(filters: &Filters) -> Result<Vec<DynamicFilter>> {
    let encode = |(number, filter): &(u32, Arc<KeyFilter>)| {
        Ok(DynamicFilter {
            number: *number,
            domain: serde_json::to_vec(&filter.domain).map_err(Error::internal)?,
            words: filter
                .set
                .as_ref()
                .map(|set| set.words().to_vec())
                .unwrap_or_default(),
            first_word: match filter.set {
                Some(KeySet::Bitmap { first_word, .. }) => Some(first_word),
                _ => None,
            },
        })
    };
    filters.iter().map(encode).collect()
}

pub fn filters_from_proto(filters: Vec<DynamicFilter>) -> Result<Filters> {
    let decode = |DynamicFilter {
                      number,
                      domain,
                      words,
                      first_word,
                  }| {
        let set = match first_word {
            Some(first_word) => Some(KeySet::Bitmap { first_word, words }),
            None => words
                .len()
                .is_power_of_two()
                .then_some(KeySet::Bloom { words }),
        };
        let domain = serde_json::from_slice(&domain).map_err(Error::internal)?;
        Ok((number, Arc::new(KeyFilter { domain, set })))
    };
    filters.into_iter().map(decode).collect()
}
