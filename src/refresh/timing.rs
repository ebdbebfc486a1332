//! This module has every delay, interval and deadline of refreshing. `docs/refreshing.md` lists those that users can
//! notice.

use std::time::Duration;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// No delay that doubles grows past this.
pub const LONGEST_BACK_OFF: Duration = seconds(300);

// These times pace trials.

/// Two trials of a source are at least this far apart. The interval doubles while they find nothing.
pub const TRIAL_INTERVAL: Duration = seconds(1);
/// A change waits at most this long because the earlier changes of the same read made no difference.
pub const LONGEST_FRUITLESS_INTERVAL: Duration = seconds(10);
/// A change waits at most this long because its source is slow to render.
pub const LONGEST_TRIAL_INTERVAL: Duration = seconds(15);
/// Sources that take longer than this to render are tried apart from the others.
pub const SLOW_RENDER: Duration = seconds(1);
/// A blocked render is first tried again after this time, which then doubles.
pub const FIRST_RETRY: Duration = seconds(2);

// These times pace the requests to Argo CD for a refresh.

/// After a burst, one Application is refreshed at most once in this time.
pub const REFRESH_INTERVAL: Duration = seconds(1);
/// A request that no render has answered is first repeated after this time, which then doubles.
pub const FIRST_REPEAT: Duration = seconds(2);
/// Argo CD loses a request that is made during another refresh, so that refresh is given this long to end.
pub const RUNNING_REFRESH_WAIT: Duration = seconds(10);
/// After a refresh has ended, its record has this long to arrive from another replica.
pub const RECORD_DELAY: Duration = seconds(1);
/// After an Application's sources have changed, a missing record has this long to arrive from another replica.
pub const GAP_DELAY: Duration = seconds(2);
/// The refresh of a flapping Application first waits this long, and then twice as long each time.
pub const FIRST_FLAPPING_DELAY: Duration = seconds(10);
/// A render that left a certificate due for renewal is repeated no sooner than this.
pub const RENEWAL_RETRY: Duration = seconds(300);
/// A distant renewal is checked against the wall clock this often, because that clock can be set.
pub const CLOCK_CHECK_INTERVAL: Duration = seconds(600);

// These times concern Argo CD's cache and its syncs.

/// Argo CD has cached a render this long after the render has ended.
pub const CACHING_TIME: Duration = Duration::from_millis(250);
/// A render counts as cached after this time even if its refresh has not been seen to end.
pub const LONGEST_CACHING_TIME: Duration = seconds(10);
/// Argo CD keeps a cache entry for this long by default.
pub const CACHE_LIFETIME: Duration = seconds(24 * 3600);
/// Argo CD needs this long after a sync to compare the Application again.
pub const COMPARISON_TIME: Duration = seconds(1);
/// A change that is seen this soon after a sync may be that sync's doing.
pub const SYNC_EFFECT_WINDOW: Duration = Duration::from_millis(1500);
/// A sync that could not start, as while a sync window is closed, is tried again this often.
pub const SYNC_RETRY: Duration = seconds(10);
/// Trials and refreshes wait this long for a sync that writes what they read. The sync may be stuck for want of them.
pub const LONGEST_SYNC_WAIT: Duration = seconds(60);

// These times say how long a record outlasts its use. Dropping one early is safe, because an entry without a record is
// refreshed.

/// A record whose entry the Application has left is kept this long.
pub const KEEP_LEFT: Duration = seconds(5);
/// The record of a preview is kept this long.
pub const KEEP_UNCLAIMED: Duration = seconds(60);
/// The record of a validation whose Application has not been created is kept this long.
pub const KEEP_WITHOUT_APPLICATION: Duration = seconds(20);
/// A record is kept up to this long while the records in use have yet to take note of its entry.
pub const KEEP_UNREMEMBERED: Duration = seconds(600);

// These times govern how records are stored and shared between replicas.

/// A record in which only fingerprints have changed is stored at most this often.
pub const FINGERPRINT_INTERVAL: Duration = seconds(30);
/// A failed write is first repeated after this time, which then doubles.
pub const WRITE_RETRY: Duration = seconds(2);
/// A render's output, or a replica that is stopping, waits at most this long for records to be stored.
pub const STORING_TIME: Duration = seconds(3);
/// A replica that is stopping checks this often whether its records are stored.
pub const STORING_CHECK_INTERVAL: Duration = Duration::from_millis(20);
pub const LEASE_RENEWAL_INTERVAL: Duration = seconds(5);
/// After this time any replica adopts an orphan, because the assigned one may have died with its Lease still valid.
pub const ADOPTION_DELAY: Duration = seconds(2);

// These times concern the API server and the runner.

/// Each request that the broker makes with its own credentials has this deadline.
pub const REQUEST_TIME: Duration = seconds(10);
/// A kind whose watch has failed is first listed again after this time, which then doubles.
pub const FIRST_RELIST: Duration = Duration::from_millis(250);
pub const SLOWEST_RELIST: Duration = seconds(5);
/// A watch that has lasted this long shows that the earlier trouble is over.
pub const STEADY_WATCH: Duration = seconds(10);
/// Reads past a project's limit of watches are listed this often.
pub const POLL_INTERVAL: Duration = seconds(30);
/// The kubeconfigs of other clusters are read this often, and a watch looks for its cluster among them as often.
pub const FLEET_INTERVAL: Duration = seconds(5);
/// The runner is told this often of all that it should keep, in case it has missed a message to forget a source.
pub const RETAIN_INTERVAL: Duration = seconds(60);
