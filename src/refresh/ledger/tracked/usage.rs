//! This module tracks whether an Application uses the cache entry that a record describes.

use std::time::Instant;

#[derive(Clone, Copy, PartialEq)]
pub enum EntryUsage {
    /// The entry is in use, but this replica did not see how the Application came to its revision.
    Assumed,
    /// This replica has seen the entry in use, without a break, since it came to the revision that the record claims.
    Followed,
    Unused {
        since: Instant,
    },
    /// The entry is known not to be in use, whatever the record matches, so the record can be deleted at once.
    Obsolete,
}

impl EntryUsage {
    pub fn is_in_use(self) -> bool {
        matches!(self, Self::Assumed | Self::Followed)
    }

    /// Notes that the record matches a source of the Application at the revision that it has claimed before, if any.
    pub fn matched(&mut self) {
        if *self != Self::Obsolete {
            *self = Self::Followed;
        }
    }

    /// Notes that the record matches a source at another revision than it has claimed.
    pub fn matched_elsewhere(&mut self) {
        if let Self::Unused { .. } = self {
            *self = Self::Assumed;
        }
    }

    pub fn unmatched(&mut self, now: Instant) {
        if self.is_in_use() {
            *self = Self::Unused { since: now };
        }
    }
}
