//! Transactions, which only read: no catalog can take back a write.

use tributary_spi::{Error, ErrorCode, Isolation, Placement, Result, SessionChange, Transaction};

use super::Analyzer;
use crate::analysis::Analysis;
use crate::planner::ResolvedTable;

impl Analyzer<'_> {
    pub(super) fn start_transaction(self, transaction: Transaction) -> Result<Analysis> {
        if self.context.session.transaction.is_some() {
            return Err(Error::not_supported("Nested transactions not supported"));
        }
        Ok(Analysis::change(
            "START TRANSACTION",
            SessionChange::StartTransaction(transaction),
        ))
    }

    pub(super) fn end_transaction(self, update_type: &'static str) -> Result<Analysis> {
        if self.context.session.transaction.is_none() {
            return Err(Error::new(
                ErrorCode::NotInTransaction,
                "No transaction in progress",
            ));
        }
        Ok(Analysis::change(update_type, SessionChange::EndTransaction))
    }

    pub(super) fn refuse_write_in_transaction(self, analysis: &Analysis) -> Result<()> {
        match (self.context.session.transaction, analysis.changed_catalog()) {
            (
                Some(Transaction {
                    read_only: true, ..
                }),
                Some(_),
            ) => Err(Error::new(
                ErrorCode::ReadOnlyViolation,
                "Cannot execute write in a read-only transaction",
            )),
            (Some(_), Some(catalog)) => Err(Error::new(
                ErrorCode::AutocommitWriteConflict,
                format!(
                    "Catalog only supports writes using autocommit: {catalog}. \
                     This write could not be rolled back, so run it outside a transaction"
                ),
            )),
            _ => Ok(()),
        }
    }

    /// Each statement reads a source as it is then, which is no more than READ COMMITTED.
    /// As in Trino, the coordinator's own tables take any level.
    pub(super) fn require_isolation(self, source: &ResolvedTable) -> Result<()> {
        let isolation = self
            .context
            .session
            .transaction
            .unwrap_or_default()
            .isolation;
        if isolation <= Isolation::ReadCommitted
            || source.table.placement != Placement::AnyWorker
            || source.catalog.connector.is_immutable()
        {
            return Ok(());
        }
        let message = format!(
            "Catalog '{}' supports the isolation level READ COMMITTED, and not {}",
            source.catalog.name,
            isolation.name()
        );
        Err(Error::new(ErrorCode::UnsupportedIsolationLevel, message))
    }
}
