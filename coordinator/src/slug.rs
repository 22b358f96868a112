//! The secret by which a client comes back for its rows.
//!
//! It ends in a digest of whoever has signed in, so any coordinator can tell, before it has found
//! the query, that a secret which has leaked is another's.

use sha2::{Digest, Sha256};

const RANDOM_LENGTH: usize = 32;

pub(crate) fn new(principal: Option<&str>) -> String {
    bound(&uuid::Uuid::new_v4().simple().to_string(), principal)
}

pub(crate) fn is_for(slug: &str, principal: Option<&str>) -> bool {
    let random = slug.get(..RANDOM_LENGTH);
    principal.is_none() || random.is_some_and(|random| bound(random, principal) == slug)
}

fn bound(random: &str, principal: Option<&str>) -> String {
    let digest = principal.map(|name| Sha256::digest(format!("{random}{name}")));
    let digest = digest.map(|digest| hex::encode(&digest[..16]));
    format!("{random}{}", digest.unwrap_or_default())
}
