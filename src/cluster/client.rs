//! This module sends requests as one account, over one connection.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Request, StatusCode, header};
use kube::client::Body;

use super::connection::Connection;
use super::exchange::{self, JSON, RequestFailure, ResponseBody, SMALL_ANSWER};
use super::grant::Grant;
use super::identity::Identity;
use super::page::{ListPage, PageSink};
use super::resource::Resource;
use super::selection::{self, ObjectSelection};
use super::server::Server;
use super::{Cause, Query, ReadError};

/// The deadline is well inside a render's time limit, so that the error names the lookup.
const DEADLINE: Duration = Duration::from_secs(30);
const PAGE_SIZE: &str = "500";
/// A list starts over at most this many times because its continue token has expired.
const RESTARTS: u32 = 3;

pub struct AccountClient {
    pub identity: Arc<Identity>,
    pub server: Arc<Server>,
    pub connection: Arc<Connection>,
}

/// Says whether a list is for a lookup or for a watch, since the two ask different things of the server.
#[derive(Clone, Copy)]
pub enum ListPurpose {
    Lookup,
    Watch,
}

impl ListPurpose {
    /// Returns how long "no such kind" is cached. A render sees a new CRD at once, but waiting watches share an answer.
    fn absence_lifetime(self) -> Duration {
        match self {
            Self::Lookup => Duration::ZERO,
            Self::Watch => Duration::from_secs(3),
        }
    }

    fn media_type(self, resource: &Resource) -> &'static str {
        match self {
            // Objects that cannot be watched may lack versions, and are then compared by content.
            Self::Watch if resource.watchable => {
                "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
            }
            _ => JSON,
        }
    }
}

/// Says what was listed, and from which version a watch can continue.
pub struct Listed {
    pub selection: ObjectSelection,
    pub resource_version: String,
}

impl AccountClient {
    /// Returns a client on the connection that is reserved for lookups.
    pub fn for_lookups(identity: Arc<Identity>) -> Result<Self, ReadError> {
        let server = identity.server()?;
        Ok(Self { identity, connection: Arc::clone(&server.lookups), server })
    }

    /// Lists what the query selects into `gather`. `None` means that there is nothing to list.
    pub async fn list(
        &self,
        query: &Query,
        purpose: ListPurpose,
        sink: &mut impl PageSink,
    ) -> Result<Option<Listed>, RequestFailure> {
        within_deadline(async {
            match self.list_as_discovered(query, purpose, sink).await {
                Err(failure) if self.is_in_missing_namespace(query, purpose, &failure).await? => return Ok(None),
                // The kind's CRD may have gone, or come back under another name.
                Err(failure) if failure.is(StatusCode::NOT_FOUND) => self.server.discovery.forget(query),
                outcome => return outcome,
            }
            match self.list_as_discovered(query, purpose, sink).await {
                Err(failure) if failure.is_missing_object() => Ok(None),
                outcome => outcome,
            }
        })
        .await
    }

    /// Returns whether a list failed only for lack of the destination namespace, and can match nothing outside it.
    async fn is_in_missing_namespace(
        &self,
        query: &Query,
        purpose: ListPurpose,
        failure: &RequestFailure,
    ) -> Result<bool, RequestFailure> {
        let Some(token) = &self.identity.token else { return Ok(false) };
        let has_no_account = matches!(failure, RequestFailure::Final(error) if error.cause == Cause::NoAccount);
        if !has_no_account || !token.is_namespace_missing() {
            return Ok(false);
        }
        if query.api_version == "v1" && query.kind == "Namespace" {
            return Ok(query.name == token.namespace);
        }
        if query.namespace != token.namespace {
            return Ok(false);
        }
        // A cluster-scoped kind ignores the namespace. Discovery is open to all who log in, and holds no objects.
        let resource = Self::for_lookups(Identity::own(&self.identity.endpoint))?.resource(query, purpose).await?;
        Ok(ObjectSelection::new(query, resource)?.is_none_or(|selection| selection.resource.namespaced))
    }

    pub async fn resource(&self, query: &Query, purpose: ListPurpose) -> Result<Option<Resource>, RequestFailure> {
        let fetch = |path: String| async move { self.fetch(&path, JSON, SMALL_ANSWER).await };
        self.server.discovery.resource(query, purpose.absence_lifetime(), fetch).await
    }

    async fn list_as_discovered(
        &self,
        query: &Query,
        purpose: ListPurpose,
        sink: &mut impl PageSink,
    ) -> Result<Option<Listed>, RequestFailure> {
        let Some(selection) = ObjectSelection::new(query, self.resource(query, purpose).await?)? else {
            return Ok(None);
        };
        let mut restarts = 0;
        loop {
            return match self.list_pages(&selection, purpose, sink).await {
                Ok(resource_version) => Ok(Some(Listed { selection, resource_version })),
                Err(failure) if failure.is(StatusCode::GONE) && restarts < RESTARTS => {
                    restarts += 1;
                    continue;
                }
                Err(failure) if failure.is(StatusCode::FORBIDDEN) => {
                    Err(self.forbidden(query, &selection, &failure).into())
                }
                Err(failure) if failure.is(StatusCode::BAD_REQUEST) => {
                    Err(selection::bad_query(query, &failure.to_string()).into())
                }
                Err(failure) => Err(failure),
            };
        }
    }

    async fn list_pages(
        &self,
        selection: &ObjectSelection,
        purpose: ListPurpose,
        sink: &mut impl PageSink,
    ) -> Result<String, RequestFailure> {
        sink.start();
        let mut next_page = String::new();
        loop {
            let url = selection.url(&[("limit", PAGE_SIZE), ("continue", &next_page)]);
            let json = self.fetch(&url, purpose.media_type(&selection.resource), sink.room()).await?;
            let page = ListPage::parse(&json)?;
            sink.add(selection, &page)?;
            let position = page.position()?;
            if position.next_page.is_empty() {
                return Ok(position.resource_version);
            }
            next_page = position.next_page;
        }
    }

    /// Sends a GET, with retries, and returns the whole body.
    pub async fn fetch(&self, path: &str, media_type: &str, max_bytes: usize) -> Result<Vec<u8>, RequestFailure> {
        exchange::with_retries(|| async { exchange::collect(self.open(path, media_type).await?, max_bytes).await })
            .await
    }

    /// Sends a GET and returns the body as a stream. Credentials that the server rejects are renewed once.
    pub async fn open(&self, path: &str, media_type: &str) -> Result<ResponseBody, RequestFailure> {
        let token = self.token(None).await?;
        match self.send(path, media_type, token.as_ref()).await {
            Err(failure) if failure.is(StatusCode::UNAUTHORIZED) => {
                self.send(path, media_type, self.token(token.as_ref()).await?.as_ref()).await
            }
            outcome => outcome,
        }
    }

    /// Returns the account's token, or `None` if the request uses our own credentials.
    async fn token(&self, rejected: Option<&HeaderValue>) -> Result<Option<HeaderValue>, ReadError> {
        match &self.identity.token {
            Some(token) => token.header(&self.server, rejected).await.map(Some),
            None => Ok(None),
        }
    }

    async fn send(
        &self,
        path: &str,
        media_type: &str,
        token: Option<&HeaderValue>,
    ) -> Result<ResponseBody, RequestFailure> {
        let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
        let request = Request::builder().header(header::ACCEPT, media_type).header(header::USER_AGENT, agent);
        let finish = |request: http::request::Builder| request.body(Body::empty()).map_err(|_| RequestFailure::Garbled);
        let Some(token) = token else {
            let response = self.server.own.send(finish(request.uri(path))?).await;
            return exchange::accept(response.map_err(RequestFailure::Transport)?).await;
        };
        let request = request.uri(format!("{}{path}", self.server.url)).header(header::AUTHORIZATION, token);
        let response = self.connection.send(finish(request)?).await;
        exchange::accept(response.map_err(|error| RequestFailure::Transport(exchange::describe(&*error)))?).await
    }

    fn forbidden(&self, query: &Query, selection: &ObjectSelection, failure: &RequestFailure) -> ReadError {
        let is_everywhere = selection.resource.namespaced && selection.namespace.is_empty();
        let objects = format!("{query}{}", if is_everywhere { " in all namespaces" } else { "" });
        let message = match &self.identity.token {
            Some(token) => format!(
                "forbidden: the service account {} may not list {objects}. An administrator can allow it with:\n\n{}",
                self.identity,
                Grant::new(selection).manifests(&token.namespace).trim_end()
            ),
            None => format!(
                "forbidden: your credentials may not list {objects} ({failure}). \
                 A lookup needs the verb list, even for one name."
            ),
        };
        ReadError::new(Cause::Forbidden, message)
    }

    pub fn explain(&self, query: &Query, failure: RequestFailure) -> ReadError {
        self.server.unreachable(&format!("look up {query}"), failure)
    }
}

pub async fn within_deadline<T>(work: impl Future<Output = Result<T, RequestFailure>>) -> Result<T, RequestFailure> {
    let late = |_| RequestFailure::Transport(format!("timed out after {} s", DEADLINE.as_secs()));
    tokio::time::timeout(DEADLINE, work).await.map_err(late)?
}
