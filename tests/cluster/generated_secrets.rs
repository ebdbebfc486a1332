//! Charts that rely on `lookup` work unchanged, under prune and self-heal.

use serde_json::{Value, json};

use crate::rig::{Application, Argo, FileServer, Repository, Tenant, command, eventually_equal, folder, run};

const CHART: (&str, &str) = ("Chart.yaml", "{apiVersion: v2, name: database, version: 1.2.3}");
const CONSTANT: (&str, &str) = ("templates/constant.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");

const KEEP_PASSWORD: &str = r#"
{{- $existing := lookup "v1" "Secret" .Release.Namespace "database" }}
apiVersion: v1
kind: Secret
metadata:
  name: database
data:
  password: {{ if $existing }}{{ $existing.data.password }}{{ else }}{{ randAlphaNum 24 | b64enc }}{{ end }}
"#;

const CREATE_IF_ABSENT: &str = r#"
{{- if not (lookup "v1" "Secret" .Release.Namespace "database") }}
apiVersion: v1
kind: Secret
metadata:
  name: database
stringData:
  password: {{ randAlphaNum 24 }}
{{- end }}
"#;

#[test]
fn a_generated_password_survives_ten_hard_refreshes() {
    assert_the_secret_stays(KEEP_PASSWORD);
}

#[test]
fn a_secret_that_is_created_if_absent_is_neither_pruned_nor_changed() {
    assert_the_secret_stays(CREATE_IF_ABSENT);
}

#[test]
fn a_password_is_drawn_anew_as_the_docs_say() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("rotated");
    let application = deploy(&argo, &tenant, KEEP_PASSWORD);
    let first = tenant.secret("database", "password");

    application.patch(json!({"spec": {"syncPolicy": {"automated": null}}}));
    application.refresh();
    tenant.delete("Secret", "database");
    application.hard_refresh();
    application.sync();

    let second = tenant.secret("database", "password");
    assert!(second.is_string() && second != first, "{second}");
}

#[test]
fn a_secret_that_another_made_is_not_taken_over() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("foreign");
    tenant.put_secret("database", &[("password", "chosen")]);
    let before = tenant.get("Secret", "database");

    let application = deploy(&argo, &tenant, CREATE_IF_ABSENT);

    assert_eq!(tenant.get("Secret", "database"), before);
    assert_eq!(application.get()["status"]["resources"].as_array().unwrap().len(), 1);
}

#[test]
fn a_chart_from_a_chart_repository_renders_with_lookups() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("packaged");
    tenant.may_read("configmaps");
    tenant.put_config_map("input", &[("key", "first")]);
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: output}, data: {key:
        {{ .Chart.Version }} {{ .Values.size }} {{ (lookup "v1" "ConfigMap" .Release.Namespace "input").data.key }}}}"#;
    let chart = Repository::new(&[CHART, ("values.yaml", "size: small"), ("templates/output.yaml", template)]);
    let packages = folder("packages");
    run(command("helm").current_dir(&packages).arg("package").arg(chart.path())).success();
    run(command("helm").current_dir(&packages).args(["repo", "index", "."])).success();
    let server = FileServer::start(packages);

    let application = argo
        .application(&tenant, &chart)
        .with("spec/source/repoURL", server.url())
        .with("spec/source/path", Value::Null)
        .with("spec/source/chart", "database")
        .with("spec/source/targetRevision", "1.x")
        .parameter("set", json!({"size": "large"}))
        .create();

    eventually_equal("1.2.3 large first", || tenant.config("output", "key"));
    tenant.put_config_map("input", &[("key", "second")]);
    eventually_equal("1.2.3 large second", || tenant.config("output", "key"));

    // Argo CD caches the same version once for each way of asking for it, so the way back leads to older data.
    let ask_for = |version: &str| {
        application.patch(json!({"spec": {"source": {"targetRevision": version}}}));
        application.wait_until("is synced with that version", |application| {
            let sync = &application["status"]["sync"];
            sync["comparedTo"]["source"]["targetRevision"] == version && sync["status"] == "Synced"
        });
    };
    ask_for("1.2.3");
    tenant.put_config_map("input", &[("key", "third")]);
    eventually_equal("1.2.3 large third", || tenant.config("output", "key"));
    ask_for("1.x");
    eventually_equal("1.2.3 large third", || tenant.config("output", "key"));
}

fn assert_the_secret_stays(template: &str) {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("password");
    let application = deploy(&argo, &tenant, template);
    let identity =
        || (tenant.get("Secret", "database")["metadata"]["uid"].take(), tenant.secret("database", "password"));
    let first = identity();
    assert_eq!(first.1.as_str().map(str::len), Some(24));

    for _ in 0..10 {
        application.hard_refresh();
        application.wait_until_synced();
        assert_eq!(identity(), first);
    }
}

fn deploy<'a>(argo: &'a Argo, tenant: &Tenant, template: &str) -> Application<'a> {
    tenant.may_read("secrets");
    let repository = Repository::new(&[CHART, CONSTANT, ("templates/secret.yaml", template)]);
    let application = argo.application(tenant, &repository).create();
    application.wait_until_synced();
    application
}
