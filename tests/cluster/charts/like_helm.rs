//! These servers have quirks, but Helm downloads from them, so the plugin must too.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, WWW_AUTHENTICATE};
use http::{HeaderMap, Method, StatusCode, Uri};
use serde_json::json;

use super::servers::{Behaviour, Registry, WebServer, repository, serve};
use super::{User, parent, rendered};
use crate::rig::{block_on, command};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[track_caller]
fn assert_both_render(repository: &str, version: &str, expected: &str) {
    let user = User::new();
    let chart = parent(repository, version);
    user.helm(&["dependency", "update", "--plain-http", chart.to_str().unwrap()]);
    assert_eq!(rendered(command("helm").arg("template").arg(chart)), expected);
    assert_eq!(rendered(&mut user.render(repository, version)), expected);
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Starts a proxy to a registry and returns its URL. It forwards each request that `intercept` does not answer.
fn in_front_of(
    registry: &Registry,
    intercept: impl Fn(&Uri, &HeaderMap) -> Option<Response> + Clone + Send + Sync + 'static,
) -> String {
    let host = registry.host.clone();
    let handle = move |method: Method, uri: Uri, headers: HeaderMap| async move {
        if let Some(answer) = intercept(&uri, &headers) {
            return answer;
        }
        let answer = client().request(method, format!("http://{host}{uri}")).headers(headers).send().await.unwrap();
        (answer.status(), answer.headers().clone(), answer.bytes().await.unwrap()).into_response()
    };
    format!("{}/shop", serve(axum::Router::new().fallback(handle)).replace("http:", "oci:"))
}

#[test]
fn a_registry_may_be_busy_for_a_while() {
    let registry = Registry::start(&["1.0.0"], &[]);
    let requests = Arc::new(AtomicUsize::new(0));
    let url = in_front_of(&registry, move |_, _| match requests.fetch_add(1, Ordering::Relaxed) % 3 {
        0 => Some(StatusCode::TOO_MANY_REQUESTS.into_response()),
        1 => Some(StatusCode::SERVICE_UNAVAILABLE.into_response()),
        _ => None,
    });
    assert_both_render(&url, "1.0.0", "1.0.0");
}

#[test]
fn a_challenge_may_name_another_scope_than_the_path() {
    let registry = Registry::start(&["1.0.0"], &[]);
    let url = in_front_of(&registry, |uri, headers| {
        if uri.path() == "/token" {
            let token = if uri.query().unwrap().contains("upstream") { "granted" } else { "worthless" };
            return Some(json!({"token": token}).to_string().into_response());
        }
        let realm = format!("http://{}/token", headers[HOST].to_str().unwrap());
        let challenge = format!(r#"Bearer realm="{realm}",service="charts",scope="repository:upstream/web:pull""#);
        let is_granted = headers.get(AUTHORIZATION).is_some_and(|token| token == "Bearer granted");
        (!is_granted).then(|| (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, challenge)]).into_response())
    });
    assert_both_render(&url, "1.0.0", "1.0.0");
}

#[test]
fn a_tag_may_be_short_or_an_image_index() {
    let registry = Registry::start(&["1.2", "1.2.5", "2.0.0", "3.1.4"], &[]);
    assert_both_render(&registry.url, "1.2", "1.2");
    assert_eq!(rendered(&mut User::new().render(&registry.url, "3.1")), "3.1.4");

    let url = format!("http://{}/v2/shop/web/manifests/2.0.0", registry.host);
    let digest = block_on(async {
        let manifest = client().get(&url).header("accept", MANIFEST).send().await.unwrap();
        let digest = manifest.headers()["docker-content-digest"].to_str().unwrap().to_owned();
        let listed = json!({"mediaType": MANIFEST, "digest": digest, "size": manifest.bytes().await.unwrap().len()});
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [listed]}).to_string();
        client().put(&url).header(CONTENT_TYPE, INDEX).body(index).send().await.unwrap().error_for_status().unwrap();
        digest
    });
    assert_both_render(&registry.url, "2.0.0", "2.0.0");

    let by_digest = json!({"repoURL": format!("{}/shop", registry.host), "name": "web", "version": digest});
    assert_eq!(rendered(User::new().render("", "").arg(format!("--param=chart={by_digest}"))), "2.0.0");
}

#[test]
fn the_newest_release_of_an_index_may_have_no_url() {
    let files = repository(&["1.0.0", "1.1.0"]);
    let index = fs::read_to_string(files.join("index.yaml")).unwrap();
    let without_url = index.replace("urls:\n    - web-1.1.0.tgz", "urls: []");
    assert_ne!(without_url, index);
    fs::write(files.join("index.yaml"), without_url).unwrap();
    assert_both_render(&WebServer::start(&files, Behaviour::Public).url, "^1", "1.0.0");
}
