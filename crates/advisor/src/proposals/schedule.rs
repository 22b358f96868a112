//! What the active coordinator does for the advisor: it looks, gives notice, applies, refreshes and tidies.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tributary_spi::Result;
use url::Url;

use super::Advisor;
use super::record::{Change, Proposal, State, key};
use crate::{millis, now};

const ROUND: Duration = Duration::from_millis(250);
const NOTICE_RETRY: Duration = Duration::from_secs(10);
const NOTICE_TIMEOUT: Duration = Duration::from_secs(10);
pub(super) const CLOSED_KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

impl Advisor {
    /// Runs until it is dropped. Each duty goes on while another takes long.
    pub async fn serve(self) {
        tokio::join!(
            self.keep_looking(),
            self.keep_giving_notice(),
            self.keep_applying(),
            self.keep_refreshing()
        );
    }

    async fn keep_looking(&self) {
        while let Some(interval) = self.config.interval {
            sleep(interval).await;
            report(self.advise().await);
        }
    }

    async fn keep_giving_notice(&self) {
        let mut resumes = Instant::now();
        loop {
            sleep(ROUND).await;
            let may_retry = Instant::now() >= resumes;
            let due = self
                .proposals()
                .into_iter()
                .filter(|it| it.state == State::Approved && (may_retry || it.outcome.is_none()));
            for proposal in due {
                let wait = if proposal.skips_waiting {
                    0
                } else {
                    millis(self.config.waiting_time)
                };
                let waiting = Proposal {
                    state: State::Waiting,
                    apply_after: Some(now().saturating_add(wait)),
                    outcome: None,
                    ..proposal.clone()
                };
                let delivery = match &self.config.webhook {
                    Some(url) => notify(url, &waiting).await,
                    None => Ok(()),
                };
                let next = match delivery {
                    Ok(()) => waiting,
                    Err(why) => {
                        resumes = Instant::now() + NOTICE_RETRY;
                        Proposal {
                            outcome: Some(format!("The notice was not delivered: {why}")),
                            ..proposal.clone()
                        }
                    }
                };
                if next != proposal {
                    report(self.advance(&proposal, next).await.map(drop));
                }
            }
        }
    }

    async fn keep_applying(&self) {
        loop {
            sleep(ROUND).await;
            let all = self.store.all::<Proposal>();
            let newest = all.last().map(|it| it.id);
            for proposal in all {
                report(self.step(&proposal, Some(proposal.id) == newest).await);
            }
        }
    }

    async fn step(&self, proposal: &Proposal, is_newest: bool) -> Result<()> {
        let actor = self.acting_as(proposal.approver.as_ref().unwrap_or(&self.config.user));
        let is_older = |age: Duration| now() - proposal.changed > millis(age);
        match (proposal.state, &proposal.change) {
            (State::Waiting, _) if proposal.apply_after.is_some_and(|it| it <= now()) => {
                let applying = self
                    .advance(
                        proposal,
                        Proposal {
                            state: State::Applying,
                            ..proposal.clone()
                        },
                    )
                    .await?;
                let mut applied = applying.clone();
                (applied.state, applied.outcome) = match actor.apply(&mut applied).await {
                    Ok(outcome) => (State::Applied, Some(outcome)),
                    Err(error) => (State::Failed, Some(error.message)),
                };
                self.advance(&applying, applied).await.map(drop)
            }
            // Nothing here is applying it, so its coordinator was lost.
            (State::Applying, change) => {
                let left = match (change, actor.undo(proposal).await) {
                    (Change::Rewrite { .. }, _) => {
                        "If the files were written anew, that was not checked".to_owned()
                    }
                    (_, Ok(())) => "It was taken back".to_owned(),
                    (_, Err(error)) => format!("To take it back gave: {}", error.message),
                };
                self.conclude(
                    proposal,
                    State::Failed,
                    format!("Its coordinator was lost while it was applied. {left}"),
                )
                .await
            }
            (State::Applied, Change::DropTable) if is_older(self.config.keep_dropped) => {
                // Once this is stored, no rollback can begin.
                let last = self
                    .advance(
                        proposal,
                        Proposal {
                            state: State::Final,
                            ..proposal.clone()
                        },
                    )
                    .await?;
                let outcome = match actor
                    .run(format!(
                        "DROP TABLE IF EXISTS {}",
                        proposal.retired_name().sql()
                    ))
                    .await
                {
                    Ok(_) => "It was dropped for good".to_owned(),
                    Err(error) => format!("{} is left: {}", proposal.retired_name(), error.message),
                };
                self.conclude(&last, State::Final, outcome).await
            }
            (State::Applied, Change::DropView(_)) if is_older(self.config.keep_dropped) => {
                self.conclude(proposal, State::Final, "It was dropped for good".to_owned())
                    .await
            }
            // The newest stays, so that its number is not used again.
            (State::Withdrawn, _) if !is_newest => {
                Ok(self.store.remove::<Proposal>(&key(proposal.id)).await?)
            }
            (State::Applied, Change::Rewrite { .. })
            | (State::Failed | State::Rejected | State::RolledBack | State::Final, _)
                if is_older(CLOSED_KEPT) && !is_newest =>
            {
                Ok(self.store.remove::<Proposal>(&key(proposal.id)).await?)
            }
            _ => Ok(()),
        }
    }

    async fn keep_refreshing(&self) {
        while let Some(interval) = self.config.refresh_interval {
            sleep(interval).await;
            for proposal in self.proposals() {
                if let (State::Applied, Change::View { .. }, Some(user)) =
                    (proposal.state, &proposal.change, &proposal.approver)
                    && self.host.is_stale(&proposal.target).await
                {
                    let sql = format!("REFRESH MATERIALIZED VIEW {}", proposal.target.sql());
                    report(self.acting_as(user).run(sql).await.map(drop));
                }
            }
        }
    }
}

fn report(outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(
            error = error.code.name(),
            "A step of the advisor has failed"
        );
    }
}

/// The reason for a failure leaves out the URL, which may hold a secret.
async fn notify(url: &Url, proposal: &Proposal) -> Result<(), String> {
    let client = reqwest::Client::builder()
        .timeout(NOTICE_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .build();
    let send = async {
        client?
            .post(url.clone())
            .json(&proposal.shown())
            .send()
            .await
    };
    let status = send
        .await
        .map_err(|error| error.without_url().to_string())?
        .status();
    status
        .is_success()
        .then_some(())
        .ok_or_else(|| format!("the webhook answered {status}"))
}
