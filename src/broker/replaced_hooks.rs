//! Waiting for a hook that a sync has deleted in order to make it again.
//!
//! A render that finds it absent draws its values anew. The runner bridges the gap from its previous render, but a
//! replica that has just started, or has never rendered the Application, has none.

use std::time::Duration;

use crate::cluster::{Query, ReadError, Reading};
use crate::release::ApplicationStatus;
use crate::source::ObjectId;

const PAUSE: Duration = Duration::from_millis(250);
/// The wait has an end, because the sync may have deleted the hook for good, or may be waiting for this very render.
const MOST_PAUSES: usize = 40;

/// Reads again for a while if the query misses a hook that the Application had when its running sync began.
pub async fn read_past_gap<F: Future<Output = Result<Reading, ReadError>>>(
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
    id.readings("").iter().any(|id| status.inventory.has_hook(id))
}
