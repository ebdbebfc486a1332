//! Argo CD prunes what a render leaves out, so a lookup that cannot be answered must fail the render.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use http::Method;
use rustix::process::Signal;
use serde_json::Value;

use crate::rig::{
    Application, Argo, Granted, Link, Repository, SidecarOptions, Tenant, eventually, eventually_equal, holds_for, run,
};

#[test]
fn a_forbidden_lookup_fails_with_the_role_that_would_allow_it() {
    let argo = Argo::shared();
    let deployed = Deployed::on(&argo);

    deployed.right.revoke();

    let error = deployed.fails_and_prunes_nothing("kind: RoleBinding");
    for part in [&*deployed.tenant.namespace, "argocd-templating", "list", "input", "kind: Role"] {
        assert!(error.contains(part), "{part} is not in: {error}");
    }
    deployed.right.restore();
    deployed.renders_live_data();
}

#[test]
fn a_missing_account_fails_with_the_way_to_create_it() {
    let argo = Argo::shared();
    let tenant = argo.cluster.tenant("no-account");
    tenant.may_read("configmaps");
    tenant.delete_account();

    let application = argo.application(&tenant, &Repository::new(&FILES)).create();

    let error = application.wait_for_error("create serviceaccount argocd-templating");
    assert!(error.contains(&tenant.namespace), "{error}");
    assert_eq!(tenant.get("ConfigMap", "constant"), Value::Null);
}

#[test]
fn a_deleted_account_fails_until_it_is_created_again() {
    let argo = Argo::shared();
    let deployed = Deployed::on(&argo);

    deployed.after_its_tokens_are_refused(|| deployed.tenant.delete_account());

    deployed.fails_and_prunes_nothing("create serviceaccount argocd-templating");
    deployed.tenant.create_account();
    deployed.renders_live_data();
}

#[test]
fn a_token_of_a_replaced_account_is_renewed() {
    let argo = Argo::shared();
    let deployed = Deployed::on(&argo);

    deployed.after_its_tokens_are_refused(|| {
        deployed.tenant.delete_account();
        deployed.tenant.create_account();
    });

    let source = Repository::new(&FILES);
    let output = run(&mut argo.sidecar().generate("another", &deployed.tenant, source.path())).success();
    assert!(output.contains("key: first"), "{output}");
    deployed.renders_live_data();
}

#[test]
fn a_dead_broker_fails_only_the_renders_that_look_something_up() {
    let argo = Argo::exclusive();
    let deployed = Deployed::on(&argo);

    argo.sidecar().broker.kill();

    deployed.fails_and_prunes_nothing("broker");
    let without_account = argo.cluster.namespace("without-account");
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: sum}, data: {key: '{{ add 1 2 }}'}}";
    let _plain = argo.application(&without_account, &Repository::new(&[("sum.yaml", template)])).create();
    eventually_equal("3", || without_account.config("sum", "key"));

    argo.sidecar().broker.start();
    deployed.renders_live_data();
}

#[test]
fn an_unreachable_api_server_fails_the_render_and_not_the_broker() {
    let argo = Argo::exclusive();
    let link = Link::to(&argo.cluster);
    let sidecar = argo.replace_sidecar(SidecarOptions::default().kubeconfig(link.kubeconfig.clone()));
    let deployed = Deployed::on(&argo);

    link.cut();

    deployed.fails_and_prunes_nothing("API server");
    sidecar.broker.kill();
    sidecar.broker.start();
    holds_for(Duration::from_secs(2), "the broker is healthy", || sidecar.http_get("/healthz").contains(" 200 "));

    link.mend();
    deployed.renders_live_data();
}

#[test]
fn a_killed_runner_comes_back() {
    let argo = Argo::exclusive();
    let deployed = Deployed::on(&argo);

    argo.sidecar().runner.kill();

    deployed.fails_and_prunes_nothing("cmp-server");
    argo.sidecar().runner.start();
    deployed.renders_live_data();
}

#[test]
fn a_render_under_way_is_finished_before_the_containers_end() {
    let argo = Argo::exclusive();
    let tenant = argo.cluster.tenant("drained");
    let sidecar = argo.sidecar();
    tenant.may_read("configmaps");
    tenant.put_config_map("last", &[("key", "read after TERM")]);
    let slow = r#"{{ $_ := lookup "v1" "ConfigMap" .Release.Namespace "first" }}
        {{- range until 15 }}{{ $_ := bcrypt "takes time" }}{{ end -}}
        {apiVersion: v1, kind: ConfigMap, metadata: {name: output},
         data: {key: {{ fromConfigMap .Release.Namespace "last" "key" }}}}"#;
    let _application = argo.application(&tenant, &Repository::new(&[("slow.yaml", slow)])).create();
    eventually("the render has begun", || sidecar.broker.log().contains(&format!("{}/first", tenant.namespace)));

    std::thread::scope(|scope| {
        for container in [&sidecar.runner, &sidecar.broker] {
            scope.spawn(|| assert!(container.terminate().success()));
        }
    });

    eventually_equal("read after TERM", || tenant.config("output", "key"));
}

#[test]
fn the_broker_also_waits_for_a_render_that_has_yet_to_look_something_up() {
    let argo = Argo::exclusive();
    let tenant = argo.cluster.tenant("late");
    let sidecar = argo.sidecar();
    tenant.may_read("configmaps");
    tenant.put_config_map("input", &[("key", "read after TERM")]);
    let slow = format!(r#"{{{{ range 30 }}}}{{{{ $_ := bcrypt "takes time" }}}}{{{{ end }}}}{}"#, FILES[1].1);
    let source = Repository::new(&[("slow.yaml", &slow)]);
    let render = sidecar.generate("late", &tenant, source.path()).stdout(Stdio::piped()).spawn().unwrap();
    eventually("it has called the runner", || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", render.id())).unwrap().flatten();
        descriptors.flat_map(|it| fs::read_link(it.path())).any(|to| to.to_string_lossy().starts_with("socket:"))
    });

    assert!(sidecar.broker.terminate().success());

    let output = render.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("read after TERM"), "{output:?}");
}

#[test]
fn a_render_whose_time_runs_out_at_a_frozen_broker_counts_as_blocked() {
    let argo = Argo::exclusive();
    let sidecar = argo.replace_sidecar(SidecarOptions::default().runner(&["--max-time=1s"]));
    let tenant = argo.cluster.tenant("frozen");
    let source = Repository::new(&FILES);

    sidecar.broker.signal(Signal::STOP);
    let error = run(&mut sidecar.generate("frozen", &tenant, source.path())).failure();
    sidecar.broker.signal(Signal::CONT);

    assert!(error.contains("for the broker") && !error.contains("runaway"), "{error}");
    let renders = |outcome| sidecar.metric("argocd_templating_renders_total", &[&format!("outcome=\"{outcome}\"")]);
    eventually("it is to be tried again", || renders("blocked") > 0.0);
    assert_eq!(renders("failed"), 0.0);
}

/// If a failed lookup were taken for an empty one, `output` would be pruned. `constant` keeps the manifests from being
/// empty, which Argo CD would refuse to sync.
const FILES: [(&str, &str); 2] = [
    ("constant.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: constant}}"),
    (
        "output.yaml",
        r#"{{ with lookup "v1" "ConfigMap" .Release.Namespace "input" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: output}, data: {key: {{ .data.key }}}}
{{ end }}"#,
    ),
];

struct Deployed<'a> {
    tenant: Tenant,
    right: Granted,
    application: Application<'a>,
    output_uid: Value,
}

impl<'a> Deployed<'a> {
    fn on(argo: &'a Argo) -> Self {
        let tenant = argo.cluster.tenant("closed");
        let right = tenant.may_read("configmaps");
        tenant.put_config_map("input", &[("key", "first")]);
        let application = argo.application(&tenant, &Repository::new(&FILES)).create();
        application.wait_until_synced();
        assert_eq!(tenant.config("output", "key"), "first");
        Self { output_uid: tenant.get("ConfigMap", "output")["metadata"]["uid"].take(), tenant, right, application }
    }

    #[track_caller]
    fn fails_and_prunes_nothing(&self, cause: &str) -> String {
        // Until the third failure in a row, Argo CD answers all but a hard refresh with the last good manifests.
        for _ in 0..2 {
            self.application.hard_refresh();
        }
        let error = eventually(&format!("the render fails with {cause:?}"), || {
            self.application.hard_refresh();
            let error = self.application.errors();
            if error.contains(cause) { Ok(error) } else { Err(error) }
        });
        assert_eq!(self.application.sync()["phase"], "Error");
        self.assert_never_pruned();
        error
    }

    #[track_caller]
    fn renders_live_data(&self) {
        self.tenant.put_config_map("input", &[("key", "second")]);
        // One of the broker's own refreshes may swallow the test's request, so the test repeats it.
        eventually("the render succeeds", || {
            self.application.hard_refresh();
            self.application.errors().is_empty()
        });
        eventually_equal("second", || self.tenant.config("output", "key"));
        self.assert_never_pruned();
    }

    #[track_caller]
    fn assert_never_pruned(&self) {
        assert_eq!(self.tenant.get("ConfigMap", "output")["metadata"]["uid"], self.output_uid);
    }

    /// Applies `change` and waits until an earlier token is refused, since the API server caches a good one briefly.
    fn after_its_tokens_are_refused(&self, change: impl FnOnce()) {
        let account = self.tenant.cluster.as_account(&self.tenant.namespace, "argocd-templating");
        let use_token = || account.request(Method::GET, "/api", &Value::Null);
        use_token().unwrap();
        change();
        eventually("an earlier token is refused", || use_token().is_err());
    }
}
