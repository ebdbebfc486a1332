//! The broker has two HTTP services: one on its socket for renders, and one on a port for operators.

use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use axum::extract::connect_info::{Connected, IntoMakeServiceWithConnectInfo};
use axum::extract::{ConnectInfo, FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::IncomingStream;
use axum::{Json, Router};
use tokio::net::UnixListener;

use super::Broker;
use super::metrics::Metrics;
use super::open_render::{self, OpenRender};
use crate::cluster::ReadError;
use crate::refresh::Refresher;
use crate::sidecar::protocol::{Admitted, FinishRequest, LookupRequest, OpenRequest, RelayedRender, route};
use crate::source::Download;

pub fn for_renders(broker: Arc<Broker>) -> IntoMakeServiceWithConnectInfo<Router, RenderSlot> {
    Router::new()
        .route(route::OPEN, post(open))
        .route(route::LOOKUP, post(lookup))
        .route(route::DOWNLOAD, post(download))
        .route(route::FINISH, post(finish))
        .route(route::RELAYED, post(relayed))
        .with_state(broker)
        .into_make_service_with_connect_info()
}

/// `/healthz` says only that the process answers. A restart would mend nothing that is wrong with the cluster.
pub fn for_operators(metrics: Arc<Metrics>, refresher: Arc<OnceLock<Refresher>>) -> Router {
    let scrape = async move || {
        let text = metrics.encode(refresher.get().map(Refresher::summary).unwrap_or_default());
        ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
    };
    Router::new().route("/healthz", get(async || "ok\n")).route("/metrics", get(scrape))
}

/// Holds the connection's render, which is opened once and so has one identity. It is dropped with the connection.
#[derive(Clone, Default)]
pub struct RenderSlot(Arc<OnceLock<Arc<OpenRender>>>);

impl Connected<IncomingStream<'_, UnixListener>> for RenderSlot {
    fn connect_info(_: IncomingStream<'_, UnixListener>) -> Self {
        Self::default()
    }
}

struct CurrentRender(Arc<OpenRender>);

impl<S: Sync> FromRequestParts<S> for CurrentRender {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        let connection = parts.extensions.get::<ConnectInfo<RenderSlot>>();
        connection
            .and_then(|ConnectInfo(RenderSlot(render))| render.get().cloned())
            .map(Self)
            .ok_or(StatusCode::CONFLICT)
    }
}

impl IntoResponse for ReadError {
    fn into_response(self) -> Response {
        (StatusCode::UNPROCESSABLE_ENTITY, Json(self)).into_response()
    }
}

async fn open(
    State(broker): State<Arc<Broker>>,
    ConnectInfo(RenderSlot(slot)): ConnectInfo<RenderSlot>,
    Json(open): Json<OpenRequest>,
) -> Result<Json<Admitted>, StatusCode> {
    let (render, admitted) = OpenRender::open(broker, open).await;
    slot.set(Arc::new(render)).map_err(|_| StatusCode::CONFLICT)?;
    Ok(Json(admitted))
}

async fn lookup(CurrentRender(render): CurrentRender, Json(lookup): Json<LookupRequest>) -> Result<Vec<u8>, ReadError> {
    render.lookup(lookup).await.map(Option::unwrap_or_default)
}

async fn download(CurrentRender(render): CurrentRender, Json(wanted): Json<Download>) -> Result<Bytes, ReadError> {
    render.download(&wanted).await
}

async fn finish(CurrentRender(render): CurrentRender, Json(finish): Json<FinishRequest>) {
    if let Some(recorded) = render.finish(finish) {
        recorded.await;
    }
}

async fn relayed(State(broker): State<Arc<Broker>>, Json(render): Json<RelayedRender>) {
    open_render::record_relayed(&broker, render);
}
