//! This module runs Argo CD: Redis, the repo server with the plugin, the application controller and the API server.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde_json::json;

use super::cluster::Cluster;
use super::process::Process;
use super::scratch::{folder, free_port, unique};
use super::sidecar::{Sidecar, SidecarOptions};
use super::tools::command;

pub struct Argo {
    pub cluster: Cluster,
    pub repo_server: Process,
    /// The controller's metrics port is the rig's only socket that is not bound to loopback, for lack of a flag.
    pub controller: Process,
    api_server: Process,
    api_port: u16,
    _redis: Process,
    sidecar: Mutex<Option<Arc<Sidecar>>>,
    /// This symbolic link points to the socket folder of the sidecar that gets the renders.
    plugins: PathBuf,
}

static SHARED: LazyLock<Argo> = LazyLock::new(Argo::start);
static TURNS: RwLock<()> = RwLock::new(());

impl Argo {
    /// Returns the shared Argo CD, for tests that keep to their own tenants and Applications.
    pub fn shared() -> SharedArgo {
        SharedArgo::Beside(TURNS.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reserves the shared Argo CD for one test. Afterwards its stopped servers are started, and it gets a new sidecar.
    pub fn exclusive() -> SharedArgo {
        SharedArgo::Alone(TURNS.write().unwrap_or_else(PoisonError::into_inner))
    }

    /// Starts a new cluster and Argo CD, with the plugin installed from `manifests/base`.
    pub fn start() -> Self {
        let argo = Self::without_plugin(Cluster::start());
        argo.replace_sidecar(SidecarOptions::default());
        argo
    }

    pub fn without_plugin(cluster: Cluster) -> Self {
        cluster.collect_garbage();
        let [redis_port, repo_port, api_port] = std::array::from_fn(|_| free_port());
        let scratch = folder("argocd");
        let plugins = folder("plugins").join("current");
        let component = |name: &str| {
            let mut argocd = component(name, &scratch);
            argocd.arg(format!("--redis=127.0.0.1:{redis_port}")).arg(format!("--metrics-port={}", free_port()));
            argocd
        };
        let client_of_repo_server = |name: &str| {
            let mut argocd = component(name);
            // ARGOCD_FAKE_IN_CLUSTER makes the in-cluster destination mean KUBECONFIG's cluster.
            argocd.env("KUBECONFIG", cluster.kubeconfig()).env("ARGOCD_FAKE_IN_CLUSTER", "true");
            argocd.args(["--namespace=argocd", "--application-namespaces=*", "--repo-server-plaintext"]);
            argocd.arg(format!("--repo-server=127.0.0.1:{repo_port}"));
            argocd
        };
        let on_loopback =
            |port| ["--address=127.0.0.1", "--metrics-address=127.0.0.1", "--port", port].map(String::from);

        let mut redis = command("redis-server");
        redis.args(["--bind", "127.0.0.1", "--save", "", "--port", &redis_port.to_string()]);
        let repo_port_text = repo_port.to_string();
        let api_port_text = api_port.to_string();
        let mut repo_server = component("argocd-repo-server");
        repo_server.env("ARGOCD_PLUGINSOCKFILEPATH", &plugins).args(on_loopback(&repo_port_text)).arg("--disable-tls");
        let mut controller = client_of_repo_server("argocd-application-controller");
        // By default self-heal backs off for up to five minutes.
        controller.args(["--self-heal-backoff-timeout-seconds=1", "--self-heal-backoff-cap-seconds=1"]);
        let mut api_server = client_of_repo_server("argocd-server");
        api_server.args(on_loopback(&api_port_text)).args(["--insecure", "--disable-auth"]);

        let redis = Process::listening("redis", redis, redis_port);
        redis.start();
        let argo = Self {
            repo_server: Process::listening("repo-server", repo_server, repo_port),
            controller: Process::new("controller", controller, || true),
            api_server: Process::listening("argocd-server", api_server, api_port),
            _redis: redis,
            sidecar: Mutex::default(),
            api_port,
            cluster,
            plugins,
        };
        argo.repo_server.start();
        argo.controller.start();
        argo
    }

    /// Returns the replica that [`Self::start`] or the last [`Self::replace_sidecar`] started.
    pub fn sidecar(&self) -> Arc<Sidecar> {
        self.sidecar.lock().unwrap().clone().expect("this Argo CD has no plugin")
    }

    /// Kills the current sidecar, and sends renders to a new one with an empty disk.
    pub fn replace_sidecar(&self, options: SidecarOptions) -> Arc<Sidecar> {
        if let Some(old) = self.sidecar.lock().unwrap().take() {
            old.kill();
        }
        let sidecar = Arc::new(Sidecar::start(&self.cluster, options));
        self.route_to(&sidecar);
        self.sidecar.lock().unwrap().insert(sidecar).clone()
    }

    /// Sends all further renders to this replica, as the repo server's Service might.
    pub fn route_to(&self, sidecar: &Sidecar) {
        let link = self.plugins.with_file_name(unique("link"));
        symlink(sidecar.plugins_folder(), &link).unwrap();
        fs::rename(link, &self.plugins).unwrap();
    }

    /// Returns the `argocd` command, as an administrator. Argo CD's API server starts at the first call.
    pub fn cli(&self) -> Command {
        self.api_server.start();
        let mut argocd = command("argocd");
        argocd.env("ARGOCD_SERVER", format!("127.0.0.1:{}", self.api_port)).env("ARGOCD_OPTS", "--plaintext");
        argocd
    }

    /// Registers another cluster as a destination.
    pub fn add_cluster(&self, name: &str, spoke: &Cluster) {
        spoke.collect_garbage();
        let authority = data_encoding::BASE64.encode(spoke.authority().as_bytes());
        let config = json!({"bearerToken": spoke.admin_token(), "tlsClientConfig": {"caData": authority}});
        self.cluster.apply_object(&json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": "argocd", "labels": {"argocd.argoproj.io/secret-type": "cluster"}},
            "stringData": {"name": name, "server": spoke.url(), "config": config.to_string()},
        }));
    }
}

fn component(name: &str, scratch: &Path) -> Command {
    let mut argocd = command("argocd");
    argocd.env("ARGOCD_BINARY_NAME", name).env("ARGOCD_GPG_ENABLED", "false").env("GOGC", "400");
    argocd.envs(["TMPDIR", "ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH"].map(|variable| (variable, scratch)));
    argocd
}

/// Holds a test's shared or exclusive lock on the shared Argo CD.
pub enum SharedArgo {
    Beside(RwLockReadGuard<'static, ()>),
    Alone(RwLockWriteGuard<'static, ()>),
}

impl Deref for SharedArgo {
    type Target = Argo;

    fn deref(&self) -> &Argo {
        &SHARED
    }
}

impl Drop for SharedArgo {
    fn drop(&mut self) {
        if let (Self::Alone(_), Some(argo)) = (self, LazyLock::get(&SHARED)) {
            // This runs on its own thread, since a panic while a failed test unwinds would abort all tests.
            let restore = || {
                if !argo.cluster.api_server().is_running() {
                    argo.controller.kill();
                }
                for server in [argo.cluster.api_server(), &argo.repo_server, &argo.controller] {
                    server.start();
                }
                argo.cluster.collect_garbage();
                argo.replace_sidecar(SidecarOptions::default());
            };
            std::thread::spawn(restore).join().ok();
        }
    }
}
