//! Telling the broker of renders that it has not seen, as soon as it is there to be told.
//!
//! Without this it could not tell a source that reads nothing from one whose record is lost.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::generate::BrokerConnection;
use crate::sidecar::protocol::{Sockets, Unseen, route};

/// A report that does not fit costs its Application one needless refresh.
const BACKLOG: usize = 10_000;
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Relay(mpsc::Sender<(Unseen, Instant)>);

impl Relay {
    pub fn start(sockets: Sockets) -> Self {
        let (sender, mut reports) = mpsc::channel::<(Unseen, Instant)>(BACKLOG);
        tokio::spawn(async move {
            while let Some((unseen, ended)) = reports.recv().await {
                while !deliver(sockets.clone(), Unseen { age: ended.elapsed(), ..unseen.clone() }).await {
                    tokio::time::sleep(RETRY).await;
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

async fn deliver(sockets: Sockets, unseen: Unseen) -> bool {
    let post = move || BrokerConnection::open(&sockets)?.post(route::UNSEEN, &unseen);
    matches!(tokio::task::spawn_blocking(post).await, Ok(Ok(_)))
}
