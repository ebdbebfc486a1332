//! Telling the broker of renders that it has not seen, as soon as it is there to be told.
//!
//! Without this it could not tell a source that reads nothing from one whose record is lost.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::sidecar::generate::BrokerConnection;
use crate::sidecar::protocol::{Sockets, Unseen, route};

/// A report that does not fit costs its Application one needless refresh.
const BACKLOG: usize = 10_000;
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Relay(mpsc::Sender<(Unseen, Instant)>);

impl Relay {
    pub fn start(sockets: Sockets) -> Self {
        let (sender, mut reports) = mpsc::channel::<(Unseen, Instant)>(BACKLOG);
        std::thread::spawn(move || {
            while let Some((mut unseen, ended)) = reports.blocking_recv() {
                loop {
                    unseen.age = ended.elapsed();
                    match BrokerConnection::open(&sockets).and_then(|mut broker| broker.post(route::UNSEEN, &unseen)) {
                        Ok(_) => break,
                        Err(_) => std::thread::sleep(RETRY),
                    }
                }
            }
        });
        Self(sender)
    }

    pub fn report(&self, unseen: Unseen) {
        if self.0.try_send((unseen, Instant::now())).is_err() {
            tracing::warn!("the broker has been away for too many renders to keep track of");
        }
    }
}
