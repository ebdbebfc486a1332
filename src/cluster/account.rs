//! Reading and watching as one account.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;

use super::client::{self, Client, Purpose};
use super::exchange::Failure;
use super::identity::Identity;
use super::page::{Answer, Reading};
use super::resource::Resource;
use super::watch::{Mode, Observation, Watch};
use super::{Query, ReadError, selection};

/// A tenant's service account in one cluster. Its clones share one token, which goes with the last of them.
#[derive(Clone)]
pub struct Account(pub(super) Arc<Identity>);

impl Account {
    /// Reads what is there now.
    pub async fn read(&self, query: &Query, max_bytes: usize) -> Result<Reading, ReadError> {
        let client = self.client()?;
        let mut answer = Answer::new(max_bytes);
        match client.list(query, Purpose::Lookup, &mut answer).await {
            Ok(Some(_)) => Ok(answer.finish()),
            Ok(None) => Ok(Reading::nothing(query)),
            Err(Failure::TooLarge) => Err(selection::too_large(query, max_bytes)),
            Err(failure) => Err(client.explain(query, failure)),
        }
    }

    /// Makes sure of a token, which shows that the account exists.
    pub async fn log_in(&self) -> Result<(), ReadError> {
        let Some(token) = &self.0.token else { return Ok(()) };
        token.header(&self.0.server()?, None).await.map(drop)
    }

    /// Follows the query for as long as the stream is kept, and heals itself. What cannot be watched is polled.
    pub fn watch(&self, query: Query) -> impl Stream<Item = Observation> + Send + use<> {
        Watch::new(Arc::clone(&self.0), query, Mode::Watch).into_stream()
    }

    /// Follows the query by lists alone.
    pub fn poll(&self, query: Query, every: Duration) -> impl Stream<Item = Observation> + Send + use<> {
        Watch::new(Arc::clone(&self.0), query, Mode::Poll(every)).into_stream()
    }

    /// The resource of the query's kind, or `None` if its group version is served without it.
    pub async fn resource(&self, query: &Query) -> Result<Option<Resource>, ReadError> {
        let client = self.client()?;
        let outcome = client::within_deadline(client.resource(query, Purpose::Lookup)).await;
        outcome.map_err(|failure| client.explain(query, failure))
    }

    pub(super) fn client(&self) -> Result<Client, ReadError> {
        Client::for_lookups(Arc::clone(&self.0))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
