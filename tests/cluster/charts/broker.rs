//! The broker downloads charts on behalf of projects.

use std::process::Command;
use std::{env, fs, thread};

use serde_json::{Value, json};

use super::servers::{Behaviour, Registry, WebServer, repository};
use super::{fails_with, parent, rendered};
use crate::rig::{Argo, Project, Repository, SidecarOptions, Tenant, eventually_equal, folder, write_files};

fn generate(argo: &Argo, tenant: &Tenant, project: &str, repository: &str) -> Command {
    let mut generate = argo.sidecar().generate("parent", tenant, &parent(repository, "1.0.0"));
    generate.env("ARGOCD_APP_PROJECT_NAME", project);
    generate
}

fn bob_at(url: &str, project: &str) -> Value {
    json!({"url": url, "projects": [project], "username": "bob", "password": "hunter2"})
}

#[test]
fn a_private_chart_goes_only_to_a_project_that_has_credentials_now() {
    let argo = Argo::exclusive();
    let credentials = folder("credentials");
    argo.replace_sidecar(SidecarOptions::default().broker(&["--chart-credentials-dir", credentials.to_str().unwrap()]));
    let tenant = argo.cluster.tenant("charts");
    let [entitled, other] = [(); 2].map(|()| Project::of(&tenant).create());
    let server = WebServer::start(&repository(&["1.0.0"]), Behaviour::Private);
    let registry = Registry::private(&["1.0.0"]);

    for url in [&server.url, &registry.url] {
        write_files(&credentials, &[("charts.yaml", &json!([bob_at(url, &entitled)]).to_string())]);
        assert_eq!(rendered(&mut generate(&argo, &tenant, &entitled, url)), "1.0.0");
        fails_with(&mut generate(&argo, &tenant, &other, url), &["401", &other, "--chart-credentials-dir"]);
        assert_eq!(rendered(&mut generate(&argo, &tenant, &entitled, url)), "1.0.0");

        fs::remove_file(credentials.join("charts.yaml")).unwrap();
        fails_with(&mut generate(&argo, &tenant, &entitled, url), &["401"]);
    }
    assert_eq!(server.requests(), ["bob /index.yaml", "bob /web-1.0.0.tgz", "/index.yaml", "/index.yaml"]);
}

#[test]
fn a_dependency_is_deployed_only_from_the_projects_source_repos() {
    let argo = Argo::shared();
    let server = WebServer::start(&repository(&["1.0.0"]), Behaviour::Public);
    let tenant = argo.cluster.tenant("charts");
    let source =
        Repository::new(&[("Chart.yaml", &fs::read_to_string(parent(&server.url, "^1").join("Chart.yaml")).unwrap())]);
    let application = |source_repos| {
        argo.application(&tenant, &source)
            .project(&Project::of(&tenant).with("sourceRepos", source_repos).create())
            .create()
    };

    application(json!([source.url()])).wait_for_error("sourceRepos");
    assert_eq!(server.requests(), [""; 0]);
    let _permitted = application(json!([source.url(), server.url]));
    eventually_equal("1.0.0", || tenant.config("web", "version"));
}

/// With `LARGE_INDEX` set, 50 renders want an index of 27 MB, and the broker's peak memory is printed.
#[test]
fn renders_at_once_share_one_download() {
    let (renders, other_releases) = if env::var_os("LARGE_INDEX").is_some() { (50, 20_000) } else { (6, 1) };
    let files = repository(&["1.0.0"]);
    let release = format!(
        "  - version: 1.0.0\n    urls:\n    - other.tgz\n    keywords:\n{}",
        "    - one of the many words in a release\n".repeat(32)
    );
    let index = fs::read_to_string(files.join("index.yaml")).unwrap();
    let others = format!("entries:\n  other:\n{}", release.repeat(other_releases));
    fs::write(files.join("index.yaml"), index.replace("entries:\n", &others)).unwrap();

    let argo = Argo::shared();
    let server = WebServer::start(&files, Behaviour::Slow);
    let tenant = argo.cluster.tenant("sharing");
    let projects: Vec<_> = (0..renders).map(|_| Project::of(&tenant).create()).collect();
    thread::scope(|threads| {
        for mut render in projects.iter().map(|project| generate(&argo, &tenant, project, &server.url)) {
            threads.spawn(move || assert_eq!(rendered(&mut render), "1.0.0"));
        }
    });
    assert_eq!(server.requests(), ["/index.yaml", "/web-1.0.0.tgz"]);
    let status = fs::read_to_string(format!("/proc/{}/status", argo.sidecar().broker.id())).unwrap();
    println!("the broker's {}", status.lines().find(|line| line.starts_with("VmHWM")).unwrap());
}
