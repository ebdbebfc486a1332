//! The command `broker` is the entry point of the container that holds the credentials.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::console::Failure;
use super::limits::{Size, TimeSpan};
use super::sidecar::{LogArguments, SocketArguments};
use crate::argocd::Digest;
use crate::broker;
use crate::refresh;
use crate::registry::BrokerFiles;
use crate::sidecar::Sockets;

#[derive(clap::Args)]
pub struct BrokerArguments {
    #[command(flatten)]
    socket: SocketArguments,
    /// Where to serve /healthz and /metrics. Without a host, on every IPv4 and IPv6 address
    #[arg(long, env = "ARGOCD_TEMPLATING_LISTEN", value_name = "ADDR", default_value = ":8085")]
    #[arg(value_parser = address)]
    listen: SocketAddr,
    /// Argo CD's namespace [default: the pod's or the kubeconfig's, but argocd in place of default]
    #[arg(long, env = "ARGOCD_TEMPLATING_ARGOCD_NAMESPACE", value_name = "NS")]
    argocd_namespace: Option<String>,
    /// Follow Applications only here and in Argo CD's namespace [default: everywhere]
    #[arg(long, env = "ARGOCD_TEMPLATING_APPLICATION_NAMESPACES", value_name = "NS", value_delimiter = ',')]
    application_namespaces: Vec<String>,
    #[command(flatten)]
    fleet: FleetArguments,
    /// Credentials for chart repositories and registries
    #[arg(long, env = "ARGOCD_TEMPLATING_CHART_CREDENTIALS_DIR", value_name = "DIR")]
    chart_credentials_dir: Option<PathBuf>,
    /// Where Argo CD's argocd-tls-certs-cm is mounted
    #[arg(long, hide = true, env = "ARGOCD_TLS_DATA_PATH", default_value = "/app/config/tls")]
    tls_data_path: PathBuf,
    /// Where Argo CD's argocd-ssh-known-hosts-cm is mounted
    #[arg(long, hide = true, env = "ARGOCD_SSH_DATA_PATH", default_value = "/app/config/ssh")]
    ssh_data_path: PathBuf,
    #[command(flatten)]
    log: LogArguments,

    /// One lookup's answer
    #[arg(
        long,
        env = "ARGOCD_TEMPLATING_MAX_ANSWER",
        value_name = "SIZE",
        default_value = "100MiB",
        help_heading = "Limits"
    )]
    max_answer: Size,
    /// A downloaded chart
    #[arg(
        long,
        env = "ARGOCD_TEMPLATING_MAX_CHART",
        value_name = "SIZE",
        default_value = "100MiB",
        help_heading = "Limits"
    )]
    max_chart: Size,
    /// Watches for a project. Its further reads are polled
    #[arg(
        long,
        env = "ARGOCD_TEMPLATING_MAX_WATCHES",
        value_name = "N",
        default_value = "5000",
        help_heading = "Limits"
    )]
    max_watches: usize,
    /// Hard refreshes asked for in a second
    #[arg(
        long,
        env = "ARGOCD_TEMPLATING_MAX_REFRESHES",
        value_name = "N",
        default_value = "10",
        help_heading = "Limits"
    )]
    max_refreshes: std::num::NonZeroU32,

    /// For tests: the name of this replica's Lease
    #[arg(long, hide = true)]
    replica_name: Option<String>,
    /// For tests: the longest that a watch stays open
    #[arg(long, hide = true, default_value = "8m")]
    token_renewal: TimeSpan,
}

// These flags say which clusters there are besides the local one. `doctor` must be given the same ones.
#[derive(clap::Args)]
pub struct FleetArguments {
    /// A kubeconfig for each other cluster, named as Argo CD names that cluster
    #[arg(long, env = "ARGOCD_TEMPLATING_CLUSTERS_DIR", value_name = "DIR")]
    pub clusters_dir: Option<PathBuf>,
    /// A further name or URL by which Argo CD knows the cluster that it runs in
    #[arg(long, env = "ARGOCD_TEMPLATING_LOCAL_CLUSTER_NAME", value_name = "NAME", value_delimiter = ',')]
    pub local_cluster_name: Vec<String>,
    /// Also use the credentials in Argo CD's own cluster Secrets
    #[arg(long, env = "ARGOCD_TEMPLATING_ARGOCD_CLUSTER_SECRETS")]
    pub argocd_cluster_secrets: bool,
    /// Use Argo CD's own repository credentials and credential templates, for charts and remote bases
    #[arg(long, env = "ARGOCD_TEMPLATING_ARGOCD_REPOSITORY_SECRETS")]
    pub argocd_repository_secrets: bool,
}

pub fn run(arguments: BrokerArguments) -> Result<(), Failure> {
    let sockets = arguments.socket.sockets();
    let options = broker::Options {
        refresh: refresh::LedgerSettings {
            replica: arguments.replica_name.unwrap_or_else(|| replica_name(&sockets)),
            watches_per_project: arguments.max_watches,
            refreshes_per_second: arguments.max_refreshes.get(),
        },
        sockets,
        listen: arguments.listen,
        argocd_namespace: arguments.argocd_namespace,
        application_namespaces: arguments.application_namespaces.into_iter().filter(|name| !name.is_empty()).collect(),
        clusters_dir: arguments.fleet.clusters_dir,
        local_cluster_names: arguments.fleet.local_cluster_name.into_iter().filter(|name| !name.is_empty()).collect(),
        uses_cluster_secrets: arguments.fleet.argocd_cluster_secrets,
        uses_repository_secrets: arguments.fleet.argocd_repository_secrets,
        download_files: BrokerFiles {
            logins: arguments.chart_credentials_dir,
            authorities: arguments.tls_data_path,
            known_hosts: arguments.ssh_data_path.join("ssh_known_hosts"),
        },
        token_renewal: arguments.token_renewal.0,
        max_answer_bytes: arguments.max_answer.0,
        max_chart_bytes: arguments.max_chart.0,
    };
    arguments.log.start_logging();
    Ok(broker::run(options)?)
}

/// Parses an address to listen on. It may have a host name, as in `localhost:8085`, and `:8085` means every address.
fn address(text: &str) -> io::Result<SocketAddr> {
    let text = if text.starts_with(':') { format!("[::]{text}") } else { text.to_owned() };
    let mut addresses: Vec<_> = text.to_socket_addrs()?.collect();
    addresses.sort_by_key(SocketAddr::is_ipv6);
    addresses.first().copied().ok_or_else(|| io::Error::other("that name has no address"))
}

/// Returns a name that survives a restart, so that the broker finds its records and its runner's sources again. In a
/// pod the host's name is the pod's. The socket folder tells apart brokers on one host.
fn replica_name(sockets: &Sockets) -> String {
    let host = host_name().to_ascii_lowercase();
    let words: Vec<_> = host.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let folder = std::path::absolute(&sockets.0).unwrap_or_else(|_| sockets.0.clone());
    let suffix = format!("{:08x}", Digest::of(&folder.to_string_lossy()).0 >> 32);
    [&words[..], &[suffix.as_str()]].concat().join("-")
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME")).unwrap_or_default()
}
