//! The session, which the client holds and sends with each statement.

use std::collections::BTreeMap;

use http::HeaderMap;
use http::request::Builder;
use url::form_urlencoded;

/// It has no `Debug`, for the credentials' sake.
#[derive(Clone, PartialEq, Eq)]
pub struct Session {
    /// If empty, the one who signs in.
    pub user: String,
    /// The value of the `Authorization` header.
    pub authorization: Option<String>,
    pub catalog: Option<String>,
    pub schema: Option<String>,
    /// A region name or an offset; the server's choice when absent.
    pub time_zone: Option<String>,
    /// `SET TIME ZONE` sets one of these, which then overrides `time_zone`.
    pub properties: BTreeMap<String, String>,
    /// By name, each in the form that the server gave it.
    pub prepared_statements: BTreeMap<String, String>,
    pub transaction_id: Option<String>,
}

impl Default for Session {
    fn default() -> Self {
        Self {
            user: "tributary".to_owned(),
            authorization: None,
            catalog: None,
            schema: None,
            time_zone: None,
            properties: BTreeMap::new(),
            prepared_statements: BTreeMap::new(),
            transaction_id: None,
        }
    }
}

impl Session {
    /// Adds the headers that a statement is sent with, beyond the user.
    pub(crate) fn describe(&self, mut request: Builder) -> Builder {
        let settings = [
            ("x-trino-catalog", &self.catalog),
            ("x-trino-schema", &self.schema),
            ("x-trino-time-zone", &self.time_zone),
        ];
        for (header, value) in settings {
            if let Some(value) = value {
                request = request.header(header, value.as_bytes());
            }
        }
        let lists = [
            ("x-trino-session", &self.properties),
            ("x-trino-prepared-statement", &self.prepared_statements),
        ];
        for (header, list) in lists {
            for (name, value) in list {
                let pair = form_urlencoded::Serializer::new(String::new())
                    .append_pair(name, value)
                    .finish();
                request = request.header(header, pair);
            }
        }
        request
            .header(
                "x-trino-transaction-id",
                self.transaction_id.as_deref().unwrap_or("NONE"),
            )
            .header("x-trino-source", "tributary")
            .header("x-trino-client-capabilities", "PARAMETRIC_DATETIME")
    }

    /// Makes the changes that a reply asks for.
    pub(crate) fn follow(&mut self, reply: &HeaderMap) {
        let text = |header| Some(String::from_utf8_lossy(reply.get(header)?.as_bytes()).into());
        let pairs = |header| {
            let lines = reply.get_all(header).iter();
            lines.flat_map(|line| form_urlencoded::parse(line.as_bytes()).into_owned())
        };
        self.catalog = text("x-trino-set-catalog").or(self.catalog.take());
        self.schema = text("x-trino-set-schema").or(self.schema.take());
        self.properties.extend(pairs("x-trino-set-session"));
        for (name, _) in pairs("x-trino-clear-session") {
            self.properties.remove(&name);
        }
        self.prepared_statements
            .extend(pairs("x-trino-added-prepare"));
        for (name, _) in pairs("x-trino-deallocated-prepare") {
            self.prepared_statements.remove(&name);
        }
        self.transaction_id = text("x-trino-started-transaction-id")
            .or(self.transaction_id.take())
            .filter(|_| !reply.contains_key("x-trino-clear-transaction-id"));
    }
}
