//! This module serves Argo CD's plugin protocol: the four gRPC calls that the repo server makes on a Unix socket.

mod authority;
mod config;
mod messages;

use std::convert::Infallible;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use config::Config;
pub use config::PLUGIN_YAML;
use futures::{TryStreamExt, stream};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use messages::{AppStreamRequest, File, Header, ManifestResponse, ParametersAnnouncementResponse, Part};
use prost::Message;
use sha2::{Digest, Sha256};
use tokio::net::UnixStream;
use tonic::server::Grpc;
use tonic::{Response, Status, Streaming};
use tonic_prost::ProstCodec;

use super::Runner;
use super::child::ManifestFormat;
use super::job::{self, Job};
use super::upload::{self, Packing};
use crate::argocd::RenderRequest;
use crate::source::Error;

const SERVICE: &str = "/plugin.ConfigManagementPluginService/";
/// This is Argo CD's own default limit for a gRPC message.
const MAX_MESSAGE_BYTES: usize = 100 << 20;
const PIPE_BYTES: usize = 256 << 10;

pub struct PluginServer {
    runner: Arc<Runner>,
    config: Config,
}

type HttpResponse = http::Response<tonic::body::Body>;

impl PluginServer {
    pub fn new(runner: Arc<Runner>, config_dir: Option<&Path>) -> io::Result<Self> {
        Ok(Self { runner, config: Config::read(config_dir)? })
    }

    pub fn socket_name(&self) -> String {
        format!("{}.sock", self.config.full_name())
    }

    /// Serves one connection. The repo server opens one for each render, before it packs the files.
    pub async fn serve(self: Arc<Self>, stream: UnixStream) -> io::Result<()> {
        let _request = Arc::clone(&self.runner.requests);
        let (from_client, to_client) = stream.into_split();
        let (rewritten, from_rewriter) = tokio::io::duplex(PIPE_BYTES);
        tokio::spawn(authority::copy(from_client, rewritten));
        let service = hyper::service::service_fn(move |request| {
            let plugin = Arc::clone(&self);
            async move { Ok::<_, Infallible>(plugin.route(request).await) }
        });
        let connection = TokioIo::new(tokio::io::join(from_rewriter, to_client));
        http2::Builder::new(TokioExecutor::new()).serve_connection(connection, service).await.map_err(io::Error::other)
    }

    async fn route(&self, request: http::Request<Incoming>) -> HttpResponse {
        let timeout = request.headers().get("grpc-timeout").and_then(|value| parse_timeout(value.to_str().ok()?));
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        match request.uri().path().strip_prefix(SERVICE) {
            Some("GenerateManifest") => answer(request, |parts| self.generate(parts, deadline)).await,
            Some("GetParametersAnnouncement") => {
                let announcements = self.config.parameters();
                let response = || ParametersAnnouncementResponse { announcements: announcements.to_vec() };
                answer(request, |parts| after_all(parts, response())).await
            }
            // An empty answer says that the plugin has no rule for discovery, and wants no Git credentials.
            Some("CheckPluginConfiguration" | "MatchRepository") => answer(request, |parts| after_all(parts, ())).await,
            _ => Status::unimplemented("the plugin has no such method").into_http(),
        }
    }

    async fn generate(
        &self,
        mut parts: Streaming<AppStreamRequest>,
        deadline: Option<Instant>,
    ) -> Result<ManifestResponse, Error> {
        let Some(Part::Header(Header { app_rel_path, checksum, env })) = next_part(&mut parts).await? else {
            return after_all(parts, ()).await.and(Err(Error::new("the request does not begin with its header")));
        };
        let chunks = stream::try_unfold((parts, Sha256::new()), |state| next_chunk(state, &checksum));
        let tree = upload::receive(&self.runner, chunks, Packing::GzippedTar).await;
        let request = RenderRequest::from_variables(env.into_iter().map(|variable| (variable.name, variable.value)))?;
        let job = Job::new(request, Path::new(&app_rel_path), self.runner.limits)?;
        let lines =
            Bytes::from(job::render(&self.runner, job, tree, ManifestFormat::JsonLines, deadline).await.result?);
        let manifests = bstr::ByteSlice::lines(&*lines).map(|line| lines.slice_ref(line)).collect();
        Ok(ManifestResponse { manifests })
    }
}

/// Answers a call that streams its request and gets one message.
async fn answer<T, F>(
    request: http::Request<Incoming>,
    mut handle: impl FnMut(Streaming<AppStreamRequest>) -> F + Send,
) -> HttpResponse
where
    T: Message + 'static,
    F: Future<Output = Result<T, Error>> + Send,
{
    let service = tower::service_fn(|request: tonic::Request<_>| {
        let result = handle(request.into_inner());
        // Argo CD retries on some codes other than `Unknown`, which ties up a worker of its controller.
        async { result.await.map(Response::new).map_err(|error| Status::unknown(error.message())) }
    });
    Grpc::new(ProstCodec::default())
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .client_streaming(service, request)
        .await
}

/// Reads the whole request before responding, because Argo CD treats an answer before its last chunk as a failure.
async fn after_all<T>(mut parts: Streaming<AppStreamRequest>, response: T) -> Result<T, Error> {
    while parts.try_next().await.map_err(not_received)?.is_some() {}
    Ok(response)
}

async fn next_part(parts: &mut Streaming<AppStreamRequest>) -> Result<Option<Part>, Error> {
    match parts.try_next().await.map_err(not_received)? {
        Some(AppStreamRequest { part: None }) => Err(Error::new("the request has an empty message")),
        Some(AppStreamRequest { part }) => Ok(part),
        None => Ok(None),
    }
}

type Transfer = (Streaming<AppStreamRequest>, Sha256);

async fn next_chunk((mut parts, mut hasher): Transfer, checksum: &str) -> Result<Option<(Bytes, Transfer)>, Error> {
    match next_part(&mut parts).await? {
        Some(Part::File(File { chunk })) => {
            hasher.update(&chunk);
            Ok(Some((chunk, (parts, hasher))))
        }
        Some(Part::Header(_)) => Err(Error::new("the request has a second header")),
        None if data_encoding::HEXLOWER.encode(&hasher.finalize()) == checksum => Ok(None),
        None => Err(Error::new("the repository's archive does not match its checksum")),
    }
}

fn not_received(status: Status) -> Error {
    Error::at("the request did not arrive", status.message())
}

/// Reads gRPC's header for a timeout, which is a number and a letter for its unit.
fn parse_timeout(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(number.parse().ok()?)
}
