//! This module has two small servers on loopback: a link that can be cut, and a file server.

use std::path::PathBuf;

use http::{StatusCode, Uri};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::cluster::Cluster;
use super::control_plane::write_kubeconfig;
use super::wait::block_on;

/// Relays the broker's connections to an API server, so that the broker can lose the cluster while Argo CD keeps it.
pub struct Link {
    /// This kubeconfig has the repo server's credentials, and names the link as its server.
    pub kubeconfig: PathBuf,
    is_cut: watch::Sender<bool>,
    _server: Server,
}

impl Link {
    pub fn to(cluster: &Cluster) -> Self {
        let (is_cut, state) = watch::channel(false);
        let target = cluster.url().trim_start_matches("https://").to_owned();
        let server = Server::start(async move |listener| {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(relay(near, target.clone(), state.clone()));
            }
        });
        let token = cluster.mint("argocd", "argocd-repo-server").unwrap();
        let kubeconfig = write_kubeconfig(&format!("https://127.0.0.1:{}", server.port), cluster.authority(), &token);
        Self { kubeconfig, is_cut, _server: server }
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    pub fn mend(&self) {
        self.is_cut.send_replace(false);
    }
}

async fn relay(mut near: TcpStream, target: String, mut is_cut: watch::Receiver<bool>) {
    let copy = async {
        let mut far = TcpStream::connect(target).await?;
        near.set_nodelay(true).and(far.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    };
    tokio::select! {
        biased;
        _ = is_cut.wait_for(|is_cut| *is_cut) => {}
        _ = copy => {}
    }
}

/// Serves a folder's files, as a chart repository does.
pub struct FileServer(Server);

impl FileServer {
    pub fn start(folder: PathBuf) -> Self {
        let read = move |uri: Uri| {
            std::future::ready(std::fs::read(folder.join(&uri.path()[1..])).or(Err(StatusCode::NOT_FOUND)))
        };
        Self(Server::start(async |listener| axum::serve(listener, axum::Router::new().fallback(read)).await.unwrap()))
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.0.port)
    }
}

struct Server {
    port: u16,
    task: JoinHandle<()>,
}

impl Server {
    fn start<F: Future<Output = ()> + Send + 'static>(serve: impl FnOnce(TcpListener) -> F) -> Self {
        block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            Self { port: listener.local_addr().unwrap().port(), task: tokio::spawn(serve(listener)) }
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
