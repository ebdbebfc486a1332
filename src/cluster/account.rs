//! This module reads and watches objects as one account.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;

use super::client::{self, AccountClient, ListPurpose};
use super::exchange::RequestFailure;
use super::identity::Identity;
use super::page::{AnswerBuilder, Reading};
use super::resource::Resource;
use super::watch::{Mode, Observation, QueryWatch};
use super::{Query, ReadError, selection};

/// Acts as a tenant's service account in one cluster. Clones share one token, which is dropped with the last clone.
#[derive(Clone)]
pub struct Account(pub(super) Arc<Identity>);

impl Account {
    /// Returns the objects that match the query now.
    pub async fn read(&self, query: &Query, max_bytes: usize) -> Result<Reading, ReadError> {
        let client = self.client()?;
        let mut answer = AnswerBuilder::new(max_bytes);
        match client.list(query, ListPurpose::Lookup, &mut answer).await {
            Ok(Some(_)) => Ok(answer.finish()),
            Ok(None) => Ok(Reading::nothing(query)),
            Err(RequestFailure::TooLarge) => Err(selection::too_large(query, max_bytes)),
            Err(failure) => Err(client.explain(query, failure)),
        }
    }

    /// Obtains a token, which proves that the account exists.
    pub async fn log_in(&self) -> Result<(), ReadError> {
        let Some(token) = &self.0.token else { return Ok(()) };
        token.header(&self.0.server()?, None).await.map(drop)
    }

    /// Watches the query until the stream is dropped, and recovers from errors. What cannot be watched is polled.
    pub fn watch(&self, query: Query) -> impl Stream<Item = Observation> + Send + use<> {
        QueryWatch::new(Arc::clone(&self.0), query, Mode::Watch).into_stream()
    }

    /// Follows the query by listing it at an interval, with no watch.
    pub fn poll(&self, query: Query, every: Duration) -> impl Stream<Item = Observation> + Send + use<> {
        QueryWatch::new(Arc::clone(&self.0), query, Mode::Poll(every)).into_stream()
    }

    /// Returns the resource of the query's kind, or `None` if its group version is served without that kind.
    pub async fn resource(&self, query: &Query) -> Result<Option<Resource>, ReadError> {
        let client = self.client()?;
        let outcome = client::within_deadline(client.resource(query, ListPurpose::Lookup)).await;
        outcome.map_err(|failure| client.explain(query, failure))
    }

    pub(super) fn client(&self) -> Result<AccountClient, ReadError> {
        AccountClient::for_lookups(Arc::clone(&self.0))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
