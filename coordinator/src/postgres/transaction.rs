//! An open transaction. It holds only reads, so all that it can take back is settings.

use std::collections::BTreeMap;

use pgwire::messages::response::TransactionStatus;
use tributary_spi::{Error, ErrorCode};

use super::failure::{Failure, Result};
use super::settings::Settings;

const MAX_SAVEPOINTS: usize = 10_000;

#[derive(Default)]
pub struct TransactionState(Option<Open>);

struct Open {
    failed: bool,
    at_start: Settings,
    savepoints: Vec<(String, Settings)>,
    /// The values that `SET LOCAL` replaced.
    replaced: BTreeMap<&'static str, String>,
}

impl TransactionState {
    pub fn status(&self) -> TransactionStatus {
        match &self.0 {
            None => TransactionStatus::Idle,
            Some(open) if open.failed => TransactionStatus::Error,
            Some(_) => TransactionStatus::Transaction,
        }
    }

    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    /// Does nothing inside a transaction.
    pub fn begin(&mut self, settings: &mut Settings) {
        self.0.get_or_insert_with(|| Open {
            failed: false,
            at_start: settings.save(),
            savepoints: Vec::new(),
            replaced: BTreeMap::new(),
        });
        settings
            .session
            .transaction
            .get_or_insert(settings.defaults);
    }

    pub fn fail(&mut self) {
        if let Some(open) = &mut self.0 {
            open.failed = true;
        }
    }

    pub fn refuse_if_failed(&self) -> Result<()> {
        if self.status() == TransactionStatus::Error {
            let message = "Current transaction is aborted, commands ignored until ROLLBACK";
            return Err(Error::new(ErrorCode::TransactionAlreadyAborted, message).into());
        }
        Ok(())
    }

    /// Whether it committed, which a failed transaction does not.
    pub fn end(&mut self, settings: &mut Settings, commit: bool) -> Result<bool> {
        let Some(open) = self.0.take() else {
            return Ok(commit);
        };
        if open.failed || !commit {
            settings.restore(open.at_start);
            return Ok(false);
        }
        settings.session.transaction = None;
        for (name, value) in open.replaced {
            settings.set(name, &value)?;
        }
        Ok(true)
    }

    pub fn set(
        &mut self,
        settings: &mut Settings,
        name: &'static str,
        value: &str,
        local: bool,
    ) -> Result<()> {
        let before = settings.get(name);
        settings.set(name, value)?;
        match &mut self.0 {
            Some(open) if local => {
                open.replaced.entry(name).or_insert(before);
            }
            Some(open) => drop(open.replaced.remove(name)),
            None if local => settings.set(name, &before)?,
            None => {}
        }
        Ok(())
    }

    pub fn save(&mut self, settings: &mut Settings, name: &str) -> Result<()> {
        let savepoints = &mut self.open("SAVEPOINT")?.savepoints;
        if savepoints.len() >= MAX_SAVEPOINTS {
            return Err(Failure::too_many("savepoints", MAX_SAVEPOINTS));
        }
        savepoints.push((name.to_owned(), settings.save()));
        Ok(())
    }

    pub fn release(&mut self, name: &str) -> Result<()> {
        let open = self.open("RELEASE")?;
        let index = open.savepoint(name)?;
        open.savepoints.truncate(index);
        Ok(())
    }

    pub fn roll_back_to(&mut self, settings: &mut Settings, name: &str) -> Result<()> {
        let open = self.open("ROLLBACK TO")?;
        let index = open.savepoint(name)?;
        open.savepoints.truncate(index + 1);
        if let Some((_, saved)) = open.savepoints.last() {
            settings.restore(saved.clone());
        }
        open.failed = false;
        Ok(())
    }

    pub fn require_open(&mut self, statement: &str) -> Result<()> {
        self.open(statement).map(drop)
    }

    fn open(&mut self, statement: &str) -> Result<&mut Open> {
        self.0.as_mut().ok_or_else(|| {
            let message = format!("{statement} can only be used in a transaction");
            Error::new(ErrorCode::NotInTransaction, message).into()
        })
    }
}

impl Open {
    fn savepoint(&self, name: &str) -> Result<usize> {
        let mut names = self.savepoints.iter().map(|(name, _)| name);
        names
            .rposition(|saved| saved == name)
            .ok_or_else(|| Failure::new("3B001", format!("Savepoint '{name}' does not exist")))
    }
}
