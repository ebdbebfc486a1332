//! What follows a refresh. Argo CD syncs a revision only once, so new manifests alone deploy nothing.

use std::time::{Duration, Instant};

use crate::argocd::{ApplicationName, OnChange};
use crate::refresh::ledger::{Action, Notice, Review};
use crate::refresh::record::{Outcome, Reason, Record, RenderId};
use crate::refresh::subject::Subject;

/// After a sync, Argo CD needs a moment to compare again.
const COMPARISON_TIME: Duration = Duration::from_secs(1);
/// How often to try while a sync window is closed.
const POSTPONEMENT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Deploying {
    is_syncing: bool,
    sync_ended_at: Option<Instant>,
    attempt: Attempt,
}

/// The starting of a sync, for the given renders.
#[derive(Default)]
enum Attempt {
    #[default]
    None,
    Running(Vec<RenderId>),
    Done(Vec<RenderId>),
    Postponed(Instant),
}

impl Deploying {
    pub fn set_syncing(&mut self, is_syncing: bool, now: Instant) {
        if std::mem::replace(&mut self.is_syncing, is_syncing) && !is_syncing {
            self.sync_ended_at = Some(now);
        }
    }

    /// The last time at which the Application was syncing.
    pub fn synced_at(&self, now: Instant) -> Option<Instant> {
        if self.is_syncing { Some(now) } else { self.sync_ended_at }
    }

    pub fn sync_ended(&mut self, postponed: bool, now: Instant) {
        self.attempt = match std::mem::take(&mut self.attempt) {
            Attempt::Running(renders) if !postponed => Attempt::Done(renders),
            _ => Attempt::Postponed(now + POSTPONEMENT),
        };
    }

    /// Starts the sync of refreshed records, or says why none will come.
    pub fn review(
        &mut self,
        name: &ApplicationName,
        subject: &Subject,
        mut records: Vec<&mut Record>,
        review: &mut Review<'_>,
    ) {
        if let Attempt::Done(renders) = &self.attempt {
            let done = records.iter_mut().filter(|record| renders.contains(&record.render.id));
            done.for_each(|record| record.status.undeployed = None);
            self.attempt = Attempt::None;
        }
        // One refresh renders all of an Application's sources, and one sync deploys them.
        if records.iter().any(|record| record.status.unconfirmed) {
            return;
        }
        records.retain(|Record { render, status }| {
            status.stale.is_none() && render.outcome == Outcome::Rendered && status.undeployed.is_some()
        });
        if records.is_empty() || !self.is_ready(review) {
            return;
        }

        // A change in a hook, or one that self-healing has applied without the hooks, leaves the Application in sync.
        let has_changed = records.iter().any(|record| record.status.undeployed == Some(Reason::Changed));
        if subject.is_automated && subject.on_change == OnChange::Sync && (has_changed || subject.is_out_of_sync) {
            self.attempt = Attempt::Running(records.iter().map(|record| record.render.id).collect());
            return review.act(Action::Sync(name.clone()));
        }
        if subject.is_automated && subject.is_out_of_sync && !subject.heals_itself {
            review.act(Action::Notify(name.clone(), Notice::NeedsSelfHeal));
        }
        records.into_iter().for_each(|record| record.status.undeployed = None);
    }

    fn is_ready(&self, review: &mut Review<'_>) -> bool {
        let may_attempt = match self.attempt {
            Attempt::Running(_) => false,
            Attempt::Postponed(until) => review.has_reached(until),
            Attempt::None | Attempt::Done(_) => true,
        };
        let is_compared = self.sync_ended_at.is_none_or(|ended_at| review.has_reached(ended_at + COMPARISON_TIME));
        may_attempt && is_compared && !self.is_syncing && !review.common.paused
    }
}
