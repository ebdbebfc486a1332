//! This module lets renders that want the same thing at the same time share one download.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OnceCell;

use super::cache::Key;

/// This tracks the downloads that are under way. A result is dropped once every caller that waited for it has it.
pub struct InFlight<T>(Mutex<HashMap<Key, Weak<OnceCell<T>>>>);

impl<T> Default for InFlight<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> InFlight<T> {
    /// Waits for the download with this key, or else runs `download`. If the caller that runs it is cancelled, one of
    /// those that wait runs its own instead.
    pub async fn share(&self, key: Key, download: impl Future<Output = T>) -> T {
        self.join(key).get_or_init(|| download).await.clone()
    }

    fn join(&self, key: Key) -> Arc<OnceCell<T>> {
        let mut downloads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        downloads.retain(|_, download| download.upgrade().is_some_and(|result| !result.initialized()));
        downloads.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let result = Arc::default();
            downloads.insert(key, Arc::downgrade(&result));
            result
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_result_is_shared_only_while_it_is_awaited() {
        let downloads = InFlight::default();
        let key = Key::of(&["a"]);
        let slow = tokio::task::yield_now().map(|()| "first");
        let both = tokio::join!(downloads.share(key, slow), downloads.share(key, ready("second")));
        assert_eq!(both, ("first", "first"));
        assert_eq!(downloads.share(key, ready("later")).await, "later");
    }

    #[tokio::test]
    async fn a_cancelled_download_is_taken_over() {
        let downloads = InFlight::default();
        let key = Key::of(&["a"]);
        let mut first = Box::pin(downloads.share(key, pending()));
        let mut second = Box::pin(downloads.share(key, ready("second")));
        assert_eq!(((&mut first).now_or_never(), (&mut second).now_or_never()), (None, None));
        drop(first);
        assert_eq!(second.await, "second");
    }
}
