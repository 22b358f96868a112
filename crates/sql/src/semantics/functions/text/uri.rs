//! Takes a URI apart by RFC 2396, with the deviations of Java's `URI`. Unlike a browser, that
//! repairs nothing and keeps the case of every part.

use std::net::Ipv6Addr;

/// A part that is absent is empty. Escapes are checked, and left as they are.
#[derive(Default)]
pub(super) struct Uri<'a> {
    pub scheme: &'a str,
    pub host: &'a str,
    pub port: Option<i32>,
    pub path: &'a str,
    pub query: Option<&'a str>,
    pub fragment: &'a str,
}

/// What each part may hold besides unreserved characters and escapes.
const IN_QUERY: &str = ";/?:@&=+$,[]";
const IN_PATH: &str = ";/:@&=+$,";
const IN_REGISTRY_NAME: &str = ";:@&=+$,";
const IN_USER: &str = ";:&=+$,";

impl<'a> Uri<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (mut rest, fragment) = text.split_once('#').unwrap_or((text, ""));
        let mut uri = Self {
            fragment: checked(fragment, IN_QUERY)?,
            ..Self::default()
        };
        if let Some((scheme, after)) = rest
            .split_once(':')
            .filter(|(scheme, _)| !scheme.contains(['/', '?']))
        {
            let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                && is_made_of(scheme, "+-.");
            if !is_scheme || after.is_empty() {
                return None;
            }
            (uri.scheme, rest) = (scheme, after);
            if !rest.starts_with('/') {
                // As in `mailto:a@b`, which has no further parts.
                return checked(rest, IN_QUERY).map(|_| uri);
            }
        }
        if let Some((before, query)) = rest.split_once('?') {
            (rest, uri.query) = (before, Some(checked(query, IN_QUERY)?));
        }
        if let Some(after) = rest.strip_prefix("//") {
            let authority;
            (authority, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
            match server(authority) {
                Some((host, port)) => (uri.host, uri.port) = (host, port),
                None if after.is_empty() && uri.query.is_none() && !text.contains('#') => {
                    return None;
                }
                // An authority that names no server, such as one with an underscore, has no host.
                None => _ = checked(authority, IN_REGISTRY_NAME)?,
            }
        }
        uri.path = checked(rest, IN_PATH)?;
        Some(uri)
    }
}

fn is_made_of(text: &str, symbols: &str) -> bool {
    text.chars()
        .all(|character| character.is_ascii_alphanumeric() || symbols.contains(character))
}

fn checked<'a>(part: &'a str, symbols: &str) -> Option<&'a str> {
    let mut characters = part.chars();
    while let Some(character) = characters.next() {
        let allowed = match character {
            '%' => {
                characters
                    .by_ref()
                    .take(2)
                    .filter(char::is_ascii_hexdigit)
                    .count()
                    == 2
            }
            '_' | '-' | '!' | '.' | '~' | '\'' | '(' | ')' | '*' => true,
            _ if character.is_ascii() => {
                character.is_ascii_alphanumeric() || symbols.contains(character)
            }
            _ => !character.is_whitespace() && !character.is_control(),
        };
        if !allowed {
            return None;
        }
    }
    Some(part)
}

fn server(authority: &str) -> Option<(&str, Option<i32>)> {
    let (user, address) = authority.split_once('@').unwrap_or(("", authority));
    checked(user, IN_USER)?;
    let end = if address.starts_with('[') {
        address.find(']')? + 1
    } else {
        address.find(':').unwrap_or(address.len())
    };
    let (host, port) = address.split_at(end);
    let port = match port {
        "" | ":" => None,
        _ => Some(
            port.strip_prefix(':')
                .filter(|digits| is_digits(digits))?
                .parse()
                .ok()?,
        ),
    };
    (is_name(host) || is_ipv4(host) || is_ipv6(host)).then_some((host, port))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_name(host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    let is_label = |label: &str| {
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && is_made_of(label, "-")
    };
    host.split('.').all(is_label)
        && host
            .rsplit_once('.')
            .is_none_or(|(_, last)| last.starts_with(|first: char| first.is_ascii_alphabetic()))
}

fn is_ipv4(host: &str) -> bool {
    host.split('.').count() == 4
        && host
            .split('.')
            .all(|part| is_digits(part) && part.parse::<u8>().is_ok())
}

fn is_ipv6(host: &str) -> bool {
    host.strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
        .is_some_and(|inner| {
            let (address, scope) = inner.split_once('%').unwrap_or((inner, "0"));
            address.parse::<Ipv6Addr>().is_ok() && !scope.is_empty() && is_made_of(scope, "_.")
        })
}
