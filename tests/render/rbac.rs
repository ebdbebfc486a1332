//! `rbac` with a state file.

use serde_json::json;

use crate::support::{Folder, Outcome, program, run};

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
fn nothing_is_printed_unless_all_lookups_were_seen() {
    assert_eq!(rbac("# no lookup", &[]).objects().len(), 0);
    rbac(r#"{{ $_ := lookup "v1" "Secret" "shop" "db" }}{{ fail "halfway" }}"#, &[]).fails_with(&["halfway"]);
    rbac("", &["--offline"]).ends_with(2, &["--state FILE"]);
}
