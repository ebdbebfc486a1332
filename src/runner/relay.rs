//! The relay tells the broker about the renders that it has not seen, as soon as the broker is reachable.
//!
//! Without these reports, the broker could not tell a source that reads nothing from one whose record is lost.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::job::BrokerConnection;
use crate::cluster::ReadError;
use crate::sidecar::protocol::{RelayedRender, Sockets, route};

/// A report that does not fit in the backlog is dropped, which costs its Application one needless refresh.
const BACKLOG: usize = 10_000;
const RETRY: Duration = Duration::from_millis(250);

pub struct Relay(mpsc::Sender<(Box<RelayedRender>, Instant)>);

impl Relay {
    pub fn start(sockets: Sockets) -> Self {
        let (sender, mut reports) = mpsc::channel::<(Box<RelayedRender>, Instant)>(BACKLOG);
        tokio::spawn(async move {
            while let Some((mut render, ended)) = reports.recv().await {
                while deliver(&sockets, &mut render, ended).await.is_err() {
                    tokio::time::sleep(RETRY).await;
                }
            }
        });
        Self(sender)
    }

    pub fn report(&self, render: RelayedRender) {
        if self.0.try_send((Box::new(render), Instant::now())).is_err() {
            tracing::warn!("the broker has been away for too many renders to keep track of");
        }
    }
}

async fn deliver(sockets: &Sockets, render: &mut RelayedRender, ended: Instant) -> Result<(), ReadError> {
    let mut broker = BrokerConnection::open(sockets).await?;
    render.age = ended.elapsed();
    // A refusal is not retried, because the broker would refuse the report again.
    broker.post(route::RELAYED, render).await.map(drop)
}
