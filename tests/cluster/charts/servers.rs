//! The download tests use these charts that Helm packaged, a web server that keeps a log, and Docker's registry.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::response::{IntoResponse, Redirect, Response};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode, Uri};
use serde_json::json;
use tokio::net::TcpListener;

use crate::rig::{Process, block_on, command, folder, free_port, plugin, run, write_files};

/// Encodes `bob:hunter2` in base64, as a header and Docker's files have it.
pub const BOB: &str = "Ym9iOmh1bnRlcjI=";

/// Creates a folder with an index and the chart `web` in each version. The chart renders its version into a ConfigMap.
pub fn repository(versions: &[&str]) -> PathBuf {
    let source = folder("web");
    let packaged = folder("repository");
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {version: '{{ .Chart.Version }}'}}";
    write_files(
        &source,
        &[("Chart.yaml", "{apiVersion: v2, name: web, version: 0.0.0}"), ("templates/a.yaml", template)],
    );
    for version in versions {
        run(command("helm").args(["package", "--version", version]).arg(&source).current_dir(&packaged)).success();
    }
    index(&packaged, "");
    packaged
}

/// Writes the index again, with the archives under `url`.
pub fn index(repository: &Path, url: &str) {
    run(command("helm").args(["repo", "index", "--url", url]).arg(repository)).success();
}

/// Renders a template with the plugin and returns the text, so that tests can check that other programs accept it.
pub fn evaluate(template: &str) -> String {
    let source = folder("template");
    let carrier = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {text: {{ include `a` . | toJson }} }}";
    write_files(&source, &[("a.yaml", &["{{ define `a` }}", template, "{{ end }}", carrier].concat())]);
    run(plugin().args(["render", "--offline"]).arg(source)).objects()[0]["data"]["text"].as_str().unwrap().to_owned()
}

/// Creates a folder with `ca.pem`, and with `cert.pem` and `key.pem` for 127.0.0.1.
pub fn certificates() -> PathBuf {
    let pems = evaluate(
        "{{ $ca := genCA `root` 1 }}{{ $own := genSignedCert `own` (list `127.0.0.1`) nil 1 $ca }}\
         {{ $ca.Cert }}|{{ $own.Cert }}|{{ $own.Key }}",
    );
    let files = folder("certificates");
    write_files(&files, &Vec::from_iter(["ca.pem", "cert.pem", "key.pem"].into_iter().zip(pems.split('|'))));
    files
}

pub enum Behaviour {
    Public,
    /// Answers anyone, but takes half a second for each answer.
    Slow,
    /// Answers only Bob, except at a registry's root, `/v2/`.
    Private,
    /// Answers only Bob, and redirects requests for archives to this URL.
    Redirecting(String),
}

/// Serves a folder, also as an HTTP proxy for any server, until the tests end.
pub struct WebServer {
    pub url: String,
    log: Arc<Mutex<Vec<String>>>,
}

impl WebServer {
    pub fn start(files: &Path, behaviour: Behaviour) -> Self {
        let log = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::new((files.to_owned(), behaviour, log.clone()));
        let handle = move |uri: Uri, headers: HeaderMap| {
            let (files, behaviour, log) = &*shared;
            let is_bob = headers.get(AUTHORIZATION).is_some_and(|given| *given == format!("Basic {BOB}"));
            log.lock().unwrap().push(format!("{}{}", if is_bob { "bob " } else { "" }, uri.path()));
            let delay = Duration::from_millis(if matches!(behaviour, Behaviour::Slow) { 500 } else { 0 });
            let answer = answer(files, behaviour, uri.path(), is_bob);
            async move {
                tokio::time::sleep(delay).await;
                answer
            }
        };
        Self { url: serve(axum::Router::new().fallback(handle)), log }
    }

    /// Returns the paths requested since the last call, each prefixed with `bob` if his password came with it.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

/// Serves on loopback until the tests end, and returns the URL.
pub fn serve(router: axum::Router) -> String {
    let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    block_on(async { drop(tokio::spawn(axum::serve(listener, router).into_future())) });
    url
}

fn answer(files: &Path, behaviour: &Behaviour, path: &str, is_bob: bool) -> Response {
    match behaviour {
        _ if path == "/v2/" => StatusCode::OK.into_response(),
        Behaviour::Private | Behaviour::Redirecting(_) if !is_bob => StatusCode::UNAUTHORIZED.into_response(),
        Behaviour::Redirecting(url) if path.ends_with(".tgz") => {
            Redirect::temporary(&format!("{url}{path}")).into_response()
        }
        _ => fs::read(files.join(&path[1..])).or(Err(StatusCode::NOT_FOUND)).into_response(),
    }
}

pub struct Registry {
    pub process: Process,
    pub host: String,
    pub url: String,
    pub storage: PathBuf,
}

impl Registry {
    /// Has Helm push the versions of `web` to an open registry, and then restarts the registry with `settings`.
    pub fn start(versions: &[&str], settings: &[(&str, &str)]) -> Self {
        let storage = folder("registry");
        let port = free_port();
        let host = format!("127.0.0.1:{port}");
        let configuration =
            json!({"version": 0.1, "http": {"addr": host}, "storage": {"filesystem": {"rootdirectory": storage}}});
        write_files(&storage, &[("config.yaml", &configuration.to_string())]);
        let serve = |settings: &[(&str, &str)]| {
            let mut server: Command = command("docker-registry");
            server.arg("serve").arg(storage.join("config.yaml")).envs(settings.iter().copied());
            let process = Process::listening("registry", server, port);
            process.start();
            process
        };
        let url = format!("oci://{host}/shop");
        let packaged = repository(versions);
        let open = serve(&[]);
        for version in versions {
            let archive = packaged.join(format!("web-{version}.tgz"));
            run(command("helm").args(["push", "--plain-http"]).arg(archive).arg(&url)).success();
        }
        open.kill();
        Self { process: serve(settings), host, url, storage }
    }

    /// Starts a registry that admits only Bob. His login also shows that Go's bcrypt accepts what `htpasswd` makes.
    pub fn private(versions: &[&str]) -> Self {
        let file = folder("passwords").join("htpasswd");
        fs::write(&file, evaluate("{{ htpasswd `bob` `hunter2` }}")).unwrap();
        let path = file.to_str().unwrap();
        Self::start(versions, &[("REGISTRY_AUTH_HTPASSWD_REALM", "charts"), ("REGISTRY_AUTH_HTPASSWD_PATH", path)])
    }
}
