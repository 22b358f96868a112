//! A bound on what lambdas do for one batch. Nested, they multiply their work, and a query can be
//! cancelled only between batches.

use std::cell::Cell;

use tributary_spi::{Error, ErrorCode, Result};

const MAX_STEPS: u64 = 2_000_000_000;

/// Starting to evaluate costs as much as that many rows do.
pub(super) const STEPS_PER_EVALUATION: usize = 200;
pub(super) const STEPS_PER_COMPILATION: usize = 5_000;

thread_local! {
    /// The steps of the outermost closure that this thread is running, and of all within it.
    static STEPS: Cell<Option<u64>> = const { Cell::new(None) };
}

pub(super) struct Work {
    is_outermost: bool,
}

impl Work {
    pub fn begin() -> Self {
        let steps = STEPS.get();
        STEPS.set(steps.or(Some(0)));
        Self {
            is_outermost: steps.is_none(),
        }
    }

    pub fn spend(&self, steps: usize) -> Result<()> {
        let steps = STEPS.get().unwrap_or(0).saturating_add(steps as u64);
        STEPS.set(Some(steps));
        if steps <= MAX_STEPS {
            return Ok(());
        }
        Err(Error::new(
            ErrorCode::GenericInsufficientResources,
            format!(
                "Lambdas took more than {MAX_STEPS} steps for one batch of rows. \
                 Nest them less, or lower the session property batch_size"
            ),
        ))
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        if self.is_outermost {
            STEPS.set(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_closures_share_a_budget_that_ends_with_the_outermost() {
        let most = MAX_STEPS as usize;
        let outer = Work::begin();
        assert_eq!(Work::begin().spend(most), Ok(()));
        assert!(Work::begin().spend(1).is_err());
        drop(outer);
        assert_eq!(Work::begin().spend(most), Ok(()));
    }
}
