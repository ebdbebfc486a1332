//! These tests script what a real API server will not do on demand: faults, expiry and stray answers.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use futures::{Stream, StreamExt, stream};
use http::HeaderMap;
use serde_json::{Value as Json, json};

use super::exchange::JSON;
use super::mutex::lock;
use super::*;

/// Mints numbered tokens, knows two kinds, and answers lists and watches from a script. After that it hangs.
#[derive(Clone, Default)]
struct MockServer {
    url: String,
    script: Arc<Mutex<VecDeque<Reply>>>,
    /// Records every request's URI and headers.
    requests: Arc<Mutex<Vec<(String, HeaderMap)>>>,
}

enum Reply {
    Body(Json),
    Status(u16),
    /// The events are sent in small pieces. The answer then stays open for the given time.
    Events(Vec<Json>, Duration),
}

impl MockServer {
    async fn new(script: impl IntoIterator<Item = Reply>) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, script: Arc::new(Mutex::new(script.into_iter().collect())), ..Self::default() };
        let router = axum::Router::new().fallback(Self::answer).with_state(server.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        server
    }

    async fn answer(State(server): State<Self>, request: Request) -> Response {
        lock(&server.requests).push((request.uri().to_string(), request.headers().clone()));
        let config_maps =
            json!({"name": "configmaps", "kind": "ConfigMap", "namespaced": true, "verbs": ["list", "watch"]});
        let gauges = json!({"name": "gauges", "kind": "Gauge", "verbs": ["list"]});
        let reply = match request.uri().path() {
            "/api/v1" => Some(Reply::Body(json!({"groupVersion": "v1", "resources": [config_maps, gauges]}))),
            path if path.contains("/nobody/") => Some(Reply::Status(404)),
            path if path.ends_with("/token") => {
                Some(Reply::Body(json!({"status": {"token": format!("minted-{}", server.sent("/token").len())}})))
            }
            _ => lock(&server.script).pop_front(),
        };
        let (code, body) = match reply {
            None => std::future::pending().await,
            Some(Reply::Body(body)) => (200, Body::from(body.to_string())),
            Some(Reply::Status(code)) => (code, Body::from(json!({"kind": "Status", "message": "no"}).to_string())),
            Some(Reply::Events(events, open_for)) => {
                let text: String = events.iter().map(|event| format!("{event}\n")).collect();
                let pieces: Vec<_> = text.as_bytes().chunks(70).map(<[u8]>::to_vec).collect();
                let end = stream::once(tokio::time::sleep(open_for)).map(|()| Vec::new());
                (200, Body::from_stream(stream::iter(pieces).chain(end).map(Ok::<_, Infallible>)))
            }
        };
        Response::builder().status(code).body(body).unwrap()
    }

    fn config(&self) -> kube::Config {
        let mut config = kube::Config::new(self.url.parse().unwrap());
        config.accept_invalid_certs = true;
        config.auth_info.token = Some("ours".into());
        config.auth_info.impersonate = Some("admin".into());
        config
    }

    fn account(&self) -> Account {
        let options = Options { reopen_after: Duration::from_secs(1), ..Options::default() };
        Cluster::new(self.config(), &options).unwrap().account("shop")
    }

    /// Returns the requests whose URI holds this text.
    fn sent(&self, text: &str) -> Vec<(String, HeaderMap)> {
        lock(&self.requests).iter().filter(|(uri, _)| uri.contains(text)).cloned().collect()
    }

    fn tokens_on(&self, text: &str) -> Vec<String> {
        self.sent(text).iter().map(|(_, headers)| headers["authorization"].to_str().unwrap().to_owned()).collect()
    }
}

fn object(name: &str, version: u32) -> Json {
    json!({"metadata": {"name": name, "namespace": "shop", "uid": name, "resourceVersion": version.to_string()}})
}

fn page(items: &[Json], next: &str) -> Reply {
    Reply::Body(
        json!({"kind": "ConfigMapList", "metadata": {"resourceVersion": "10", "continue": next}, "items": items}),
    )
}

fn event(kind: &str, object: Json) -> Json {
    json!({"type": kind, "object": object})
}

fn maps(name: &str) -> Query {
    Query::new("v1", "ConfigMap", "shop", name)
}

async fn read(script: impl IntoIterator<Item = Reply>, name: &str) -> Result<Json, Cause> {
    let reading = MockServer::new(script).await.account().read(&maps(name), 1000).await.map_err(|error| error.cause)?;
    Ok(reading.json.map_or(Json::Null, |json| serde_json::from_slice(&json).unwrap()))
}

fn seen(objects: &[(&str, u32)], changed: Option<&str>) -> Observation {
    let mut fingerprint = Fingerprint::default();
    objects.iter().for_each(|(name, version)| fingerprint.add(Fingerprint::of(name, &version.to_string())));
    Observation::Seen { fingerprint, changed: changed.map(|name| format!("ConfigMap shop/{name}")), is_polled: false }
}

fn polled(objects: &[(&str, u32)]) -> Observation {
    let Observation::Seen { fingerprint, .. } = seen(objects, None) else { unreachable!() };
    Observation::Seen { fingerprint, changed: None, is_polled: true }
}

fn quiet_watch() -> Reply {
    Reply::Events(Vec::new(), Duration::from_secs(60))
}

async fn first(count: usize, observations: impl Stream<Item = Observation>) -> Vec<Observation> {
    tokio::time::timeout(Duration::from_secs(60), observations.take(count).collect()).await.unwrap()
}

#[tokio::test]
async fn a_list_starts_over_when_its_continue_token_has_expired() {
    let script = [
        page(&[object("gone", 1)], "old"),
        Reply::Status(410),
        page(&[object("a", 2)], "new"),
        page(&[], "newer"),
        page(&[object("b", 3)], ""),
    ];
    let list = read(script, "").await.unwrap();
    let typed =
        |name, version| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": object(name, version)["metadata"]});
    assert_eq!(list["items"], json!([typed("a", 2), typed("b", 3)]));
}

#[tokio::test]
async fn only_not_found_is_empty() {
    assert_eq!(read([page(&[], "")], "a").await, Ok(Json::Null));
    assert_eq!(read([page(&[object("other", 1)], "")], "a").await, Ok(Json::Null));
    assert_eq!(read([Reply::Status(403)], "a").await, Err(Cause::Forbidden));
    assert_eq!(read([Reply::Body(json!({"kind": "Status"}))], "a").await, Err(Cause::Unreachable));
    assert_eq!(read([401, 401].map(Reply::Status), "a").await, Err(Cause::Unreachable));
    assert_eq!(read([500, 502, 503, 504, 429].map(Reply::Status), "a").await, Err(Cause::Unreachable));
    assert_eq!(read([page(&vec![object("a", 1); 9], "")], "").await, Err(Cause::TooLarge));
}

#[tokio::test]
async fn a_busy_server_is_asked_again() {
    let found = read([Reply::Status(429), Reply::Status(503), page(&[object("a", 1)], "")], "a").await;
    assert_eq!(found.unwrap()["metadata"]["name"], "a");
}

#[tokio::test]
async fn reads_share_a_token_until_it_is_rejected_and_never_carry_ours() {
    let server = MockServer::new([page(&[], ""), page(&[], ""), Reply::Status(401), page(&[], "")]).await;
    let account = server.account();
    let query = maps("a");
    let (one, other) = tokio::join!(account.read(&query, 1000), account.read(&query, 1000));
    assert!(one.is_ok() && other.is_ok() && account.read(&query, 1000).await.is_ok());
    assert_eq!(server.tokens_on("/token"), ["Bearer ours"; 2]);
    assert_eq!(server.tokens_on("/configmaps"), [1, 1, 1, 2].map(|number| format!("Bearer minted-{number}")));
    assert!(server.sent("/configmaps").iter().all(|(_, headers)| !headers.contains_key("impersonate-user")));
}

#[tokio::test]
async fn a_token_goes_with_the_last_handle_on_its_account() {
    let server = MockServer::new([page(&[], ""), page(&[], ""), page(&[], "")]).await;
    let cluster = Cluster::new(server.config(), &Options::default()).unwrap();
    let mut kept = Some(cluster.account("shop"));
    for mints in [1, 1, 2] {
        assert!(cluster.account("shop").read(&maps("a"), 1000).await.is_ok());
        assert_eq!(server.sent("/token").len(), mints);
        kept.take_if(|_| server.sent("/configmaps").len() == 2);
    }
}

#[tokio::test]
async fn a_missing_account_is_counted_and_explained() {
    let server = MockServer::new([]).await;
    let options = Options::default();
    let cluster = Cluster::new(server.config(), &options).unwrap();
    for (namespace, advice) in [("nobody", "kubectl create serviceaccount"), ("../x", "no namespace's name")] {
        let error = cluster.account(namespace).read(&maps("a"), 1000).await.err().unwrap();
        assert!(error.cause == Cause::NoAccount && error.message.contains(advice), "{error}");
    }
    assert_eq!((options.token_failures.get(), server.sent("/").len()), (2, 1));
}

#[tokio::test]
async fn a_watch_resumes_where_it_ended_and_lists_again_when_it_cannot() {
    let changes = vec![
        event("ADDED", object("b", 11)),
        event("MODIFIED", object("a", 12)),
        event("BOOKMARK", json!({"metadata": {"resourceVersion": "20"}})),
    ];
    let expiry = vec![event("DELETED", object("a", 21)), event("ERROR", json!({"kind": "Status", "code": 410}))];
    let script = [
        page(&[object("a", 1)], ""),
        Reply::Events(changes, Duration::from_secs(1)),
        Reply::Events(expiry, Duration::from_secs(60)),
        page(&[object("c", 30)], ""),
        quiet_watch(),
    ];
    let server = MockServer::new(script).await;
    let expected = [
        seen(&[("a", 1)], None),
        seen(&[("a", 1), ("b", 11)], Some("b")),
        seen(&[("a", 12), ("b", 11)], Some("a")),
        seen(&[("b", 11)], Some("a")),
        seen(&[("c", 30)], None),
    ];
    assert_eq!(first(5, server.account().watch(maps(""))).await, expected);
    let watches = server.sent("watch=true");
    assert!(watches[0].0.contains("resourceVersion=10&") && watches[1].0.contains("resourceVersion=20&"));
    assert!(
        server.sent("/configmaps").iter().all(|(_, headers)| headers["accept"].to_str().unwrap().contains("Metadata"))
    );
}

#[tokio::test]
async fn a_watch_reports_each_cause_once_and_polls_where_it_may_only_list() {
    let forbidden = || Reply::Status(403);
    let list = |version| page(&[object("a", version)], "");
    let server = MockServer::new([forbidden(), forbidden(), list(1), forbidden(), list(2), quiet_watch()]).await;
    let observations = first(3, server.account().watch(maps("a"))).await;
    assert!(matches!(&observations[0], Observation::Failed(error) if error.cause == Cause::Forbidden));
    assert_eq!(observations[1..], [polled(&[("a", 1)]), seen(&[("a", 2)], None)]);
}

#[tokio::test]
async fn a_poll_tells_of_every_list_with_the_fingerprint_of_a_read() {
    let server = MockServer::new([1, 2, 3].map(|_| page(&[object("a", 1), object("b", 2)], ""))).await;
    let fingerprint = server.account().read(&maps(""), 1000).await.unwrap().fingerprint;
    let observations = first(2, server.account().poll(maps(""), Duration::ZERO)).await;
    assert_eq!(observations, vec![Observation::Seen { fingerprint, changed: None, is_polled: true }; 2]);
    assert!(server.sent("watch=true").is_empty());
}

#[tokio::test]
async fn a_kind_without_watch_or_versions_is_polled_and_compared_by_content() {
    let gauge = |load| page(&[json!({"metadata": {"name": "a"}, "load": load})], "");
    let server = MockServer::new([1, 1, 2].map(gauge)).await;
    let observations = first(3, server.account().watch(Query::new("v1", "Gauge", "", "a"))).await;
    assert!(observations.iter().all(|observation| matches!(observation, Observation::Seen { is_polled: true, .. })));
    assert!(observations[0] == observations[1] && observations[1] != observations[2]);
    assert!(server.sent("/gauges").iter().all(|(uri, headers)| !uri.contains("watch") && headers["accept"] == JSON));
}

#[tokio::test]
async fn our_own_reads_are_tried_again_too() {
    let server =
        MockServer::new([Reply::Status(429), Reply::Body(json!(7)), Reply::Status(404), Reply::Status(403)]).await;
    let cluster = Cluster::new(server.config(), &Options::default()).unwrap();
    for expected in [Ok(Some(7)), Ok(None), Err("403 Forbidden: no".to_owned())] {
        assert_eq!(cluster.get::<u8>("/seven").await, expected);
    }
}

fn kubeconfig(server: &MockServer, user: Json) -> String {
    let cluster = json!({"server": server.url, "insecure-skip-tls-verify": true});
    json!({
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "only", "context": {"cluster": "c", "user": "u"}}],
    })
    .to_string()
}

#[tokio::test]
async fn watches_follow_a_fleet_s_kubeconfig_as_it_changes() {
    let old = MockServer::new([page(&[], ""), quiet_watch()]).await;
    let new = MockServer::new([page(&[object("a", 1)], ""), quiet_watch()]).await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("east");
    let fleet = Fleet::new(Some(folder.path().into()), Options::default());
    std::fs::write(&file, kubeconfig(&old, json!({"token": "old"}))).unwrap();
    assert!(fleet.reload().await && !fleet.reload().await);
    assert_eq!(fleet.find(&format!("{}/", old.url)).unwrap().unwrap().name, "east");
    let mut watch = Box::pin(fleet.find("east").unwrap().unwrap().cluster.account("shop").watch(maps("a")));
    assert_eq!(first(1, &mut watch).await, [seen(&[], None)]);

    std::fs::write(&file, kubeconfig(&new, json!({"token": "new"}))).unwrap();
    assert!(fleet.reload().await);
    assert_eq!(first(1, &mut watch).await, [seen(&[("a", 1)], None)]);
    assert_eq!(new.tokens_on("/token"), ["Bearer new"]);

    std::fs::remove_file(&file).unwrap();
    assert!(fleet.reload().await && fleet.find("east").unwrap().is_none());
    assert!(matches!(&first(1, &mut watch).await[0], Observation::Failed(error) if error.cause == Cause::Refused));
}

#[tokio::test]
async fn bad_credentials_harm_no_other_cluster_and_are_never_quoted() {
    let server = MockServer::new([page(&[], "")]).await;
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let credential = json!({"kind": "ExecCredential", "status": {"token": "from-exec"}});
    for (name, script) in [
        ("working", format!("echo '{credential}'")),
        ("failing", "echo hunter2; echo hunter2 >&2; exit 3".into()),
        ("garbled", "echo 'status: [hunter2'".into()),
        ("hanging", format!("while [ -d {} ]; do sleep 1; done", folder.path().display())),
    ] {
        write(name, &kubeconfig(&server, json!({"exec": {"command": "sh", "args": ["-c", script]}})));
    }
    write("broken", "users:\n- user: {token: hunter2\n  name: [");
    let fleet = Fleet::new(Some(folder.path().into()), Options::default());
    fleet.reload().await;
    let read = async |name| fleet.find(name)?.unwrap().cluster.account("shop").read(&maps("a"), 1000).await;

    let others = async { tokio::join!(read("working"), read("failing"), read("garbled"), read("broken")) };
    let (working, failing, garbled, broken) = tokio::select! {
        biased;
        _ = read("hanging") => panic!("the hanging provider came to an end"),
        others = others => others,
    };
    assert!(working.is_ok());
    assert_eq!(server.tokens_on("/token"), ["Bearer from-exec"]);
    for (outcome, phrase) in [(failing, "exit status: 3"), (garbled, "no ExecCredential"), (broken, "are unusable")] {
        let message = outcome.err().unwrap().message;
        assert!(message.contains(phrase) && !message.contains("hunter2"), "{message}");
    }
}
