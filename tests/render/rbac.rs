//! These tests run `rbac` with a state file.

use serde_json::json;

use crate::support::{Folder, Outcome, in_any_order, program, run};

fn rbac(template: &str, flags: &[&str]) -> Outcome {
    let state = "{apiVersion: demo.example/v1, kind: Policy, metadata: {name: strict}}";
    let folder = Folder::with(&[("source/a.yaml", template), ("state.yaml", state)]);
    let mut command = program();
    command.arg("rbac").arg(folder.join("source")).args(["--name", "web", "-n", "shop"]).args(flags);
    if flags.is_empty() {
        command.arg("--state").arg(folder.join("state.yaml"));
    }
    run(&mut command)
}

#[test]
fn each_kind_of_read_gets_its_rule() {
    let template = r#"{{ $_ := list (lookup "demo.example/v1" "Policy" "" "") (lookup "v1" "Secret" "shop" "db") }}
                      {{ $_ := list (lookup "v1" "Secret" "" "never-sent") (lookup "v1" "Secret" "shop" "api") }}"#;
    let objects = rbac(template, &[]).objects();
    let verbs = ["list", "watch"];
    assert_eq!(objects.len(), 5);
    assert_eq!(objects[0]["metadata"], json!({"name": "argocd-templating", "namespace": "shop"}));
    assert_eq!(
        objects[1]["rules"],
        json!([{"apiGroups": ["demo.example"], "resources": ["policies"], "verbs": verbs}])
    );
    let secrets = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["api", "db"], "verbs": verbs});
    assert_eq!(objects[3]["rules"], json!([secrets]));
    assert_eq!(objects[4]["roleRef"]["name"], "argocd-templating:shop:web");
}

#[test]
fn nothing_is_printed_without_a_lookup_or_after_a_mistake() {
    assert_eq!(rbac("# no lookup", &[]).objects().len(), 0);
    rbac(r#"{{ $_ := lookup "demo.example/v1" "Policy" "" "" }}{{ fail "halfway" }}"#, &[]).fails_with(&["halfway"]);
    rbac("", &["--offline"]).ends_with(2, &["--state FILE"]);
}

#[test]
fn a_missing_object_gives_the_rights_found_so_far() {
    for template in [
        r#"{{ (lookup "v1" "Secret" "shop" "db").data.password }}"#,
        r#"{{ lookup "v1" "Secret" "shop" "db" | dig "data" "" | required "no database" }}"#,
        r#"{{ fromSecret "shop" "db" "password" }}"#,
    ] {
        let outcome = rbac(template, &[]);
        assert_eq!(outcome.objects()[1]["rules"][0]["resourceNames"], json!(["db"]));
        assert!(outcome.stderr.contains("no Secret shop/db") && outcome.stderr.contains("may be more"), "{outcome:?}");
    }
}

#[test]
fn a_missing_definition_gives_its_rule_and_those_after_it() {
    let template =
        r#"{{ $_ := list (lookup "db.example/v1" "Proxy" "shop" "main") (lookup "v1" "Secret" "shop" "db") }}"#;
    let outcome = rbac(template, &[]);
    let rules = &outcome.objects()[1]["rules"];
    assert_eq!((&rules[0]["resources"], &rules[1]["resources"]), (&json!(["secrets"]), &json!(["proxies"])));
    assert!(outcome.stderr.contains("once its CRD is installed"), "{}", outcome.stderr);
}

#[test]
fn two_applications_of_a_namespace_share_one_account() {
    let application = |name: &str| {
        let source = json!({"repoURL": "https://git.example/shop", "path": "chart"});
        let spec = json!({"source": source, "destination": {"namespace": "shop"}});
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name}, "spec": spec})
    };
    let folder = Folder::with(&[
        ("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"),
        ("chart/templates/a.yaml", r#"{{ $_ := lookup "v1" "Secret" "shop" .Release.Name }}"#),
        ("web.yaml", &application("web").to_string()),
        ("jobs.yaml", &application("jobs").to_string()),
        ("both.yaml", &format!("{}\n---\n{}", application("web"), application("jobs"))),
        ("state.yaml", ""),
    ]);
    let rbac = |flags: &[&str]| {
        let common = ["rbac", "--state", "state.yaml", "--repo", "https://git.example/shop=."];
        run(program().current_dir(folder.join(".")).args(common).args(flags))
    };
    let first = rbac(&["--app", "web.yaml"]);
    let second = rbac(&["--app", "jobs.yaml", "--no-account"]);
    assert_eq!(second.names(), ["argocd-templating:shop:jobs"; 2]);
    let together = in_any_order([first.objects(), second.objects()].concat());
    assert_eq!(in_any_order(rbac(&["--app", "both.yaml"]).objects()), together);

    // Once the first output is applied, the second needs no flag, and the first keeps its account.
    folder.write("state.yaml", &first.stdout);
    assert_eq!(rbac(&["--app", "jobs.yaml"]).stdout, second.stdout);
    assert_eq!(rbac(&["--app", "web.yaml"]).stdout, first.stdout);
}
