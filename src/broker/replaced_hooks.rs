//! This module makes a lookup wait for a hook that a sync has deleted in order to create it again.
//!
//! A render that finds the hook absent generates new values for it. The runner fills in the hook from its previous
//! render, but a replica that has just started, or has never rendered the Application, has no previous render.

use std::time::Duration;

use crate::cluster::{Query, ReadError, Reading};
use crate::release::ApplicationStatus;
use crate::source::ObjectId;

const PAUSE: Duration = Duration::from_millis(250);
/// The wait is limited, because the sync may have deleted the hook for good, or may be waiting for this very render.
const MOST_PAUSES: usize = 40;

/// Reads again for a while if the query misses a hook that the Application had when its running sync began.
pub async fn read_awaiting_hook<F: Future<Output = Result<Reading, ReadError>>>(
    status: &ApplicationStatus,
    query: &Query,
    read: impl Fn() -> F,
) -> Result<Reading, ReadError> {
    let mut reading = read().await?;
    if status.is_syncing && names_hook(status, query) {
        for _ in 0..MOST_PAUSES {
            if reading.json.is_some() {
                break;
            }
            tokio::time::sleep(PAUSE).await;
            reading = read().await?;
        }
    }
    Ok(reading)
}

fn names_hook(status: &ApplicationStatus, query: &Query) -> bool {
    let Query { kind, namespace, name, .. } = query.clone();
    let id = ObjectId { group: query.group_and_version().0.to_owned(), kind, namespace, name };
    id.candidates("").iter().any(|id| status.inventory.has_hook(id))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn only_a_hook_of_a_running_sync_is_waited_for() {
        let hook =
            ObjectId { kind: "Secret".into(), namespace: "shop".into(), name: "hook".into(), ..ObjectId::default() };
        for (is_syncing, name, is_found) in [(true, "hook", true), (true, "other", false), (false, "hook", false)] {
            let mut status = ApplicationStatus { is_syncing, ..ApplicationStatus::default() };
            status.inventory.add_hook(&hook);
            let query = Query::new("v1", "Secret", "shop", name);
            let is_back = Cell::new(false);
            let read = || async {
                Ok(Reading { json: is_back.replace(true).then(Vec::new), fingerprint: Default::default() })
            };
            assert_eq!(read_awaiting_hook(&status, &query, read).await.unwrap().json.is_some(), is_found, "{name}");
        }
    }
}
