//! This module opens connections to an API server. Each carries many requests at once, and adds no credentials.

use std::sync::{Arc, Weak};
use std::time::Duration;

use data_encoding::BASE64;
use futures::FutureExt;
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connection as _, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use super::mutex::lock;
use super::proxy::proxy_for;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// An API server allows 100 streams on a connection, and one that we have just closed may still count.
const WATCHES_PER_CONNECTION: usize = 90;
const STREAM_WINDOW: u32 = 1 << 20;
/// The window has room for every stream's window, so that a stream that nobody reads stalls no other.
const CONNECTION_WINDOW: u32 = 128 * STREAM_WINDOW;

/// Opens one HTTP/2 connection at first use, and again whenever it has broken.
pub struct Connection {
    connector: Connector,
    sender: tokio::sync::Mutex<Option<Sender>>,
}

#[derive(Clone)]
enum Sender {
    Http2(http2::SendRequest<Body>),
    /// Some load balancers speak only HTTP/1. Each request then takes a socket from a pool.
    Http1(Box<Client<Dialer<Stream>, Body>>),
}

impl Connection {
    pub fn new(connector: Connector) -> Self {
        Self { connector, sender: tokio::sync::Mutex::default() }
    }

    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let mut sender = match self.sender().await? {
            Sender::Http1(client) => return Ok(client.request(request).await?),
            Sender::Http2(sender) => sender,
        };
        let mut error = match sender.try_send_request(request).await {
            Ok(response) => return Ok(response),
            Err(error) => error,
        };
        // If the error returns the request, it was never sent, because the server was just closing the connection.
        let request = error.take_message().ok_or_else(|| error.into_error())?;
        match self.sender().await? {
            Sender::Http1(client) => Ok(client.request(request).await?),
            Sender::Http2(mut sender) => Ok(sender.send_request(request).await?),
        }
    }

    /// Holds the lock while it connects, so that concurrent requests share one handshake.
    async fn sender(&self) -> Result<Sender, BoxError> {
        let mut slot = self.sender.lock().await;
        slot.take_if(|sender| matches!(sender, Sender::Http2(sender) if sender.is_closed()));
        if let Some(sender) = &*slot {
            return Ok(sender.clone());
        }
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(self.connector.connect()));
        let sender = connecting.await.map_err(|_| "connecting timed out")??;
        Ok(slot.insert(sender).clone())
    }
}

/// Spreads watches over as few connections as will hold them.
pub struct WatchPool {
    connector: Connector,
    connections: std::sync::Mutex<Vec<Weak<Connection>>>,
}

impl WatchPool {
    pub fn new(connector: Connector) -> Self {
        Self { connector, connections: std::sync::Mutex::default() }
    }

    /// Reserves room for one watch until the result is dropped. A connection closes with its last reservation.
    pub fn reserve(&self) -> Arc<Connection> {
        let mut connections = lock(&self.connections);
        connections.retain(|connection| connection.strong_count() > 0);
        let mut with_room = connections.iter().filter(|connection| connection.strong_count() < WATCHES_PER_CONNECTION);
        with_room.find_map(Weak::upgrade).unwrap_or_else(|| {
            let connection = Arc::new(Connection::new(self.connector.clone()));
            connections.push(Arc::downgrade(&connection));
            connection
        })
    }
}

/// Knows how to reach one server: its address, its proxy, and the TLS certificates to trust and to present.
#[derive(Clone)]
pub struct Connector {
    server: Uri,
    https: Dialer<Stream>,
}

type Dialer<S> = BoxCloneSyncService<Uri, S, BoxError>;
/// A route is a socket to the server, or a tunnel through a proxy that may speak TLS itself.
type Route = MaybeHttpsStream<TokioIo<TcpStream>>;
type Stream = MaybeHttpsStream<Route>;

impl Connector {
    /// Presents no client certificate, which would outrank a request's token.
    pub fn anonymous(config: &kube::Config) -> Result<Self, BoxError> {
        Self::new(config, anonymous_tls(config)?)
    }

    /// Presents the configuration's client certificate. Blocks while an exec provider runs.
    pub fn identified(config: &kube::Config) -> Result<Self, BoxError> {
        Self::new(config, config.rustls_client_config()?)
    }

    fn new(config: &kube::Config, tls: ClientConfig) -> Result<Self, BoxError> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = &config.tls_server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
        }
        let https = Dialer::new(builder.enable_all_versions().wrap_connector(route(config)?));
        Ok(Self { server: config.cluster_url.clone(), https })
    }

    async fn connect(&self) -> Result<Sender, BoxError> {
        let dialing = self.https.clone().oneshot(self.server.clone()).boxed();
        let stream = dialing.await?;
        if !stream.connected().is_negotiated_h2() {
            let client = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(self.https.clone());
            return Ok(Sender::Http1(Box::new(client)));
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(stream)
            .await?;
        // The task's result is not needed, because an error also reaches each request on the connection.
        tokio::spawn(connection);
        Ok(Sender::Http2(sender))
    }
}

fn anonymous_tls(config: &kube::Config) -> Result<ClientConfig, kube::Error> {
    // This fails only if there is a provider already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let mut config = config.clone();
    config.auth_info = kube::config::AuthInfo::default();
    config.rustls_client_config()
}

fn route(config: &kube::Config) -> Result<Dialer<Route>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // HTTP/1 has no pings, so TCP keepalives detect a dead connection.
    tcp.set_keepalive(Some(PING_INTERVAL));
    tcp.set_keepalive_interval(Some(PING_TIMEOUT));
    tcp.set_keepalive_retries(Some(2));

    let Some(proxy) = proxy_for(config) else {
        return Ok(Dialer::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    if !matches!(proxy.scheme_str(), Some("http" | "https")) {
        return Err("the proxy's URL must start with http:// or https://".into());
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(anonymous_tls(config)?).https_or_http();
    let mut tunnel = Tunnel::new(proxy.clone(), to_proxy.enable_http1().wrap_connector(tcp));
    if let Some((login, _)) = proxy.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
        let login = BASE64.encode(&percent_decode_str(login).collect::<Vec<u8>>());
        tunnel = tunnel.with_auth(HeaderValue::try_from(format!("Basic {login}"))?);
    }
    Ok(Dialer::new(tunnel.map_err(BoxError::from)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config() -> kube::Config {
        let mut config = kube::Config::new(Uri::from_static("https://api.invalid"));
        config.accept_invalid_certs = true;
        config
    }

    #[test]
    fn a_tenants_connection_presents_no_certificate() {
        let ours = rcgen::generate_simple_self_signed(["admin".to_owned()]).unwrap();
        let mut config = config();
        config.auth_info.client_certificate_data = Some(BASE64.encode(ours.cert.pem().as_bytes()));
        config.auth_info.client_key_data = Some(BASE64.encode(ours.signing_key.serialize_pem().as_bytes()).into());
        assert!(!anonymous_tls(&config).unwrap().client_auth_cert_resolver.has_certs());
        assert!(config.rustls_client_config().unwrap().client_auth_cert_resolver.has_certs());
    }

    #[test]
    fn watches_fill_a_connection_before_they_take_another() {
        let pool = WatchPool::new(Connector::anonymous(&config()).unwrap());
        let mut reservations: Vec<_> = (0..3_000).map(|_| pool.reserve()).collect();
        assert_eq!(lock(&pool.connections).len(), 34);
        assert!(reservations.iter().all(|reservation| Arc::strong_count(reservation) < 100));

        reservations.truncate(10);
        assert!(Arc::ptr_eq(&pool.reserve(), &reservations[0]));
        assert_eq!(lock(&pool.connections).len(), 1);
    }
}
