//! Tests a project's permissions. Each case expects what Argo CD 3.4 decides, unless it says otherwise.

use serde_json::{Value as Json, json};

use super::*;

fn project(name: &str, labels: Json, spec: Json) -> AppProject {
    serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}, "spec": spec})).unwrap()
}

fn permissions(spec: Json) -> Permissions {
    project("retail", json!({}), spec).permissions(&ArgoSettings::default(), |_| None, [])
}

fn east(namespace: &str) -> Destination {
    Destination { name: "east".into(), server: "https://east.example".into(), namespace: namespace.into() }
}

#[test]
fn repositories() {
    let cases: &[(&[&str], &str, bool)] = &[
        (&[], "https://git.example/shop/web", false),
        (&["*"], "https://git.example/shop/web", true),
        (&["https://git.example/shop/web.git"], " HTTPS://git.example/Shop/web ", true),
        (&["https://git.example/shop/web"], "https://git.example/shop/web/", false),
        (&["https://git.example/shop/*"], "https://git.example/shop/web.git", true),
        (&["https://git.example/*"], "https://git.example/shop/web", false),
        (&["https://git.example/**"], "https://git.example/shop/web", true),
        (&["https://*.example/web"], "https://evil.test/.example/web", false),
        (&["https://git.example/[a-m]*"], "https://git.example/kiosk", true),
        (&["https://git.example/{web,api}"], "https://git.example/web", false),
        (&["https://git.example:*/web"], "https://git.example:8443/web", false),
        (&["git@git.example:shop/*"], "ssh://git@git.example/shop/web.git", true),
        (&["git@git.example:shop/*"], "https://git.example/shop/web", false),
        (&["registry.example/charts"], "registry.example/charts", true),
        (&["file:///srv/*"], "file:///srv/web", true),
        (&["*", "!https://git.example/bank/*"], "https://git.example/bank/vault.git", false),
        (&["!https://git.example/bank/*", "*"], "https://git.example/shop/web", true),
        (&["!https://git.example/bank/*"], "https://anywhere.test/else", true),
        (&["10.0.0.1:5000/shop"], "10.0.0.1:5000/shop", true),
        // Argo CD permits these two, because it can parse neither URL.
        (&["10.0.0.1:5000/shop"], "10.0.0.1:5000/bank", false),
        (&["*", "!https://git.example/bank/*"], "https://git.example/bank/%zz", false),
    ];
    for (patterns, url, expected) in cases {
        assert_eq!(
            permissions(json!({"sourceRepos": patterns})).permits_repository(url),
            *expected,
            "{patterns:?} {url}"
        );
    }
}

#[test]
fn destinations() {
    let all = || json!({"server": "*", "namespace": "*"});
    for (rules, expected) in [
        (json!([]), false),
        (json!([all()]), true),
        (json!([{"server": "https://*", "namespace": "sh?p"}]), true),
        (json!([{"name": "{east,west}", "namespace": "shop"}]), true),
        (json!([{"name": "west", "namespace": "shop"}, {"name": "east", "namespace": "bank"}]), false),
        (json!([{"server": "*"}]), false),
        (json!([{"server": "*", "namespace": "!bank"}]), true),
        (json!([all(), {"server": "*", "namespace": "!sh*"}]), false),
        (json!([all(), {"server": "https://west.example", "namespace": "!shop"}]), true),
        (json!([all(), {"name": "east", "namespace": "!shop"}]), true),
        (json!([all(), {"server": "!https://east.example", "namespace": "shop"}]), false),
        (json!([all(), {"server": "!https://east.example", "namespace": "bank"}]), true),
        (json!([all(), {"name": "!east", "namespace": "bank"}]), false),
        (json!([{"name": "!east", "server": "*", "namespace": "shop"}]), true),
    ] {
        assert_eq!(permissions(json!({"destinations": rules})).permits_any_of(&[east("shop")]), expected, "{rules}");
    }
}

#[test]
fn global_projects_add_rules_to_those_that_they_select() {
    let setting = "- {projectName: base, labelSelector: {matchExpressions: [{key: tier, operator: In, values: [a]}]}}";
    let settings = ArgoSettings::from_data(&[("globalProjects".to_owned(), setting.to_owned())].into());
    let rules = json!([{"server": "*", "namespace": "shared"}, {"server": "*", "namespace": "!bank"}]);
    let base = project("base", json!({}), json!({"destinations": rules, "sourceRepos": ["*"]}));
    let of_tier = |tier| {
        let spec = json!({"destinations": [{"server": "*", "namespace": "bank"}]});
        let project = project("retail", json!({"tier": tier}), spec);
        let permissions = project.permissions(&settings, |name| (name == "base").then_some(&base), []);
        let [shared, bank] = ["shared", "bank"].map(|namespace| permissions.permits_any_of(&[east(namespace)]));
        [permissions.permits_repository("https://git.example/a"), shared, bank]
    };
    assert_eq!(of_tier("a"), [true, true, false]);
    assert_eq!(of_tier("b"), [false, false, true]);
}

#[test]
fn a_scoped_cluster_belongs_to_its_project_alone() {
    let fields =
        [("name", "east"), ("server", "https://east.example/"), ("project", "retail"), ("namespaces", "shop, b")];
    let secret = ClusterSecret::with_fields(&fields);
    let permits = |name, spec: &Json, namespace| {
        let permissions =
            project(name, json!({}), spec.clone()).permissions(&ArgoSettings::default(), |_| None, [&secret]);
        permissions.permits_any_of(&[east(namespace)])
    };
    let only_own =
        json!({"destinations": [{"server": "*", "namespace": "*"}], "permitOnlyProjectScopedClusters": true});
    assert!(permits("retail", &json!({}), "shop") && !permits("retail", &json!({}), "bank"));
    assert!(permits("retail", &only_own, "bank"));
    assert!(!permits("other", &only_own, "shop") && !permits("other", &json!({}), "shop"));
}

#[test]
fn application_namespaces() {
    let permissions = permissions(json!({"sourceNamespaces": ["team-*", "/^ops-[0-9]+$/"]}));
    for (namespace, expected) in [("argocd", true), ("team-a", true), ("ops-12", true), ("ops-a", false)] {
        assert_eq!(permissions.permits_application_in(namespace, "argocd"), expected, "{namespace}");
    }
}

#[test]
fn a_rule_that_denies_one_alias_denies_the_cluster() {
    let aliases = [east("shop"), Destination { name: "hub".into(), ..east("shop") }];
    let permits = |rules| permissions(json!({"destinations": rules})).permits_any_of(&aliases);
    assert!(permits(json!([{"name": "hub", "namespace": "shop"}])));
    assert!(!permits(json!([{"name": "!hub", "namespace": "shop"}])));
}

#[test]
fn a_namespace_that_is_denied_anywhere_is_denied_where_the_cluster_is_unknown() {
    let rules = json!([{"name": "east", "namespace": "team-*"}, {"name": "west", "namespace": "!team-b"}]);
    let permissions = permissions(json!({"destinations": rules}));
    assert!(permissions.permits_namespace("team-a") && !permissions.permits_namespace("team-b"));
}
