//! Who a client is, what they may do, and the record of what they did.
//!
//! [`SignIn`] turns a password or a token into a user. [`Access`] reads Trino's rule files, and is
//! the [`tributary_spi::Rights`] that analysis and listings ask. [`tls`] holds the certificates.
//!
//! A file that changes is read again, and one that has become unreadable leaves the last in force.
//! No error or log line repeats a password, a hash or a token. This crate opens no port.

mod access;
mod audit;
mod groups;
mod passwords;
mod sign_in;
pub mod tls;
mod tokens;

pub use access::Access;
pub use audit::AuditLog;
pub use sign_in::{Credentials, Principal, Refusal, SignIn};

/// The lines of a password or group file as `name:rest`, with their numbers.
fn entries(text: &str) -> impl Iterator<Item = (usize, Option<(&str, &str)>)> {
    // As in Java, a carriage return alone also ends a line.
    let lines = text.lines().flat_map(|it| it.split('\r'));
    let lines = (1..).zip(lines.map(str::trim));
    lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| {
            let entry = line.split_once(':');
            (number, entry.map(|(name, rest)| (name.trim(), rest.trim())))
        })
}
