//! This HTTP/2 proxy stands between a broker and the API server, and can cut connections or answer 429.

use std::path::PathBuf;
use std::sync::Arc;

use data_encoding::BASE64;
use http::{Request, Response, StatusCode, header};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{client, server};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tower::BoxError;

use crate::rig::{Cluster, block_on};

pub struct Proxy {
    /// This kubeconfig has the repo server's credentials, and names the proxy as its server.
    pub kubeconfig: PathBuf,
    mode: watch::Sender<Mode>,
    task: AbortHandle,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Open,
    /// Closes every connection, and each new one at once.
    Cut,
    /// Answers each new request with 429. Open watches go on.
    Throttling,
}

impl Proxy {
    pub fn to(cluster: &Cluster) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let (mode, current_mode) = watch::channel(Mode::Open);
        let relay = Relay {
            acceptor: acceptor(&identity),
            connector: connector(cluster.authority()),
            api_server: cluster.url().trim_start_matches("https://").to_owned(),
            mode: current_mode,
        };
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();

        let kubeconfig = cluster.kubeconfig_of("argocd", "argocd-repo-server");
        let mut config: Value = serde_yaml::from_slice(&std::fs::read(&kubeconfig).unwrap()).unwrap();
        let entry = &mut config["clusters"][0]["cluster"];
        entry["server"] = format!("https://{}", listener.local_addr().unwrap()).into();
        entry["certificate-authority-data"] = BASE64.encode(identity.cert.pem().as_bytes()).into();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();

        let accept = async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay.clone().until_cut(near));
            }
        };
        Self { kubeconfig, mode, task: block_on(async { tokio::spawn(accept).abort_handle() }) }
    }

    pub fn set(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone)]
struct Relay {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    api_server: String,
    mode: watch::Receiver<Mode>,
}

impl Relay {
    async fn until_cut(self, near: TcpStream) {
        let mut mode = self.mode.clone();
        tokio::select! {
            biased;
            _ = mode.wait_for(|mode| *mode == Mode::Cut) => {}
            _ = self.serve(near) => {}
        }
    }

    /// Pairs the broker's connection with one to the API server. The end of either ends both.
    async fn serve(self, near: TcpStream) -> Result<(), BoxError> {
        let far = TcpStream::connect(&self.api_server).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        let far = TokioIo::new(self.connector.connect(ServerName::try_from("127.0.0.1")?, far).await?);
        let near = TokioIo::new(self.acceptor.accept(near).await?);
        let (sender, far_connection) = client::conn::http2::handshake(TokioExecutor::new(), far).await?;
        let answer = service_fn(move |request| answer(request, sender.clone(), *self.mode.borrow()));
        let near_connection = server::conn::http2::Builder::new(TokioExecutor::new()).serve_connection(near, answer);
        tokio::select! {
            ended = far_connection => Ok(ended?),
            ended = near_connection => Ok(ended?),
        }
    }
}

async fn answer(
    request: Request<Incoming>,
    mut api_server: client::conn::http2::SendRequest<Incoming>,
    mode: Mode,
) -> hyper::Result<Response<Either<Incoming, Full<Bytes>>>> {
    if mode == Mode::Throttling {
        let refusal = Response::builder().status(StatusCode::TOO_MANY_REQUESTS).header(header::RETRY_AFTER, "1");
        return Ok(refusal.body(Either::Right("Too many requests".into())).unwrap());
    }
    Ok(api_server.send_request(request).await?.map(Either::Left))
}

fn acceptor(identity: &rcgen::CertifiedKey<rcgen::KeyPair>) -> TlsAcceptor {
    let chain = vec![identity.cert.der().clone()];
    let key = identity.signing_key.serialize_der();
    let builder = ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let builder = builder.unwrap().with_no_client_auth();
    let mut config = builder.with_single_cert(chain, PrivatePkcs8KeyDer::from(key).into()).unwrap();
    config.alpn_protocols = vec![b"h2".into()];
    Arc::new(config).into()
}

fn connector(authority: &str) -> TlsConnector {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes()).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let mut config = builder.unwrap().with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    Arc::new(config).into()
}
