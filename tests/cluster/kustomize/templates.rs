//! A Kustomize tree may contain templates and lookups.

use serde_json::json;

use super::*;
use crate::rig::project_file;

const REGION: &str = r#"{{ fromConfigMap "shop" "facts" "region" }}"#;

#[test]
fn templates_are_rendered_in_every_layer_and_field() {
    let kustomization = format!(
        "resources: [../base]
namePrefix: {{{{ .Values.prefix }}}}-
generatorOptions: {{disableNameSuffixHash: true}}
configMapGenerator: [{{name: generated, literals: [literal={REGION}], envs: [a.env.hbs], files: [app.conf, raw.txt]}}]
patches: [{{path: patch.yaml.gotmpl}}, {{path: nothing.yaml.gotmpl}}]"
    );
    let root = repository(&[
        ("app/kustomization.yaml.gotmpl", &kustomization),
        ("app/a.env.hbs", "env={{> region}}"),
        ("app/app.conf.gotmpl", r#"{{ include "region" . }} {{ .Files.Get "raw.txt" }}"#),
        ("app/raw.txt", "{{ raw }}"),
        (
            "app/patch.yaml.gotmpl",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {release: {{ .Release.Name }} }}",
        ),
        ("app/nothing.yaml.gotmpl", "# A comment\n{{ if false }}kind: Never{{ end }}"),
        ("app/unreached.yaml.gotmpl", r#"{{ fail "nothing names this file" }}"#),
        ("_helpers.tpl", &format!(r#"{{{{ define "region" }}}}{REGION}{{{{ end }}}}"#)),
        ("_region.hbs", REGION),
        ("base/kustomization.yaml", "resources: [base.yaml.hbs, empty.yaml.gotmpl]"),
        (
            "base/base.yaml.hbs",
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: base\ndata:\n  to: {{Release.Namespace}}\n",
        ),
        ("base/empty.yaml.gotmpl", ""),
    ]);
    let objects = run(render(&root, "app").args(["--set", "prefix=p"])).objects();
    assert_eq!(named(&objects, "p-base")["data"], json!({"to": "shop", "release": "app"}));
    let generated =
        json!({"literal": "eu-west", "env": "eu-west", "app.conf": "eu-west {{ raw }}", "raw.txt": "{{ raw }}"});
    assert_eq!(named(&objects, "p-generated")["data"], generated);
}

#[test]
fn a_template_sees_the_shared_files_above_it_and_nothing_of_another_template() {
    let named_by = |name: &str| format!("apiVersion: v1\nkind: Probe\nmetadata:\n  name: {name}\n");
    let go = named_by(r#"go-{{ include "name" . }}"#);
    let handlebars = named_by("hbs-{{> name}}");
    let redefining = [r#"{{ define "name" }}own{{ end }}"#, &go].concat();
    let root = repository(&[
        ("kustomization.yaml", "resources: [own.gotmpl, near/a.gotmpl, near/a.hbs, a.gotmpl, a.hbs]"),
        ("_name.tpl", r#"{{ define "name" }}top{{ end }}"#),
        ("_name.hbs", "top"),
        ("near/_name.tpl", r#"{{ define "name" }}near{{ end }}"#),
        ("near/_name.hbs", "near"),
        ("own.gotmpl", &redefining),
        ("near/a.gotmpl", &go),
        ("near/a.hbs", &handlebars),
        ("a.gotmpl", &go),
        ("a.hbs", &handlebars),
    ]);
    let objects = run(&mut render(&root, ".")).objects();
    let names: Vec<_> = objects.iter().map(|object| &object["metadata"]["name"]).collect();
    assert_eq!(names, ["go-near", "go-own", "go-top", "hbs-near", "hbs-top"]);

    std::fs::remove_file(root.join("_name.hbs")).unwrap();
    assert_fails(&mut render(&root, "."), "no partial \"name\"");
}

#[test]
fn handlebars_sees_the_values_that_an_earlier_go_template_set() {
    let named_by = |name: &str| format!("apiVersion: v1\nkind: Probe\nmetadata:\n  name: {name}\n");
    let root = repository(&[
        ("kustomization.yaml", "resources: [a.hbs, b.gotmpl, c.hbs]"),
        ("a.hbs", &named_by("a")),
        ("b.gotmpl", r#"{{ $_ := set .Values "name" "c" }}"#),
        ("c.hbs", &named_by("{{Values.name}}")),
    ]);
    assert_eq!(run(&mut render(&root, ".")).objects()[1]["metadata"]["name"], "c");
}

#[test]
fn a_chart_reads_the_cluster_and_takes_templates_as_values() {
    let entry = "{name: probe, releaseName: probe, valuesFile: a.yaml.gotmpl, additionalValuesFiles: [b.yaml.hbs]}";
    let root = repository(&[
        ("kustomization.yaml", &format!("helmCharts: [{entry}]")),
        ("a.yaml.gotmpl", &format!("a: {REGION}")),
        ("b.yaml.hbs", &format!("b: {REGION}")),
    ]);
    let objects = run(&mut render(&root, ".")).objects();
    let data = &named(&objects, "probe")["data"];
    let values: Value = serde_json::from_str(data["values"].as_str().unwrap()).unwrap();
    assert_eq!([&data["region"], &values["a"], &values["b"]], ["eu-west"; 3]);
}

#[test]
fn an_own_object_of_a_chart_is_not_dropped_because_it_exists() {
    let if_absent = r#"{{ if not (lookup "v1" "Secret" .Release.Namespace "once") }}
{apiVersion: v1, kind: Secret, metadata: {name: once}, data: {password: {{ randAlpha 9 | b64enc }} }}
{{ end }}"#;
    let metadata =
        "{name: once, namespace: shop, annotations: {argocd.argoproj.io/tracking-id: 'app:/Secret:shop/once'}}";
    let root = repository(&[
        ("kustomization.yaml", "{namespace: shop, helmCharts: [{name: probe}]}"),
        ("charts/probe/templates/once.yaml", if_absent),
        (
            "../state.yaml",
            &format!("{{apiVersion: v1, kind: Secret, metadata: {metadata}, data: {{password: bGl2ZQ==}}}}"),
        ),
    ]);
    assert_eq!(named(&run(&mut render(&root, ".")).objects(), "once")["data"]["password"], "bGl2ZQ==");
}

#[test]
fn errors_say_where_in_the_users_own_files() {
    let token = r#"{{ fromSecret "shop" "keys" "token" | b64dec }}"#;
    let reads_user = r#"{{ $_ := fromSecret "shop" "keys" "user" }}"#.to_owned() + CONFIG_MAP;
    let cases: &[(&str, Files, &str)] = &[
        ("resources: [a.gotmpl]", &[("app/a.gotmpl", "\n{{ fail \"no\" }}")], "app/a.gotmpl:2:"),
        ("resources: [gone.yaml]", &[], "app/gone.yaml: no such file"),
        ("resources: [../charts]", &[], "charts: this folder has no kustomization.yaml"),
        ("resources: [.]", &[], "includes itself"),
        ("resources: [a", &[], "app/kustomization.yaml"),
        ("resource: [a]", &[], "unknown field \"resource\""),
        ("{}", &[("app/kustomization.yaml.gotmpl", "")], "has both"),
        ("resources: [../a.yaml]", &[("a.yaml", "{a: b}")], "'../a.yaml'"),
        ("helmCharts: [{name: gone}]", &[], "app/charts/gone: no chart is there"),
        ("helmCharts: [{name: ../../charts/probe, valuesFile: a.yaml}]", &[("app/a.yaml", "[a]")], "app/a.yaml"),
        ("resources: [a.gotmpl]", &[("app/a.gotmpl", &format!("{{kind: {token} }}"))], "***"),
        ("resources: [a.gotmpl, admin.yaml]", &[("app/a.gotmpl", &reads_user)], "app/admin.yaml: no such file"),
    ];
    for (kustomization, files, phrase) in cases {
        let root = repository(files);
        write_files(&root, &[("app/kustomization.yaml", kustomization)]);
        let error = assert_fails(&mut render(&root, "app"), phrase);
        for hidden in ["argocd-templating-kustomize", ".staged", SECRET_VALUE] {
            assert!(!error.contains(hidden), "{error}");
        }
    }
}

#[test]
fn the_example_of_layered_clusters() {
    let root = repository(&[]);
    run(command("cp").arg("-R").arg(project_file("examples/layered-clusters/.")).arg(&root)).success();
    let arguments = ["render", "source/clusters/prod-eu", "--app", "application.yaml", "--state", "state.yaml"];
    let objects = run(plugin().current_dir(root).args(arguments)).objects();
    for (name, wave) in [("cert-manager", "1"), ("monitoring", "2"), ("ingress", "3")] {
        let metadata = &named(&objects, name)["metadata"];
        assert_eq!(
            [&metadata["annotations"]["argocd.argoproj.io/sync-wave"], &metadata["labels"]["cluster"]],
            [wave, "prod-eu"]
        );
    }
    assert_eq!(named(&objects, "cert-manager")["spec"]["source"]["targetRevision"], "canary");
    assert_eq!(
        named(&objects, "ingress")["spec"]["source"]["helm"]["valuesObject"]["domain"],
        "apps.prod-eu.example.com"
    );
}

#[test]
fn a_file_that_verbatim_names_is_no_template() {
    let generator = "configMapGenerator: [{name: a, files: [mail.hbs], options: {disableNameSuffixHash: true}}]";
    let root = repository(&[("app/kustomization.yaml", generator), ("app/mail.hbs", "Dear {{theirs}}")]);
    let objects = run(render(&root, "app").arg("--param=verbatim=[mail.hbs]")).objects();
    assert_eq!(named(&objects, "a")["data"]["mail.hbs"], "Dear {{theirs}}");
    assert_fails(
        render(&root, "app").args(["--param=verbatim=['*.hbs']", "--param=kustomize={images: [--help]}"]),
        "edit set image",
    );
}
