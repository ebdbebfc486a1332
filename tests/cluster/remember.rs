//! These tests run the parameter `remember` under prune and self-heal.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use serde_json::{Value, json};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::rig::{
    Application, Argo, Grant, Repository, SidecarOptions, Tenant, block_on, documents, eventually, eventually_equal,
    folder, plugin, run, write_files,
};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
const KEYS: [&str; 5] = ["password", "users", "ca.crt", "tls.crt", "tls.key"];

const SECRET: &str = r#"
{{- $password := randAlphaNum 24 }}
{{- $ca := genCA "shop-ca" 365 }}
{{- $server := genSignedCert "shop" nil (list "shop.example") (int (.Values.days | default 365)) $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: keys
data:
  password: {{ $password | b64enc }}
  users: {{ htpasswd "admin" $password | b64enc }}
  ca.crt: {{ $ca.Cert | b64enc }}
  tls.crt: {{ $server.Cert | b64enc }}
  tls.key: {{ $server.Key | b64enc }}
"#;

const REVISION: (&str, &str) = (
    "templates/revision.yaml",
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: release}, data: {revision: '{{ .Release.Revision }}'}}",
);

fn keys(tenant: &Tenant) -> [Value; 5] {
    KEYS.map(|key| tenant.secret("keys", key))
}

fn remembering<'a>(argo: &'a Argo, tenant: &Tenant, repository: &Repository) -> Application<'a> {
    let application = argo.application(tenant, repository).parameter("remember", "true").create();
    application.wait_until_synced();
    application
}

#[test]
fn generated_values_survive_hard_refreshes_an_upgrade_and_a_restart() {
    let argo = Argo::exclusive();
    let tenant = argo.cluster.tenant("remembered");
    tenant.may_read("secrets");
    let repository = Repository::new(&[CHART, REVISION, ("templates/secret.yaml", SECRET)]);
    let application = remembering(&argo, &tenant, &repository);
    let first = keys(&tenant);
    let assert_settled = |syncs: usize| {
        application.hard_refresh();
        application.wait_until_synced();
        assert_eq!(application.get()["status"]["history"].as_array().unwrap().len(), syncs);
        assert_eq!(keys(&tenant), first);
    };
    let memory = format!("{0}.{0}.memory", application.name);
    let written = tenant.get("Secret", &memory)["metadata"]["resourceVersion"].take();
    for _ in 0..3 {
        assert_settled(1);
    }
    assert_eq!(tenant.get("Secret", &memory)["metadata"]["resourceVersion"], written);
    assert_eq!(tenant.config("release", "revision"), "1");

    let upgraded = SECRET.replace("\ndata:\n", "\ndata:\n  token: {{ randAlphaNum 24 | b64enc }}\n");
    repository.commit(&[("templates/secret.yaml", &format!("{{{{- $unused := randAlphaNum 24 }}}}{upgraded}"))]);
    application.refresh();
    eventually_equal("2", || tenant.config("release", "revision"));
    application.wait_until_synced();
    assert_settled(2);

    argo.replace_sidecar(SidecarOptions::default());
    assert_settled(2);
    assert_eq!(tenant.config("release", "revision"), "2");

    let data = || tenant.get("Secret", &memory)["data"].take();
    let before = data();
    tenant.delete("Secret", &memory);
    eventually_equal(before, data);
}

#[test]
fn a_running_install_is_told_once_and_then_taken_over() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("taken-over");
    let repository = Repository::new(&[CHART, REVISION, ("templates/secret.yaml", SECRET)]);
    let application = argo.application(&tenant, &repository).manual().create();
    application.sync();
    let first = keys(&tenant);
    let told = || Vec::from_iter(application.events().into_iter().filter(|event| event["reason"] == "UnstableOutput"));
    let event = eventually("the Event is there", || told().pop()).to_string();
    assert!(event.contains("Secret keys: data.ca.crt") && event.contains("parameter remember"), "{event}");

    // Each refusal says which right is missing, and nothing is deployed meanwhile.
    let memory = format!("{0}.{0}.memory", application.name);
    application
        .patch(json!({"spec": {"source": {"plugin": {"parameters": [{"name": "remember", "string": "true"}]}}}}));
    application.wait_for_error("cannot read the memory");
    tenant.grant(Grant::of("secrets").named(&memory));
    application.hard_refresh();
    application.wait_for_error("to keep its values");
    tenant.grant(Grant::of("secrets").named("keys"));
    application.hard_refresh();
    eventually("it renders", || application.errors().is_empty());
    application.sync();

    assert_eq!(tenant.get("Secret", &memory)["type"], "argocd-templating.io/memory");
    assert_eq!((keys(&tenant), tenant.config("release", "revision")), (first, json!("2")));
    assert_eq!(told().len(), 1);
}

#[test]
fn a_short_lived_certificate_is_renewed_after_a_restart_and_still_makes_a_handshake() {
    let argo = Argo::exclusive();
    let tenant = argo.cluster.tenant("renewed");
    tenant.may_read("secrets");
    // Like Go, the plugin counts a lifetime in 64 bits of nanoseconds. That wraps, so some count of days gives 36 s.
    let seconds = |days: i64| days.wrapping_mul(86_400_000_000_000) / 1_000_000_000;
    let days =
        (1..).map(|turns: i128| ((turns << 64) / 86_400_000_000_000 + 1) as i64).find(|days| seconds(*days) == 36);
    let values = format!("days: '{}'", days.unwrap());
    let repository = Repository::new(&[CHART, ("values.yaml", &values), ("templates/secret.yaml", SECRET)]);
    let _application = remembering(&argo, &tenant, &repository);
    let sidecar = argo.replace_sidecar(SidecarOptions::default());
    let first = keys(&tenant);

    let renewed = eventually("the certificate is renewed", || Some(keys(&tenant)).filter(|now| now[3] != first[3]));

    assert_eq!((&renewed[..3], &renewed[4]), (&first[..3], &first[4]));
    handshake(renewed.each_ref().map(|text| text.as_str().unwrap().as_bytes()));
    let expiry = || sidecar.metric("argocd_templating_certificate_expiry_timestamp_seconds", &[]);
    eventually("the metric shows the new expiry", || expiry() > jiff::Timestamp::now().as_second() as f64);
}

#[test]
fn values_in_a_kustomize_generator_survive_a_change_of_its_hash() {
    let here = folder("generator");
    let kustomization = "secretGenerator: [{name: keys, envs: [keys.env]}]";
    let render = |users: &str, cluster: &str| {
        let template =
            format!("{{{{#each (splitList \",\" \"{users}\")}}}}\n{{{{this}}}}={{{{randAlpha 20}}}}\n{{{{/each}}}}\n");
        write_files(&here, &[("app/kustomization.yaml", kustomization), ("app/keys.env.hbs", &template)]);
        let arguments = ["render", "app", "--name=shop", "--namespace=shop", "--param=remember=true", cluster];
        let output = run(plugin().current_dir(&here).args(arguments)).success();
        write_files(&here, &[("state.yaml", output.rsplit("---\n").next().unwrap())]);
        documents(&output)[0]["data"].take()
    };
    let first = render("ann,bob", "--offline");
    assert_eq!(render("ann,bob", "--state=state.yaml"), first);
    let second = render("cat,ann,bob", "--state=state.yaml");
    assert_eq!((&second["ann"], &second["bob"]), (&first["ann"], &first["bob"]));
    assert!(second["cat"].is_string() && second["cat"] != first["ann"]);
}

fn handshake([_, _, authority, certificate, key]: [&[u8]; 5]) {
    let provider = Arc::new(default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority).unwrap()).unwrap();
    let client = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions().unwrap();
    let client = TlsConnector::from(Arc::new(client.with_root_certificates(roots).with_no_client_auth()));
    let server = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let chain = vec![CertificateDer::from_pem_slice(certificate).unwrap()];
    let server = server.with_no_client_auth().with_single_cert(chain, PrivateKeyDer::from_pem_slice(key).unwrap());
    let server = TlsAcceptor::from(Arc::new(server.unwrap()));
    let (near, far) = tokio::io::duplex(1 << 16);
    let host = "shop.example".try_into().unwrap();
    block_on(async { tokio::try_join!(client.connect(host, near), server.accept(far)) }).unwrap();
}

#[test]
fn a_render_in_the_middle_of_the_first_sync_keeps_what_that_sync_began_with() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("mid-sync");
    tenant.may_read("secrets");
    tenant.may_read("configmaps");
    let guarded = r#"
{{- if not (lookup "v1" "Secret" .Release.Namespace "first") }}
apiVersion: v1
kind: Secret
metadata: {name: first, annotations: {helm.sh/hook: pre-install}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: second}
data: {token: {{ randAlpha 24 }}}
{{- end }}
"#;
    // No Job runs here, so this hook holds the sync before it has written the memory.
    let job = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: wait, annotations: {helm.sh/hook: pre-install}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: wait, image: none}]}}}
"#;
    let repository = Repository::new(&[CHART, ("templates/guarded.yaml", guarded), ("templates/job.yaml", job)]);
    let application = argo.application(&tenant, &repository).parameter("remember", "true").manual().create();
    let token = || {
        let manifests = documents(&run(argo.cli().args(["app", "manifests", &application.name])).success());
        manifests.into_iter().find(|object| object["kind"] == "ConfigMap").unwrap()["data"]["token"].take()
    };
    application.wait_until("is compared", |application| application["status"]["sync"]["status"] == "OutOfSync");
    let first = token();

    application.patch(json!({"operation": {"sync": {}}}));
    eventually("the first hook is made", || tenant.get("Secret", "first").is_object());
    application.hard_refresh();

    assert_eq!((application.errors(), token()), (String::new(), first));
}
