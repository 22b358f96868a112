//! A mart's schemas and views as the store holds them.

use serde::{Deserialize, Serialize};
use tributary_spi::View;
use tributary_state::{Record, nested_key};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredSchema {
    pub catalog: String,
    pub schema: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredView {
    pub catalog: String,
    pub schema: String,
    pub name: String,
    pub view: View,
}

impl Record for StoredSchema {
    const KIND: &'static str = "mart-schema";

    fn key(&self) -> String {
        nested_key(&[&self.catalog, &self.schema])
    }
}

impl Record for StoredView {
    const KIND: &'static str = "view";

    fn key(&self) -> String {
        nested_key(&[&self.catalog, &self.schema, &self.name])
    }
}
