//! This tower layer logs each lookup and counts it in the metrics.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures::FutureExt;
use futures::future::BoxFuture;
use tower::{Layer, Service};

use super::metrics::Metrics;
use crate::cluster::{ACCOUNT_NAME, ReadError, Reading};
use crate::sidecar::protocol::{LookupRequest, OpenRequest};

#[derive(Clone)]
pub struct Audit {
    render: Arc<OpenRequest>,
    metrics: Arc<Metrics>,
}

#[derive(Clone)]
pub struct Audited<S> {
    audit: Audit,
    inner: S,
}

impl Audit {
    pub fn new(render: Arc<OpenRequest>, metrics: Arc<Metrics>) -> Self {
        Self { render, metrics }
    }

    fn write(&self, query: &str, result: &Result<Reading, ReadError>, started: Instant) {
        let outcome = match result {
            Ok(Reading { json: Some(_), .. }) => "found",
            Ok(Reading { json: None, .. }) => "empty",
            Err(error) => error.cause.as_str(),
        };
        let entry = &self.render.entry;
        tracing::info!(
            application = %entry.application,
            project = entry.project,
            cluster = entry.cluster,
            account = %format_args!("{}/{ACCOUNT_NAME}", entry.namespace),
            query,
            outcome,
            trial = self.render.is_trial,
            "lookup"
        );
        self.metrics.looked_up(outcome, started.elapsed());
    }
}

impl<S> Layer<S> for Audit {
    type Service = Audited<S>;

    fn layer(&self, inner: S) -> Audited<S> {
        Audited { audit: self.clone(), inner }
    }
}

impl<S: Service<LookupRequest, Response = Reading, Error = ReadError, Future: Send + 'static>> Service<LookupRequest>
    for Audited<S>
{
    type Response = Reading;
    type Error = ReadError;
    type Future = BoxFuture<'static, Result<Reading, ReadError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), ReadError>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, lookup: LookupRequest) -> Self::Future {
        let LookupRequest { query, is_secret, .. } = &lookup;
        let query =
            if *is_secret { "(made from a Secret)".to_owned() } else { format!("{} {query}", query.api_version) };
        let audit = self.audit.clone();
        let started = Instant::now();
        self.inner.call(lookup).inspect(move |result| audit.write(&query, result, started)).boxed()
    }
}
