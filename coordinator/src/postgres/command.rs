//! Tells PostgreSQL's statements about the connection from those that go to the engine.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use tributary_spi::{Error, ErrorCode, Isolation, Transaction};

use super::failure::{Failure, Result};
use super::lexer::{Kind, Text, Token, Tokens, tokens};
use super::{catalog, settings};

pub enum Command {
    Empty,
    /// Trino's SQL. Starting one that `only_reads` changes nothing.
    Engine {
        text: Text,
        only_reads: bool,
    },
    Catalog(Box<ast::Query>),
    /// `None` shows all.
    Show(Option<&'static str>),
    Declare(Declare),
    Fetch(Fetch),
    Control(Control),
}

pub struct Declare {
    pub cursor: String,
    pub binary: bool,
    pub hold: bool,
    pub query: Arc<Command>,
}

pub struct Fetch {
    pub cursor: String,
    /// `None` is all that are left.
    pub rows: Option<u64>,
    /// `MOVE` only counts the rows.
    pub is_move: bool,
}

/// A statement that runs nothing. Where a name is optional, `None` means all.
pub enum Control {
    Begin(Modes),
    Commit,
    Rollback,
    Savepoint(String),
    Release(String),
    RollbackTo(String),
    SetTransaction(Modes),
    SetDefaultTransaction(Modes),
    Set {
        name: &'static str,
        /// `None` is the value at the start of the connection.
        value: Option<String>,
        local: bool,
    },
    Reset(Option<&'static str>),
    Deallocate(Option<String>),
    Close(Option<String>),
    DiscardAll,
}

#[derive(Clone, Copy, Default)]
pub struct Modes {
    isolation: Option<Isolation>,
    read_only: Option<bool>,
}

impl Modes {
    pub fn apply(self, transaction: &mut Transaction) {
        transaction.isolation = self.isolation.unwrap_or(transaction.isolation);
        transaction.read_only = self.read_only.unwrap_or(transaction.read_only);
    }
}

impl Command {
    pub fn parse(text: Text) -> Result<Self> {
        let mut words = Words {
            text: &text,
            rest: tokens(text.as_str()),
        };
        if let Some(command) = words.command()? {
            return match words.rest.next() {
                None => Ok(command),
                extra => Err(unexpected(extra, "the end of the statement")),
            };
        }
        if is_query(&text) {
            return Self::query(text);
        }
        let only_reads = starts_with_any(&text, &["show", "describe", "desc"]);
        Ok(Self::Engine { text, only_reads })
    }

    fn query(text: Text) -> Result<Self> {
        Ok(match catalog::recognize(text.as_str())? {
            Some(query) => Self::Catalog(query),
            None => Self::Engine {
                text,
                only_reads: true,
            },
        })
    }

    /// Whether it may run in a transaction that has failed.
    pub fn recovers(&self) -> bool {
        use Control::{Commit, Rollback, RollbackTo};
        matches!(
            self,
            Self::Empty | Self::Control(Commit | Rollback | RollbackTo(_))
        )
    }
}

fn is_query(text: &Text) -> bool {
    starts_with_any(text, &["select", "with", "values", "table", "("])
}

fn starts_with_any(text: &Text, words: &[&str]) -> bool {
    let first = tokens(text.as_str()).next();
    first.is_some_and(|first| words.iter().any(|word| first.is(word)))
}

struct Words<'a> {
    text: &'a Text,
    rest: Tokens<'a>,
}

impl Words<'_> {
    /// `None` for a statement of Trino's.
    fn command(&mut self) -> Result<Option<Command>> {
        let Some(first) = self.rest.next().filter(|first| first.kind == Kind::Word) else {
            return Ok(None);
        };
        let control = match first.value().as_str() {
            "show" => return Ok(self.show()),
            "declare" => return Ok(Some(Command::Declare(self.declare()?))),
            "fetch" | "move" => return Ok(Some(Command::Fetch(self.fetch(first.is("move"))?))),
            "set" => return Ok(self.set()?.map(Command::Control)),
            "begin" | "start" => {
                self.skip_noise();
                Control::Begin(self.modes()?)
            }
            "commit" | "end" => {
                self.skip_noise();
                Control::Commit
            }
            "rollback" | "abort" => {
                self.skip_noise();
                if self.take("to") {
                    self.take("savepoint");
                    Control::RollbackTo(self.name()?)
                } else {
                    Control::Rollback
                }
            }
            "savepoint" => Control::Savepoint(self.name()?),
            "release" => {
                self.take("savepoint");
                Control::Release(self.name()?)
            }
            "reset" if self.take("session") => return Ok(None),
            "reset" if self.take("all") => Control::Reset(None),
            "reset" => Control::Reset(Some(self.parameter()?)),
            "deallocate" => {
                self.take("prepare");
                Control::Deallocate(self.name_or_all()?)
            }
            "close" => Control::Close(self.name_or_all()?),
            "discard" if self.take("all") => Control::DiscardAll,
            "copy" | "listen" | "unlisten" | "notify" | "discard" => {
                let name = first.text.to_uppercase();
                return Err(Failure::not_supported(format!("{name} is not supported")));
            }
            _ => return Ok(None),
        };
        Ok(Some(Command::Control(control)))
    }

    fn show(&mut self) -> Option<Command> {
        if self.take("all") {
            return Some(Command::Show(None));
        }
        self.parameter().ok().map(|name| Command::Show(Some(name)))
    }

    fn set(&mut self) -> Result<Option<Control>> {
        if self.take("session characteristics as transaction") {
            return Ok(Some(Control::SetDefaultTransaction(self.modes()?)));
        }
        if self.take("transaction") {
            return Ok(Some(Control::SetTransaction(self.modes()?)));
        }
        if self.take("time zone interval") || self.take("path") || self.take("role") {
            return Ok(None);
        }
        let (of_session, local) = (self.take("session"), self.take("local"));
        let name = match self.parameter() {
            Err(_) if of_session => return Ok(None),
            name => name?,
        };
        let _ = self.take("=") || self.take("to");
        let value = if self.take("default") || self.take("local") {
            None
        } else {
            Some(self.values(name == "search_path")?)
        };
        Ok(Some(Control::Set { name, value, local }))
    }

    fn parameter(&mut self) -> Result<&'static str> {
        if self.take("time zone") {
            Ok("TimeZone")
        } else if self.take("transaction isolation level") {
            Ok("transaction_isolation")
        } else if self.take("schema") {
            Ok("search_path")
        } else {
            settings::named(&self.name()?)
        }
    }

    /// A list of values, as the one text that a parameter holds.
    fn values(&mut self, are_names: bool) -> Result<String> {
        let mut list = String::new();
        loop {
            if self.take("-") {
                list.push('-');
            }
            match self.rest.next() {
                Some(token) if token.kind != Kind::Symbol && are_names => {
                    list.push_str(&settings::quoted(&token.value()));
                }
                Some(token) if token.kind != Kind::Symbol => list.push_str(&token.value()),
                other => return Err(unexpected(other, "a value")),
            }
            if !self.take(",") {
                return Ok(list);
            }
            list.push_str(", ");
        }
    }

    fn modes(&mut self) -> Result<Modes> {
        let mut modes = Modes::default();
        loop {
            if self.take("isolation level") {
                let level = [
                    "read uncommitted",
                    "read committed",
                    "repeatable read",
                    "serializable",
                ]
                .into_iter()
                .find(|level| self.take(level))
                .and_then(settings::isolation_named);
                let next = self.rest.clone().next();
                modes.isolation = Some(level.ok_or_else(|| unexpected(next, "a level"))?);
            } else if self.take("read only") {
                modes.read_only = Some(true);
            } else if self.take("read write") {
                modes.read_only = Some(false);
            } else if !(self.take(",") || self.take("deferrable") || self.take("not deferrable")) {
                return Ok(modes);
            }
        }
    }

    fn declare(&mut self) -> Result<Declare> {
        let (cursor, binary) = (self.name()?, self.take("binary"));
        let _ = self.take("insensitive") || self.take("asensitive");
        if self.take("scroll") {
            return Err(Failure::not_supported("A cursor can only move forward"));
        }
        self.take("no scroll");
        self.expect("cursor")?;
        let hold = !self.take("without hold") && self.take("with hold");
        self.expect("for")?;
        let first = self.rest.next();
        let query = first.map(|first| self.text.after(first.start));
        let query = query.filter(is_query);
        let query = query.ok_or_else(|| unexpected(first, "a query"))?;
        self.rest = tokens("");
        Ok(Declare {
            cursor,
            binary,
            hold,
            query: Command::query(query)?.into(),
        })
    }

    fn fetch(&mut self, is_move: bool) -> Result<Fetch> {
        let _ = self.take("forward") || self.take("next");
        let next = self.rest.clone().next();
        let count = next.and_then(|token| token.text.parse::<u64>().ok());
        let elsewhere = [
            "prior", "first", "last", "absolute", "relative", "backward", "-",
        ];
        if count == Some(0) || elsewhere.iter().any(|word| self.take(word)) {
            return Err(Failure::not_supported("A cursor can only move forward"));
        }
        let rows = if count.is_some() {
            self.rest.next();
            count
        } else {
            (!self.take("all")).then_some(1)
        };
        let _ = self.take("from") || self.take("in");
        Ok(Fetch {
            cursor: self.name()?,
            rows,
            is_move,
        })
    }

    fn name_or_all(&mut self) -> Result<Option<String>> {
        (!self.take("all")).then(|| self.name()).transpose()
    }

    fn name(&mut self) -> Result<String> {
        match self.rest.next() {
            Some(token) if matches!(token.kind, Kind::Word | Kind::QuotedName) => Ok(token.value()),
            other => Err(unexpected(other, "a name")),
        }
    }

    fn skip_noise(&mut self) {
        let _ = self.take("work") || self.take("transaction");
    }

    /// Passes these words, if all of them come next.
    fn take(&mut self, words: &str) -> bool {
        let mut rest = self.rest.clone();
        let mut words = words.split(' ');
        let found = words.all(|word| rest.next().is_some_and(|token| token.is(word)));
        if found {
            self.rest = rest;
        }
        found
    }

    fn expect(&mut self, word: &str) -> Result<()> {
        match self.rest.next() {
            Some(token) if token.is(word) => Ok(()),
            other => Err(unexpected(other, &word.to_uppercase())),
        }
    }
}

fn unexpected(found: Option<Token>, expected: &str) -> Failure {
    let found = found.map_or("<EOF>", |token| token.text);
    let message = format!("mismatched input '{found}'. Expecting {expected}");
    Error::new(ErrorCode::SyntaxError, message).into()
}
