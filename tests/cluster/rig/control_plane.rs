//! This module runs kube-apiserver and the garbage collector, and generates their keys.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::etcd::Etcd;
use super::process::Process;
use super::scratch::{folder, free_port, unique, write_files};
use super::tools::command;
use super::wait::block_on;

pub(super) struct ControlPlane {
    pub api_server: Process,
    /// The collector is started only for clusters that Argo CD deploys to.
    pub garbage_collector: Process,
    pub url: String,
    pub authority: String,
    pub admin_token: String,
    pub admin_kubeconfig: PathBuf,
    /// This folder holds `admin.crt` and `admin.key`.
    pub folder: PathBuf,
    pub admin: kube::Client,
}

impl ControlPlane {
    pub fn start(etcd: &Etcd, flags: &[&str]) -> Self {
        let folder = folder("cluster");
        let port = free_port();
        let url = format!("https://127.0.0.1:{port}");
        let authority = write_keys(&folder);
        let admin_token = format!("{:x}{:x}", getrandom::u64().unwrap(), getrandom::u64().unwrap());
        fs::write(folder.join("tokens.csv"), format!("{admin_token},admin,admin,system:masters\n")).unwrap();
        let admin_kubeconfig = write_kubeconfig(&url, &authority, &admin_token);
        let admin = connect(&admin_kubeconfig);

        let mut server = command("kube-apiserver");
        server.current_dir(&folder).env("GOGC", "400").args([
            &format!("--etcd-servers={}", etcd.url),
            &format!("--etcd-prefix=/{}", unique("cluster")),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--authorization-mode=RBAC",
            "--token-auth-file=tokens.csv",
            "--client-ca-file=authority.crt",
            "--service-account-issuer=https://rig.invalid",
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--disable-admission-plugins=ServiceAccount",
        ]);
        server.args(flags);
        let client = admin.clone();
        let api_server = Process::new("kube-apiserver", server, move || {
            block_on(client.request_text(http::Request::get("/readyz").body(Vec::new()).unwrap())).is_ok()
        });
        api_server.start();
        let garbage_collector = garbage_collector(&admin_kubeconfig);
        Self { api_server, garbage_collector, url, authority, admin_token, admin_kubeconfig, folder, admin }
    }
}

/// Prepares a controller manager that only finishes deletions. Nothing waits for it to be ready, since it catches up.
fn garbage_collector(kubeconfig: &Path) -> Process {
    let mut manager = command("kube-controller-manager");
    manager.env("GOGC", "400").arg("--kubeconfig").arg(kubeconfig).args([
        "--controllers=garbage-collector-controller,persistentvolumeclaim-protection-controller",
        "--leader-elect=false",
        "--secure-port=0",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]);
    Process::new("garbage-collector", manager, || true)
}

/// Writes the server's and the administrator's certificates and the key that signs tokens. Returns the authority's PEM.
fn write_keys(folder: &Path) -> String {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "rig");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let server_key = KeyPair::generate().unwrap();
    let accounts_key = KeyPair::generate().unwrap();
    let server = CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap();
    let mut admin = CertificateParams::default();
    let admin_key = KeyPair::generate().unwrap();
    admin.distinguished_name.push(DnType::OrganizationName, "system:masters");
    write_files(
        folder,
        &[
            ("authority.crt", &authority.pem()),
            ("admin.crt", &admin.signed_by(&admin_key, &authority).unwrap().pem()),
            ("admin.key", &admin_key.serialize_pem()),
            ("server.crt", &server.signed_by(&server_key, &authority).unwrap().pem()),
            ("server.key", &server_key.serialize_pem()),
            ("accounts.key", &accounts_key.serialize_pem()),
            ("accounts.pub", &accounts_key.public_key_pem()),
        ],
    );
    authority.pem()
}

pub(super) fn write_kubeconfig(url: &str, authority: &str, token: &str) -> PathBuf {
    let authority = data_encoding::BASE64.encode(authority.as_bytes());
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "rig",
        "clusters": [{"name": "rig", "cluster": {"server": url, "certificate-authority-data": authority}}],
        "users": [{"name": "rig", "user": {"token": token}}],
        "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig", "namespace": "argocd"}}],
    });
    let path = folder("kubeconfig").join("config");
    fs::write(&path, serde_yaml::to_string(&config).unwrap()).unwrap();
    path
}

pub(super) fn connect(kubeconfig: &Path) -> kube::Client {
    block_on(async {
        let file = kube::config::Kubeconfig::read_from(kubeconfig).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
        config.proxy_url = None;
        config.default_retry = false;
        kube::Client::try_from(config).unwrap()
    })
}
