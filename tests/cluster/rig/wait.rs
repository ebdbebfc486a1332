//! This module waits for what happens in other processes.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// This is long enough for a busy machine. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(120);

/// Asks until the answer is `true`, `Some` or `Ok`. A failure shows the last `Err`.
#[track_caller]
pub fn eventually<A: Answer>(what: &str, ask: impl FnMut() -> A) -> A::Value {
    eventually_within(PATIENCE, what, ask)
}

/// Asks until the answer equals `expected`.
#[track_caller]
pub fn eventually_equal<T: PartialEq<E> + Debug, E: Debug>(expected: E, mut ask: impl FnMut() -> T) {
    eventually(&format!("the value is {expected:?}"), || match ask() {
        actual if actual == expected => Ok(()),
        actual => Err(actual),
    });
}

#[track_caller]
pub fn eventually_within<A: Answer>(limit: Duration, what: &str, mut ask: impl FnMut() -> A) -> A::Value {
    let start = Instant::now();
    loop {
        match ask().into_result() {
            Ok(value) => return value,
            Err(last) => assert!(start.elapsed() < limit, "waited {limit:?} until {what}; last seen: {last}"),
        }
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(500)));
    }
}

/// Asserts that something stays true.
#[track_caller]
pub fn holds_for(duration: Duration, what: &str, mut ask: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < duration {
        assert!(ask(), "after {:?} it is no longer true that {what}", start.elapsed());
        sleep(Duration::from_millis(200));
    }
}

pub trait Answer {
    type Value;
    fn into_result(self) -> Result<Self::Value, String>;
}

impl Answer for bool {
    type Value = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Answer for Option<T> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: Debug> Answer for Result<T, E> {
    type Value = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| format!("{error:?}"))
    }
}

/// Runs a future on the runtime that all tests share. Tasks that it spawns go on in the background.
pub fn block_on<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
    });
    RUNTIME.block_on(future)
}
