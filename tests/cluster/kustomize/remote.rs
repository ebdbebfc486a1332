//! Kustomizations get bases, files and charts from servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;

use serde_json::json;

use super::*;
use crate::rig::{Argo, FileServer, Project, Repository, eventually};

const BASE: Files = &[
    ("base/kustomization.yaml", "resources: [../common]"),
    ("common/kustomization.yaml", "resources: [a.yaml]"),
    ("common/a.yaml", CONFIG_MAP),
    (".gitattributes", "common export-ignore"),
    (
        "templated/kustomization.yaml",
        "configMapGenerator: [{name: a, envs: [a.gotmpl], options: {disableNameSuffixHash: true}}]",
    ),
    ("templated/a.gotmpl", r#"region={{ fromConfigMap "shop" "facts" "region" }}"#),
    ("escaping/kustomization.yaml", "resources: [../../other]"),
];

/// Serves a repository by Git's HTTP protocol, and returns its URL.
fn serve(repository: &Repository) -> String {
    serve_for(repository, None)
}

/// Serves a repository over HTTP, and returns its URL. With a `login`, the header `Authorization` must equal it.
pub fn serve_for(repository: &Repository, login: Option<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/team/base.git", listener.local_addr().unwrap());
    let path = repository.path().to_owned();
    thread::spawn(move || listener.incoming().for_each(|client| answer(&client.unwrap(), &path, login.as_deref())));
    url
}

fn answer(mut client: &TcpStream, repository: &Path, login: Option<&str>) {
    let mut request = BufReader::new(client);
    let head: Vec<String> = request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap_or(0);
    if login.is_some_and(|login| !head.contains(&format!("Authorization: {login}"))) {
        return client.write_all(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm=git\r\n\r\n").unwrap();
    }
    let mut git = command("git");
    git.env("GIT_PROTOCOL", "version=2").args(["upload-pack", "--stateless-rpc"]);
    let kind = match head[0].split(' ').nth(1).unwrap() {
        "/team/base.git/info/refs?service=git-upload-pack" => {
            git.arg("--advertise-refs");
            "advertisement"
        }
        "/team/base.git/git-upload-pack" => "result",
        _ => return client.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n").unwrap(),
    };
    let mut git = git.arg(repository).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    std::io::copy(&mut request.take(length), &mut git.stdin.take().unwrap()).unwrap();
    write!(client, "HTTP/1.0 200 OK\r\nContent-Type: application/x-git-upload-pack-{kind}\r\n\r\n").unwrap();
    client.write_all(&git.wait_with_output().unwrap().stdout).unwrap();
}

fn with_resource(reference: &str) -> PathBuf {
    repository(&[("kustomization.yaml", &format!("{{namePrefix: my-, resources: ['{reference}']}}"))])
}

#[test]
fn a_remote_base_is_held_to_the_same_rules() {
    let base = Repository::new(BASE);
    base.git(&["tag", "v1"]);
    base.commit(&[("common/a.yaml", &CONFIG_MAP.replace("a: b", "a: later"))]);
    let url = serve(&base);
    for reference in [format!("{url}//base?ref=v1"), format!("{url}/base")] {
        let root = with_resource(&reference);
        assert_eq!(run(&mut render(&root, ".")).objects(), kustomize_build(&root));
    }
    let objects = run(&mut render(&with_resource(&format!("{url}//templated")), ".")).objects();
    assert_eq!(named(&objects, "my-a")["data"]["region"], "eu-west");
    assert_fails(&mut render(&with_resource(&format!("{url}//escaping")), "."), "leads out of the repository");
    assert_fails(&mut render(&with_resource(&format!("{url}//base?ref=--help")), "."), "cannot fetch");
}

#[test]
fn submodules_come_with_a_base() {
    let inner = serve(&Repository::new(BASE));
    let outer = Repository::new(&[("kustomization.yaml", "resources: [inner/base]")]);
    outer.git(&["submodule", "add", &inner, "inner"]);
    outer.commit(&[]);
    let url = serve(&outer);
    assert_eq!(named(&run(&mut render(&with_resource(&url), ".")).objects(), "my-plain")["data"]["a"], "b");
    assert_fails(&mut render(&with_resource(&format!("{url}?submodules=false")), "."), "no such file");
}

#[test]
fn a_base_is_limited_by_what_it_unpacks_to() {
    let base = Repository::new(&[("kustomization.yaml", "resources: []"), ("large", &"0".repeat(1 << 20))]);
    // Each tree names the one before it twice, so that a few small objects make 4 GiB.
    for _ in 0..12 {
        let tree = base.git(&["write-tree"]);
        base.git(&["read-tree", "--empty"]);
        for folder in ["--prefix=a/", "--prefix=b/"] {
            base.git(&["read-tree", folder, tree.trim()]);
        }
    }
    base.git(&["commit", "--quiet", "--message=Grow"]);
    let url = serve(&base);
    let temporary = folder("temporary");
    let mut render = render(&with_resource(&url), ".");
    let error = assert_fails(render.arg("--max-memory=64Mi").env("TMPDIR", &temporary), "--max-memory");
    assert!(error.contains(&format!("{url}: the remote bases take more than")), "{error}");
    assert_eq!(std::fs::read_dir(temporary).unwrap().count(), 0);
}

#[test]
fn the_time_limit_ends_git_and_removes_what_it_fetched() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let temporary = folder("temporary");
    let root = with_resource(&format!("http://{}/team/base.git", server.local_addr().unwrap()));
    assert_fails(render(&root, ".").arg("--max-time=5s").env("TMPDIR", &temporary), "--max-time");
    eventually("the folder is removed", || std::fs::read_dir(&temporary).unwrap().count() == 0);
    let mut request = String::new();
    server.accept().unwrap().0.read_to_string(&mut request).unwrap();
    assert!(request.starts_with("GET /team/base.git"), "{request}");
}

#[test]
fn a_remote_file_is_downloaded() {
    let served = folder("served");
    let after_empty = format!("---\n# Generated\n---\n{CONFIG_MAP}");
    write_files(&served, &[("a.yaml", CONFIG_MAP), ("latest", CONFIG_MAP), ("install", &after_empty)]);
    let server = FileServer::start(served);
    for name in ["a.yaml", "latest", "install"] {
        let root = with_resource(&format!("{}/{name}", server.url()));
        assert_eq!(run(&mut render(&root, ".")).objects(), kustomize_build(&root));
    }
    assert_fails(&mut render(&with_resource(&format!("{}/gone.yaml", server.url())), "."), "404");
}

#[test]
fn a_remote_chart_is_downloaded_but_not_into_the_checkout() {
    let served = folder("served");
    let packaged = repository(&[("charts/probe/large.yaml", "size: large")]);
    let server = FileServer::start(served.clone());
    run(command("helm").arg("package").arg(packaged.join("charts/probe")).current_dir(&served)).success();
    run(command("helm").args(["repo", "index", "."]).current_dir(&served)).success();
    for values in
        ["valuesInline: {nested: {a: inline}}, valuesMerge: merge", "valuesFile: charts/probe-1.0.0/probe/large.yaml"]
    {
        let entry = format!("{{name: probe, repo: '{}', version: 1.0.0, kubeVersion: 1.34.0, {values}}}", server.url());
        let root = repository(&[("kustomization.yaml", &format!("helmCharts: [{entry}]")), ("../state.yaml", "")]);
        let ours = run(&mut render(&root, ".")).objects();
        assert!(!root.join("charts/probe-1.0.0").exists());
        assert_eq!(ours, kustomize_build(&root));
    }
}

#[test]
fn under_argo_cd_a_base_comes_only_from_source_repos() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("remote-base");
    let url = serve(&Repository::new(BASE));
    let source = Repository::new(&[("kustomization.yaml", &format!("resources: ['{url}//base']"))]);

    let project = Project::of(&tenant).with("sourceRepos", json!([source.url()])).create();
    let application = argo.application(&tenant, &source).project(&project).create();
    application.wait_for_error(&url);
    assert!(tenant.get("ConfigMap", "plain").is_null());

    argo.cluster.patch("AppProject", "argocd", &project, json!({"spec": {"sourceRepos": [source.url(), url]}}));
    eventually("the base is deployed", || {
        application.hard_refresh();
        tenant.config("plain", "a") == "b"
    });
}
