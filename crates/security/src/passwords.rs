//! Trino's password file: lines of `user:hash`, with bcrypt or PBKDF2.

use std::collections::{HashMap, HashSet};
use std::num::NonZeroU32;

use parking_lot::Mutex;
use ring::{hmac, pbkdf2};

/// Trino's lower bounds.
const LEAST_BCRYPT_COST: u32 = 8;
const LEAST_ITERATIONS: u32 = 1000;
const MOST_REMEMBERED: usize = 10_000;

enum Hash {
    Bcrypt(String),
    Pbkdf2 {
        iterations: NonZeroU32,
        salt: Vec<u8>,
        derived: Vec<u8>,
    },
}

pub(crate) struct Passwords {
    hashes: HashMap<String, Hash>,
    /// Keyed digests of what has matched: a client signs in for each page, and a hash is slow.
    verified: Mutex<HashSet<Vec<u8>>>,
    key: hmac::Key,
}

impl Passwords {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut hashes = HashMap::new();
        for (number, entry) in crate::entries(text) {
            let (user, hash) = entry.ok_or_else(|| format!("line {number} is not user:hash"))?;
            let hash = Hash::parse(hash).map_err(|problem| format!("line {number}: {problem}"))?;
            if hashes.insert(user.to_owned(), hash).is_some() {
                return Err(format!("line {number}: the user '{user}' is listed twice"));
            }
        }
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &ring::rand::SystemRandom::new());
        Ok(Self {
            hashes,
            verified: Mutex::default(),
            key: key.map_err(|_| "the system gives no random numbers")?,
        })
    }

    pub fn has_verified(&self, user: &str, password: &str) -> bool {
        self.verified.lock().contains(&self.digest(user, password))
    }

    /// Slow on purpose, and as slow for a user who is not listed.
    pub fn verify(&self, user: &str, password: &str) -> bool {
        let listed = self.hashes.get(user);
        let hash = listed.or_else(|| self.hashes.values().next());
        let is_right = hash.is_some_and(|hash| hash.matches(password)) && listed.is_some();
        if is_right {
            let mut verified = self.verified.lock();
            if verified.len() >= MOST_REMEMBERED {
                verified.clear();
            }
            verified.insert(self.digest(user, password));
        }
        is_right
    }

    fn digest(&self, user: &str, password: &str) -> Vec<u8> {
        let text = format!("{}:{user}{password}", user.len());
        hmac::sign(&self.key, text.as_bytes()).as_ref().to_vec()
    }
}

impl Hash {
    fn parse(text: &str) -> Result<Self, String> {
        if let Ok(parts) = text.parse::<bcrypt::HashParts>() {
            return match parts.get_cost() {
                LEAST_BCRYPT_COST.. => Ok(Self::Bcrypt(text.to_owned())),
                _ => Err(format!(
                    "bcrypt's cost must be at least {LEAST_BCRYPT_COST}, as with htpasswd -B -C 10"
                )),
            };
        }
        let pbkdf2 = || {
            let (iterations, rest) = text.split_once(':')?;
            let (salt, derived) = rest.split_once(':')?;
            let iterations: NonZeroU32 = iterations.parse().ok()?;
            let (salt, derived) = (hex::decode(salt).ok()?, hex::decode(derived).ok()?);
            (iterations.get() >= LEAST_ITERATIONS && !derived.is_empty()).then_some(Self::Pbkdf2 {
                iterations,
                salt,
                derived,
            })
        };
        pbkdf2().ok_or_else(|| {
            format!("the hash must be bcrypt, or PBKDF2 as iterations:salt:hash with {LEAST_ITERATIONS} or more")
        })
    }

    fn matches(&self, password: &str) -> bool {
        match self {
            Self::Bcrypt(hash) => bcrypt::verify(password, hash).unwrap_or(false),
            // The file does not say which digest was used.
            Self::Pbkdf2 {
                iterations,
                salt,
                derived,
            } => [pbkdf2::PBKDF2_HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA1]
                .into_iter()
                .any(|it| {
                    pbkdf2::verify(it, *iterations, salt, password.as_bytes(), derived).is_ok()
                }),
        }
    }
}
