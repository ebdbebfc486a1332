//! This module tracks the writes to one `Render` object. They belong to the object, and so outlast any one render.

use std::time::Instant;

use crate::refresh::ledger::ReviewContext;
use crate::refresh::ledger::pace::back_off;
use crate::refresh::timing::{FINGERPRINT_INTERVAL, WRITE_RETRY};

/// The pause after a failed write doubles at most this many times.
const DOUBLINGS: u32 = 4;

#[derive(Clone, Copy, Default)]
pub struct RecordWriter {
    stage: WriteStage,
    /// Counts the writes in a row that have failed.
    failures: u32,
    fingerprints_written_at: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
enum WriteStage {
    #[default]
    Idle,
    Running {
        replaces: Option<u64>,
    },
    BackingOff {
        until: Instant,
    },
}

impl RecordWriter {
    pub fn is_running(&self) -> bool {
        matches!(self.stage, WriteStage::Running { .. })
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    pub fn is_ready(&self, review: &mut ReviewContext<'_>) -> bool {
        match self.stage {
            WriteStage::Idle => true,
            WriteStage::Running { .. } => false,
            WriteStage::BackingOff { until } => review.has_reached(until),
        }
    }

    /// Returns whether a write that only updates fingerprints may start. A replica that adopts a record with older
    /// fingerprints refreshes, which is safe.
    pub fn take_fingerprint_turn(&mut self, review: &mut ReviewContext<'_>) -> bool {
        let is_due = review.common.leaving
            || self.fingerprints_written_at.is_none_or(|last| review.has_reached(last + FINGERPRINT_INTERVAL));
        if is_due {
            self.fingerprints_written_at = Some(review.now);
        }
        is_due
    }

    /// Notes that a write has started. `replaces` is the version that the write names.
    pub fn start(&mut self, replaces: Option<u64>) {
        self.stage = WriteStage::Running { replaces };
    }

    /// Returns the version that the running write names.
    pub fn replaces(&self) -> Option<u64> {
        match self.stage {
            WriteStage::Running { replaces } => replaces,
            _ => None,
        }
    }

    pub fn answered(&mut self) {
        self.stage = WriteStage::Idle;
        self.failures = 0;
    }

    pub fn failed(&mut self, now: Instant) {
        self.stage = WriteStage::BackingOff { until: now + back_off(WRITE_RETRY, self.failures.min(DOUBLINGS)) };
        self.failures = self.failures.saturating_add(1);
    }
}
