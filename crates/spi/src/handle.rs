//! Data that only its connector understands.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// A connector's own description of a table, split or write. It crosses nodes, so it holds no secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Handle(Arc<str>);

impl Handle {
    pub fn new(value: &impl Serialize) -> Result<Self> {
        Ok(Self(
            serde_json::to_string(value)
                .map_err(Error::internal)?
                .into(),
        ))
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.0).map_err(Error::internal)
    }
}

/// Changes whenever the data of a table or split does. What has no version is never reused.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Version(pub String);

impl Version {
    /// A digest of all that decides the data.
    pub fn of(parts: &impl Serialize) -> Result<Self> {
        let json = serde_json::to_vec(parts).map_err(Error::internal)?;
        Ok(Self::of_digest(Sha256::new_with_prefix(json)))
    }

    /// As [`Self::of`], for parts that were fed to the digest one by one.
    pub fn of_digest(digest: Sha256) -> Self {
        Self(hex::encode(&digest.finalize()[..16]))
    }
}
