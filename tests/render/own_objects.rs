//! An Application's own objects stay in its output, though a template leaves out what exists.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, config_map, program, run};

fn live(kind: &str, name: &str, application: &str) -> Value {
    let id = format!("{application}:/{kind}:team-a/{name}");
    let metadata = json!({"name": name, "namespace": "team-a", "annotations": {"argocd.argoproj.io/tracking-id": id}});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = json!(value);
    object
}

/// Returns the Application `demo`, whose status lists these ConfigMaps.
fn application(sources: Value, config_maps: &[&str]) -> Value {
    let listed = |name| json!({"version": "v1", "kind": "ConfigMap", "namespace": "team-a", "name": name});
    json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "demo", "namespace": "argocd"},
        "spec": {"destination": {"namespace": "team-a"}, "sources": sources},
        "status": {"resources": Vec::from_iter(config_maps.iter().map(listed))},
    })
}

fn source(path: &str) -> Value {
    json!({"repoURL": "https://git.example/a", "path": path, "plugin": {"name": "argocd-templating-v1.0"}})
}

/// Renders `template`, in which `HAS(a)` looks up the ConfigMap `a`, and `MAKE(a)` outputs it.
fn render(template: &str, state: &[Value]) -> Outcome {
    folder(template, state).render("app", &["--state=state.yaml"])
}

fn folder(template: &str, state: &[Value]) -> Folder {
    let mut template = template.to_owned();
    for name in ["a", "b", "c"] {
        template =
            template.replace(&format!("HAS({name})"), &format!(r#"(lookup "v1" "ConfigMap" "team-a" "{name}")"#));
        template = template.replace(&format!("MAKE({name})"), &format!("\n---\n{}", config_map(name)));
    }
    let state = json!({"apiVersion": "v1", "kind": "List", "items": state}).to_string();
    Folder::with(&[("app/a.yaml", &template), ("state.yaml", &state)])
}

#[test]
fn an_object_is_kept_exactly_if_its_absence_would_bring_it_back() {
    let objects = ["a", "b", "c"].map(|name| live("ConfigMap", name, "demo"));
    let cases: [(&str, &[&str]); 15] = [
        ("{{ if not HAS(a) }}MAKE(a)MAKE(b){{ end }}", &["a", "b"]),
        ("MAKE(a){{ if not HAS(a) }}MAKE(b){{ end }}", &["a", "b"]),
        ("MAKE(a){{ if HAS(a) }}MAKE(b){{ if not HAS(b) }}MAKE(c){{ end }}{{ end }}", &["a", "b", "c"]),
        (
            r#"{{ if not HAS(a) }}MAKE(a)MAKE(b){{ $_ := required "needed once" .Values.password }}{{ end }}"#,
            &["a", "b"],
        ),
        ("MAKE(a){{ if not HAS(a) }}#{{ .Values.gone | b64enc }}MAKE(b){{ end }}", &["a", "b"]),
        ("{{ if not HAS(a) }}MAKE(a){{ if .Values.more }}MAKE(b){{ end }}{{ end }}", &["a"]),
        ("{{ if not HAS(a) }}MAKE(a){{ end }}", &["a"]),
        ("{{ $_ := HAS(a) }}MAKE(a)", &["a"]),
        ("{{ $_ := HAS(a) }}", &[]),
        ("{{ if not HAS(a) }}MAKE(a){{ end }}{{ $_ := HAS(b) }}", &["a"]),
        ("{{ if not (or HAS(a) HAS(b)) }}MAKE(a)MAKE(b){{ end }}", &["a", "b"]),
        ("{{ if and HAS(b) (not HAS(a)) }}MAKE(a){{ end }}", &["a"]),
        (r#"{{ if not (lookup "v1" "ConfigMap" "team-a" "").items }}MAKE(a){{ end }}"#, &["a"]),
        ("{{ if not HAS(a) }}MAKE(a){{ else if not (or HAS(b) HAS(c)) }}MAKE(b)MAKE(c){{ end }}", &["a", "b", "c"]),
        (
            r#"{{ $names := list }}
            {{- range (lookup "v1" "ConfigMap" "team-a" "").items }}{{ $names = append $names .metadata.name }}{{ end }}
            {{- if not (has "a" $names) }}MAKE(a){{ else if not (has "b" $names) }}MAKE(b){{ end }}"#,
            &["a", "b"],
        ),
    ];
    for (template, names) in cases {
        assert_eq!(render(template, &objects).names(), names, "with no Application: {template}");
        for sources in [json!([source("app")]), json!([source("app"), source("other")])] {
            let state = [&objects[..], &[application(sources.clone(), &["a", "b", "c"])]].concat();
            assert_eq!(render(template, &state).names(), names, "with {sources}: {template}");
        }
    }
}

#[test]
fn another_applications_object_is_left_out() {
    assert!(render("{{ if not HAS(a) }}MAKE(a){{ end }}", &[live("ConfigMap", "a", "other")]).objects().is_empty());
}

#[test]
fn an_object_in_a_list_counts_as_given() {
    let list = "{{ $_ := HAS(a) }}{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}";
    assert_eq!(render(list, &[live("ConfigMap", "a", "demo")]).objects().len(), 1);
}

#[test]
fn a_kept_object_has_its_live_values_and_nothing_that_the_server_set() {
    let template = r#"{{ if not (lookup "v1" "Service" "team-a" "web") }}
        {apiVersion: v1, kind: Service, metadata: {name: web, finalizers: [a.example/b], labels: {token: {{ randAlpha 9 }}}}}
        {{ end }}"#;
    let mut service = live("Service", "web", "demo");
    let metadata = json!({
        "labels": {"token": "first"}, "finalizers": ["a.example/b"], "uid": "1", "resourceVersion": "7", "generation": 2,
        "creationTimestamp": "2026-01-01T00:00:00Z", "managedFields": [{}], "ownerReferences": [{"name": "x"}],
    });
    service["metadata"].as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
    service["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = json!("{}");
    service["spec"] = json!({"ports": [{"port": 1_000_000}], "clusterIP": "10.0.0.1", "clusterIPs": ["10.0.0.1"]});
    service["status"] = json!({"loadBalancer": {}});
    let expected = json!({
        "apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 1_000_000}]},
        "metadata": {"name": "web", "namespace": "team-a", "labels": {"token": "first"}, "finalizers": ["a.example/b"]},
    });
    assert_eq!(render(template, &[service]).objects(), [expected]);
}

#[test]
fn an_object_that_the_source_cannot_do_without_is_kept() {
    let template = r#"{{ $_ := required "it must exist" HAS(a).metadata }}"#;
    let outcome = render(template, &[live("ConfigMap", "a", "demo")]);
    assert_eq!(outcome.names(), ["a"]);
    assert!(outcome.stderr.contains("ConfigMap team-a/a is kept as it is"), "{}", outcome.stderr);
}

#[test]
fn a_failed_lookup_in_the_extra_render_fails_the_render() {
    let template = r#"{{ if not HAS(a) }}{{ lookup "gone.example/v1" "Thing" "" "" }}MAKE(a){{ end }}"#;
    render(template, &[live("ConfigMap", "a", "demo")]).fails_with(&["gone.example/v1", "ConfigMap team-a/a"]);
}

#[test]
fn what_a_guard_covers_is_kept_only_if_it_exists_and_is_the_applications() {
    let template = "{{ if not HAS(a) }}MAKE(a)MAKE(b)MAKE(c){{ end }}";
    let state = [live("ConfigMap", "a", "demo"), live("ConfigMap", "c", "other")];
    assert_eq!(render(template, &state).names(), ["a"]);
    let state = [&state[..], &[application(json!([source("app")]), &["a", "b", "c"])]].concat();
    assert_eq!(render(template, &state).names(), ["a"]);
}

#[test]
fn no_hook_is_kept_but_what_it_guards_is() {
    let template = "{{ if not HAS(a) }}MAKE(a)MAKE(b){{ end }}";
    for (key, value, names) in [
        ("helm.sh/hook", "pre-install", &["b"][..]),
        ("helm.sh/hook", "post-delete", &["b"]),
        ("argocd.argoproj.io/hook", "PreSync", &["b"]),
        ("argocd.argoproj.io/hook", "Skip", &["a", "b"]),
        ("helm.sh/hook", "crd-install", &["a", "b"]),
    ] {
        let state = [annotated(live("ConfigMap", "a", "demo"), key, value), live("ConfigMap", "b", "demo")];
        assert_eq!(render(template, &state).names(), names, "{key}: {value}");
    }
    let hook = annotated(live("ConfigMap", "a", "demo"), "helm.sh/hook", "pre-install");
    assert!(render(r#"{{ $_ := required "it must exist" HAS(a).metadata }}"#, &[hook]).objects().is_empty());
}

#[test]
fn a_source_that_is_only_a_ref_is_no_second_source() {
    let template = r#"{{ $_ := required "it must exist" HAS(a).metadata }}"#;
    let only_a_ref = json!({"repoURL": "https://git.example/values", "ref": "values"});
    for (other, names) in [(only_a_ref, &["a"][..]), (source("other"), &[])] {
        let folder = folder(template, &[live("ConfigMap", "a", "demo")]);
        folder.write("app.yaml", application(json!([source("app"), other]), &[]).to_string());
        assert_eq!(folder.render("app", &["--state=state.yaml", "--app=app.yaml"]).names(), names);
    }
}

#[test]
fn an_object_with_helms_keep_policy_outlives_its_template() {
    let object = |name| annotated(live("ConfigMap", name, "demo"), "helm.sh/resource-policy", "keep");
    assert_eq!(render("{{ $_ := HAS(a) }}", &[object("a")]).names(), ["a"]);

    let state = [object("b"), live("ConfigMap", "c", "demo"), application(json!([source("app")]), &["b", "c"])];
    let outcome = render("{{ $_ := HAS(a) }}", &state);
    assert_eq!(outcome.names(), ["b"]);
    assert_eq!(outcome.objects()[0]["metadata"]["annotations"]["argocd.argoproj.io/hook"], "Skip");
}

#[test]
fn it_also_outlives_a_branch_that_had_the_only_lookup() {
    let kept = annotated(live("ConfigMap", "a", "demo"), "helm.sh/resource-policy", "keep");
    let template = format!("{{{{ if .Values.enabled }}}}{{{{ $_ := HAS(a) }}}}{kept}{{{{ end }}}}");
    assert_eq!(render(&template, &[kept, application(json!([source("app")]), &["a"])]).names(), ["a"]);
}

#[test]
fn any_word_of_a_guarded_objects_name_may_be_drawn() {
    let names = ["a", "abcdefgh-key", "abcdefgh-old"];
    let mut state = names.map(|name| live("ConfigMap", name, "demo")).to_vec();
    state.push(application(json!([source("app")]), &names));
    let guarded = config_map("{{ randAlpha 8 | lower }}-key");
    assert_eq!(
        render(&format!("{{{{ if not HAS(a) }}}}MAKE(a)---\n{guarded}{{{{ end }}}}"), &state).names(),
        names[..2]
    );
}

#[test]
fn a_guarded_object_with_a_drawn_name_is_kept_and_one_that_was_renamed_is_not() {
    let names = ["a", "seed-1234567890", "other-123456789"];
    let mut state = names.map(|name| live("ConfigMap", name, "demo")).to_vec();
    state.push(application(json!([source("app")]), &names));
    for (suffix, kept) in
        [("randNumeric 10", &names[..2]), ("now | unixEpoch", &names[..2]), ("9876543210", &names[..1])]
    {
        let guarded = config_map(&format!("seed-{{{{ {suffix} }}}}"));
        assert_eq!(render(&format!("{{{{ if not HAS(a) }}}}MAKE(a)---\n{guarded}{{{{ end }}}}"), &state).names(), kept);
    }
}

#[test]
fn a_kept_job_with_a_time_to_live_is_one_that_argo_cd_skips() {
    let template = "{{ if not HAS(a) }}MAKE(a)---\n{apiVersion: batch/v1, kind: Job, metadata: {name: seed}}{{ end }}";
    let mut job = annotated(live("Job", "seed", ""), "argocd.argoproj.io/tracking-id", "demo:batch/Job:team-a/seed");
    job["apiVersion"] = json!("batch/v1");
    job["spec"] = json!({"ttlSecondsAfterFinished": 0});
    let objects = render(template, &[live("ConfigMap", "a", "demo"), job]).objects();
    assert_eq!(objects[1]["metadata"]["annotations"], json!({"argocd.argoproj.io/hook": "Skip"}));
}

#[test]
fn a_crd_is_own_only_if_the_application_lists_it_and_argo_cd_has_written_it() {
    let template = r#"{{ $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "pools.a.example" }}
        {{ if eq "demo" (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $crd) }}MAKE(a){{ end }}"#;
    let listed =
        json!([{"group": "apiextensions.k8s.io", "kind": "CustomResourceDefinition", "name": "pools.a.example"}]);
    for (status, manager, is_own) in [
        (json!({"resources": listed}), "argocd-controller", true),
        (json!({"operationState": {"syncResult": {"resources": listed}}}), "argocd-controller", true),
        (json!({"resources": listed}), "helm", false),
        (json!({}), "argocd-controller", false),
    ] {
        let metadata = json!({"name": "pools.a.example", "managedFields": [{"manager": manager}]});
        let crd =
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata});
        let mut application = application(json!([source("app")]), &[]);
        application["status"] = status.clone();
        assert_eq!(render(template, &[crd, application]).objects().len(), usize::from(is_own), "{status} {manager}");
    }
}

#[test]
fn rbac_grants_the_reads_of_keeping_before_anything_is_deployed() {
    let template = "MAKE(c){{ if not HAS(a) }}MAKE(a)MAKE(b){{ end }}\n---\n\
        {apiVersion: v1, kind: ConfigMap, metadata: {name: d, annotations: {helm.sh/resource-policy: keep}}}";
    let flags = ["rbac", "app", "--name=demo", "-n", "team-a", "--state=state.yaml"];
    let folder = folder(template, &[]);
    let objects = run(program().current_dir(folder.join(".")).args(flags)).objects();
    assert_eq!(objects[1]["rules"][0]["resourceNames"], json!(["a", "b", "d"]));
}

#[test]
fn what_a_failed_sync_did_not_get_to_is_still_given() {
    let template = "{{ if not HAS(a) }}MAKE(a)MAKE(b)data: {key: {{ randAlpha 9 }}}MAKE(c){{ end }}";
    for (phase, names, warnings) in [("Failed", &["a", "b", "c"][..], 1), ("Succeeded", &["a"], 0)] {
        let mut application = application(json!([source("app")]), &["a", "b", "c"]);
        application["status"]["operationState"] = json!({"phase": phase, "syncResult": {"revision": "abc"}});
        let outcome = render(template, &[live("ConfigMap", "a", "demo"), application]);
        assert_eq!(outcome.names(), names);
        assert_eq!(outcome.stderr.matches("gets new generated values").count(), warnings, "{}", outcome.stderr);
    }
}

#[test]
fn with_several_sources_argo_cd_is_told_of_the_keep_policy_beforehand() {
    let template = "{{ $_ := HAS(a) }}MAKE(a)  annotations:\n    helm.sh/resource-policy: keep\n    \
                    argocd.argoproj.io/sync-options: Replace=true\ndata:\n  text: |\n    line\n";
    let rendered = |sources| render(template, &[application(sources, &[])]).objects().remove(0);
    let mut expected = rendered(json!([source("app")]));
    let annotations = &mut expected["metadata"]["annotations"];
    assert_eq!(annotations["argocd.argoproj.io/sync-options"], "Replace=true");
    annotations["argocd.argoproj.io/sync-options"] = json!("Replace=true,Prune=false");
    annotations["argocd.argoproj.io/compare-options"] = json!("IgnoreExtraneous");
    let sources = json!([source("app"), source("other")]);
    assert_eq!(rendered(sources.clone()), expected);

    let object = annotated(live("ConfigMap", "a", "demo"), "helm.sh/resource-policy", "keep");
    let kept = render("{{ if not HAS(a) }}MAKE(a){{ end }}", &[object, application(sources, &["a"])]).objects();
    assert_eq!(kept[0]["metadata"]["annotations"]["argocd.argoproj.io/sync-options"], "Prune=false");
}

#[test]
fn nothing_is_pruned_if_the_source_cannot_show_what_its_guard_covers() {
    let mut state = Vec::from(["a", "b"].map(|name| live("ConfigMap", name, "demo")));
    state.push(application(json!([source("app")]), &["a", "b"]));
    let outcome = render("{{ if not HAS(a) }}MAKE(a)MAKE(b){{ .Values.first.password }}{{ end }}", &state);
    assert_eq!(outcome.names(), ["a", "b"]);
    assert!(outcome.stderr.contains("the same guard may cover it"), "{}", outcome.stderr);
}
