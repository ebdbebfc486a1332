//! The trials of one account share answers, so that a list which many Applications read is fetched once.
//!
//! Renders for Argo CD never use shared answers: what is deployed is always read afresh.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::cluster::{ReadError, Reading};
use crate::refresh::WatchKey;

/// An answer is kept for one round of trials and no longer, because it may hold a Secret.
const LIFETIME: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct SharedAnswers(Mutex<Answers>);

#[derive(Default)]
struct Answers {
    by_key: HashMap<WatchKey, SharedAnswer>,
    bytes: usize,
}

struct SharedAnswer {
    asked_at: Instant,
    reading: Reading,
}

impl SharedAnswers {
    /// Returns an answer that was asked for after `changed_at`, or else the result of `read`. Errors are not shared.
    pub async fn get_or_read(
        self: &Arc<Self>,
        key: WatchKey,
        changed_at: Instant,
        max_bytes: usize,
        read: impl Future<Output = Result<Reading, ReadError>>,
    ) -> Result<Reading, ReadError> {
        if let Some(answer) = self.lock().by_key.get(&key)
            && answer.asked_at > changed_at
            && size(&answer.reading) <= max_bytes
        {
            return Ok(answer.reading.clone());
        }
        let asked_at = Instant::now();
        let reading = read.await?;
        self.keep(key, asked_at, &reading);
        Ok(reading)
    }

    fn keep(self: &Arc<Self>, key: WatchKey, asked_at: Instant, reading: &Reading) {
        let mut answers = self.lock();
        answers.remove(&key);
        if answers.bytes + size(reading) > MAX_BYTES {
            return;
        }
        answers.bytes += size(reading);
        answers.by_key.insert(key.clone(), SharedAnswer { asked_at, reading: reading.clone() });
        let this = Arc::clone(self);
        tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            let mut answers = this.lock();
            if answers.by_key.get(&key).is_some_and(|answer| answer.asked_at == asked_at) {
                answers.remove(&key);
            }
        });
    }

    fn lock(&self) -> MutexGuard<'_, Answers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Answers {
    fn remove(&mut self, key: &WatchKey) {
        if let Some(answer) = self.by_key.remove(key) {
            self.bytes -= size(&answer.reading);
        }
    }
}

fn size(reading: &Reading) -> usize {
    reading.json.as_ref().map_or(0, Vec::len)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Fingerprint, Query};

    #[tokio::test]
    async fn an_answer_serves_only_its_own_account_and_the_changes_before_it() {
        let answers = Arc::new(SharedAnswers::default());
        let ask = async |namespace: &str, changed_at, max_bytes, fresh: &str| {
            let query = Query::new("v1", "Pod", "", "");
            let key = WatchKey { cluster: None, namespace: namespace.into(), query };
            let read = async { Ok(Reading { json: Some(fresh.into()), fingerprint: Fingerprint::default() }) };
            let reading = answers.get_or_read(key, changed_at, max_bytes, read).await.unwrap();
            String::from_utf8(reading.json.unwrap()).unwrap()
        };
        let earlier = Instant::now() - Duration::from_millis(1);

        assert_eq!(ask("shop", earlier, 100, "first").await, "first");
        assert_eq!(ask("shop", earlier, 100, "second").await, "first");
        assert_eq!(ask("bank", earlier, 100, "other").await, "other");
        assert_eq!(ask("shop", Instant::now(), 100, "third").await, "third");
        assert_eq!(ask("shop", earlier, 1, "limited").await, "limited");
    }
}
