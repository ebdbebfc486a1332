//! This module runs one replica of the plugin: a broker with the repo server's account, and a runner with none.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::application::PLUGIN;
use super::cluster::Cluster;
use super::process::Process;
use super::scratch::{folder, free_port};
use super::tenant::Tenant;
use super::tools::plugin;

pub struct Sidecar {
    pub name: String,
    pub broker: Process,
    pub runner: Process,
    /// Holds all that the broker and the runner write: sockets, state and temporary files.
    pub folder: PathBuf,
    port: u16,
}

#[derive(Default)]
pub struct SidecarOptions {
    broker: Vec<String>,
    runner: Vec<String>,
    kubeconfig: Option<PathBuf>,
}

impl SidecarOptions {
    pub fn broker(mut self, arguments: &[&str]) -> Self {
        self.broker.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn runner(mut self, arguments: &[&str]) -> Self {
        self.runner.extend(arguments.iter().map(ToString::to_string));
        self
    }

    /// Gives the broker other credentials. `manifests/base` is then not applied.
    pub fn kubeconfig(self, path: PathBuf) -> Self {
        Self { kubeconfig: Some(path), ..self }
    }
}

impl Sidecar {
    pub fn start(cluster: &Cluster, options: SidecarOptions) -> Self {
        let folder = folder("replica");
        let port = free_port();
        let name = folder.file_name().unwrap().to_string_lossy().into_owned();
        let inside = |name: &str| {
            fs::create_dir_all(folder.join(name)).unwrap();
            folder.join(name)
        };
        let kubeconfig = options.kubeconfig.unwrap_or_else(|| {
            cluster.install();
            cluster.kubeconfig_of("argocd", "argocd-repo-server")
        });

        let mut broker = plugin();
        broker.env("KUBECONFIG", kubeconfig).env("TMPDIR", inside("broker-tmp"));
        broker.args(["broker", "--argocd-namespace=argocd", "--replica-name", &name]);
        broker.arg(format!("--listen=127.0.0.1:{port}")).arg("--socket-dir").arg(inside("sockets"));
        broker.args(options.broker);

        let mut runner = plugin();
        runner.env("ARGOCD_PLUGINSOCKFILEPATH", inside("plugins")).env("TMPDIR", inside("runner-tmp"));
        runner.env("ARGOCD_TEMPLATING_DRAIN_TIME", "1ms").arg("runner").arg("--socket-dir").arg(inside("sockets"));
        runner.arg("--state-dir").arg(inside("state")).args(options.runner);

        let serving = |socket: PathBuf| move || UnixStream::connect(&socket).is_ok();
        let broker = Process::new(&format!("{name}-broker"), broker, serving(folder.join("sockets/broker.sock")));
        let plugin_socket = folder.join(format!("plugins/{PLUGIN}.sock"));
        let runner = Process::new(&format!("{name}-runner"), runner, serving(plugin_socket));
        broker.start();
        runner.start();
        Self { name, broker, runner, folder, port }
    }

    pub fn kill(&self) {
        self.broker.kill();
        self.runner.kill();
    }

    /// Returns `generate` as `argocd-cmp-server` would start it for an Application in Argo CD's namespace and the
    /// `default` project. Set further `ARGOCD_APP_*` variables on the result to ask for something else.
    pub fn generate(&self, application: &str, tenant: &Tenant, source: &Path) -> Command {
        let mut generate = plugin();
        generate.env("ARGOCD_TEMPLATING_SOCKET_DIR", self.folder.join("sockets"));
        generate.arg("generate").current_dir(source).envs([
            ("ARGOCD_APP_NAME", application),
            ("ARGOCD_APP_NAMESPACE", &tenant.namespace),
            ("ARGOCD_APP_PROJECT_NAME", "default"),
            ("ARGOCD_APP_REVISION", &"0".repeat(40)),
            ("ARGOCD_APP_SOURCE_PATH", "."),
            ("ARGOCD_APP_SOURCE_REPO_URL", &format!("file://{}", source.display())),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", ""),
            ("ARGOCD_APP_PARAMETERS", "null"),
            ("KUBE_VERSION", "1.34.3"),
            ("KUBE_API_VERSIONS", "v1"),
        ]);
        generate
    }

    /// Returns the broker's whole HTTP answer for a path, such as `/healthz`.
    pub fn http_get(&self, path: &str) -> String {
        let mut connection = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        write!(connection, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        connection.read_to_string(&mut answer).unwrap();
        answer
    }

    /// Sums a metric over the series that have all these labels, each written as `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let is_wanted =
            |series: &str| series.split('{').next() == Some(name) && labels.iter().all(|label| series.contains(label));
        let metrics = self.http_get("/metrics");
        let samples = metrics.lines().filter_map(|line| line.rsplit_once(' ')).filter(|(series, _)| is_wanted(series));
        samples.map(|(_, value)| value.parse::<f64>().unwrap()).sum()
    }

    /// Counts the files that the runner keeps: a state for each source, and an index for each distinct repository.
    pub fn kept_files(&self) -> usize {
        fs::read_dir(self.folder.join("state/kept")).unwrap().count()
    }

    pub(super) fn plugins_folder(&self) -> PathBuf {
        self.folder.join("plugins")
    }
}
