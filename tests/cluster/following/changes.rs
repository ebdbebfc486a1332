//! These tests check which changes in the cluster reach an Application.

use serde_json::json;

use super::*;
use crate::rig::{Grant, SidecarOptions, run, unique};

#[test]
fn an_object_that_appears_changes_and_goes_is_followed() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "followed");
    tenant.delete("ConfigMap", "input");
    let application = argo.application(&tenant, &copying()).create();
    expect_output(&tenant, "none");

    for value in ["appeared", "changed"] {
        put_input(&tenant, value);
        expect_output(&tenant, value);
    }
    tenant.delete("ConfigMap", "input");
    expect_output(&tenant, "none");
    let note = format!("ConfigMap {}/input changed. In the output: ConfigMap output data.value", tenant.namespace);
    assert_eq!(expect_event(&application, "Refreshed"), note);

    settle(&argo, &application);
    let table = run(argo.cluster.kubectl().args(["get", "renders", "-n", "argocd"])).success();
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    assert_eq!(rows.next().unwrap(), ["NAME", "APPLICATION", "READS", "STATE", "LAST", "REFRESH", "AGE"]);
    assert!(rows.any(|row| row.len() == 6 && row[1..4] == [&application.name, "1", "Current"]), "{table}");
}

#[test]
fn a_listed_object_that_comes_or_goes_is_followed_from_any_namespace_and_source() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "listed");
    let mirror = r#"
{{- range (lookup "v1" "ConfigMap" .Release.Namespace "" "mirror=yes").items }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .metadata.name }}-mirror"}}
{{- end }}"#;
    let repository = Repository::new(&[("copy/output.yaml", COPY), ("mirror/all.yaml", mirror)]);
    let application = argo.application(&tenant, &repository).in_namespace(&tenant.namespace);
    let _application = application.sources(&["copy", "mirror"]).create();
    expect_output(&tenant, "first");

    tenant.apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": {"mirror": "yes"}}}),
    );
    eventually("the mirror is made", || !tenant.get("ConfigMap", "a-mirror").is_null());
    tenant.delete("ConfigMap", "a");
    eventually("the mirror is pruned", || tenant.get("ConfigMap", "a-mirror").is_null());
    put_input(&tenant, "second");
    expect_output(&tenant, "second");
}

#[test]
fn a_field_that_was_not_read_refreshes_nothing_whatever_the_template_draws() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "unread");
    let drawing =
        format!("{COPY}  drawn: '{{{{ randAlphaNum 20 }}}} {{{{ now }}}} {{{{ genPrivateKey \"ecdsa\" | sha1sum }}}}'");
    let application = argo.application(&tenant, &Repository::new(&[("output.yaml", &drawing)])).create();
    let before = settle(&argo, &application);

    for beat in 0..100 {
        tenant.put_config_map("input", &[("value", "first"), ("heartbeat", &beat.to_string())]);
    }
    eventually("the change has been tried", || trial_lookups(&argo, &application) > 0);
    expect_no_refresh(&application, before);
    let trials = trial_lookups(&argo, &application);
    assert!((1..50).contains(&trials), "{trials} trials");

    put_input(&tenant, "second");
    expect_output(&tenant, "second");
}

#[test]
fn each_change_in_a_row_has_an_event_that_names_fields_and_no_value() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("explained");
    tenant.may_read("secrets");
    let template = r#"{apiVersion: v1, kind: Secret, metadata: {name: output},
      data: {{ (lookup "v1" "Secret" .Release.Namespace "input").data | toJson }} }"#;
    let put = |zone, tier| tenant.put_secret("input", &[("zone", zone), ("tier", tier)]);
    put("northern", "golden");
    let application = argo.application(&tenant, &Repository::new(&[("output.yaml", template)])).create();
    settle(&argo, &application);

    put("southern", "golden");
    eventually_equal("southern", || tenant.secret("output", "zone"));
    put("southern", "silver");
    let note = |key| format!("Secret {}/input changed. In the output: Secret output data.{key}", tenant.namespace);
    eventually_equal(vec![note("zone"), note("tier")], || {
        application.events().iter().map(|event| event["message"].clone()).collect::<Vec<_>>()
    });
    settle(&argo, &application);
    eventually_equal(note("tier"), || records(&argo, &application)[0]["status"]["lastRefreshCause"]["note"].clone());
}

#[test]
fn the_trials_of_one_account_share_their_answers() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("churning");
    tenant.may_read("podtemplates");
    let count = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"},
      data: {count: "{{ len (lookup "v1" "PodTemplate" .Release.Namespace "").items }}"}}"#;
    let touch = || {
        let metadata = json!({"name": "churning", "annotations": {"beat": unique("beat")}});
        let template = json!({"spec": {"containers": [{"name": "a", "image": "a"}]}});
        tenant.apply(json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template}));
    };
    touch();
    let repository = Repository::new(&[("count.yaml", count)]);
    let applications = [(); 6].map(|()| argo.application(&tenant, &repository).create());
    applications.iter().for_each(|application| assert_eq!(settle(&argo, application), 0));
    // No other test lists this kind.
    let labels = [r#"verb="LIST""#, r#"resource="podtemplates""#, r#"scope="namespace""#];
    let lists = || argo.cluster.metric("apiserver_request_total", &labels);
    let before = lists();

    eventually("each Application has had three trials", || {
        touch();
        applications.iter().all(|application| trial_lookups(&argo, application) >= 3)
    });
    let lists = lists() - before;
    assert!((1.0..=12.0).contains(&lists), "{lists} lists for 18 trials");
}

#[test]
fn the_arrival_of_a_charts_own_secret_changes_nothing() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("own-secret");
    tenant.may_read("secrets");
    let secret = r#"
{{- $live := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ dig "data" "password" (randAlphaNum 24 | b64enc) $live }}"#;
    let files = [("Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0"), ("templates/login.yaml", secret)];
    let application = argo.application(&tenant, &Repository::new(&files)).create();
    let password = eventually("the Secret is there", || tenant.secret("login", "password").as_str().map(str::to_owned));

    eventually("the arrival has been tried", || trial_lookups(&argo, &application) > 0);
    holds_for(QUIET, "the password stays", || tenant.secret("login", "password") == *password);
    assert!(settle(&argo, &application) <= 1);
}

#[test]
fn the_last_of_a_burst_wins() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "burst");
    let application = argo.application(&tenant, &copying()).create();
    let before = settle(&argo, &application);

    (1..=50).for_each(|value| put_input(&tenant, &value.to_string()));
    expect_output(&tenant, "50");
    assert!(settle(&argo, &application) - before < 25);
}

#[test]
fn a_change_that_lands_during_a_refresh_is_not_lost() {
    let argo = Argo::shared();
    let tenant = tenant(&argo, "during");
    let slow = format!("{COPY}{BUSY}");
    let application = argo.application(&tenant, &Repository::new(&[("output.yaml", &slow)])).create();
    settle(&argo, &application);
    let is_read = |entry: &&Value| entry["application"] == *application.name && entry["trial"] == false;
    let reads = || argo.sidecar().broker.log_entries().iter().filter(is_read).count();
    let before = reads();

    put_input(&tenant, "second");
    eventually("the refresh has read the input", || reads() > before);
    put_input(&tenant, "third");
    expect_output(&tenant, "third");
}

#[test]
fn a_failed_render_recovers_when_what_it_lacked_is_made() {
    let argo = Argo::shared();
    let tenant = argo.cluster.namespace(&unique("lacking"));
    let strict = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: output},
      data: {value: {{ fromConfigMap .Release.Namespace "input" "value" }} }}"#;
    let application = argo.application(&tenant, &Repository::new(&[("output.yaml", strict)])).create();

    application.wait_for_error("kubectl create serviceaccount");
    tenant.create_account();
    application.wait_for_error("RoleBinding");
    assert!(expect_event(&application, "LookupRefused").contains("argocd-templating"));
    tenant.may_read("configmaps");
    application.wait_for_error("not found");
    eventually("Argo CD has cached the error", || {
        application.refresh();
        application.errors().contains("(cached)")
    });
    put_input(&tenant, "at last");
    expect_output(&tenant, "at last");
}

#[test]
fn a_kind_that_is_not_defined_yet_is_waited_for() {
    // A new kind changes the cache key of every Application on the cluster.
    let argo = Argo::exclusive();
    let tenant = argo.cluster.tenant("undefined");
    tenant.grant(Grant::of("gadgets.late.example"));
    let count = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: output},
      data: {value: "{{ len (lookup "late.example/v1" "Gadget" "" "").items }}"}}"#;
    let application = argo.application(&tenant, &Repository::new(&[("output.yaml", count)])).create();
    application.wait_for_error("late.example");

    argo.cluster.define("late.example/v1", "Gadget", "Namespaced");
    expect_output(&tenant, "0");
    tenant.apply(json!({"apiVersion": "late.example/v1", "kind": "Gadget", "metadata": {"name": "one"}}));
    expect_output(&tenant, "1");
}

#[test]
fn watches_end_at_the_next_token_once_their_binding_is_gone() {
    let argo = Argo::exclusive();
    let sidecar = argo.replace_sidecar(SidecarOptions::default().broker(&["--token-renewal=2s"]));
    let tenant = argo.cluster.tenant("revoked");
    let binding = tenant.may_read("configmaps");
    let application = argo.application(&tenant, &copying()).create();
    settle(&argo, &application);
    assert_eq!(watches(&sidecar, "open"), 1.0);

    binding.revoke();
    eventually_equal(0.0, || watches(&sidecar, "open"));
    application.wait_for_error("RoleBinding");
    assert_eq!(tenant.config("output", "value"), "none");

    put_input(&tenant, "meanwhile");
    binding.restore();
    expect_output(&tenant, "meanwhile");
}

#[test]
fn applications_of_one_account_share_a_watch_and_a_copy_and_leave_nothing_behind() {
    let argo = Argo::exclusive();
    let sidecar = argo.replace_sidecar(SidecarOptions::default().broker(&["--max-watches=1"]));
    let tenant = tenant(&argo, "leaving");
    let two = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"},
      data: {found: "{{ len (lookup "v1" "ConfigMap" .Release.Namespace "a") }}{{ len (lookup "v1" "ConfigMap" .Release.Namespace "b") }}"}}"#;
    let repository = Repository::new(&[("two.yaml", two), ("plain/none.yaml", "")]);
    let [deleted, switched] = [(); 2].map(|()| argo.application(&tenant, &repository).create());
    settle(&argo, &deleted);
    settle(&argo, &switched);
    eventually_equal((1.0, 1.0), || (watches(&sidecar, "open"), watches(&sidecar, "polled")));
    assert_eq!(sidecar.kept_files(), 3, "one copy of the files, and a request for each");

    argo.cluster.delete("Application", "argocd", &deleted.name);
    switched.patch(json!({"spec": {"source": {"path": "plain", "plugin": null}}}));
    eventually("no record is left", || records(&argo, &deleted).is_empty() && records(&argo, &switched).is_empty());
    eventually_equal((0.0, 0.0, 0), || (watches(&sidecar, "open"), watches(&sidecar, "polled"), sidecar.kept_files()));
}
