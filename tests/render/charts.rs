//! These tests cover what no recorded case can hold: archives, unvendored dependencies, and the parameters for charts.

use crate::support::{Folder, config_map, packaged};

const TEMPLATE: &str = "templates/a.yaml";

fn description(name: &str, dependencies: &str) -> String {
    format!("apiVersion: v2\nname: {name}\nversion: 1.2.3\ndependencies: {dependencies}\n")
}

fn add_chart(folder: &Folder, name: &str, dependencies: &str) {
    folder.write(&format!("{name}/Chart.yaml"), description(name, dependencies));
    folder.write(&format!("{name}/{TEMPLATE}"), config_map("{{ .Chart.Name }}"));
}

#[test]
fn a_packaged_chart_renders_with_its_packaged_subcharts() {
    let template = config_map("{{ .Chart.Name }}-{{ .Values.tier }}");
    let inner = packaged(&[
        ("db/Chart.yaml", description("db", "[]").as_bytes()),
        ("db/values.yaml", b"tier: default"),
        ("db/templates/a.yaml", template.as_bytes()),
    ]);
    let outer = packaged(&[
        ("web/Chart.yaml", description("web", "[{name: db, version: 1.x, alias: store}]").as_bytes()),
        ("web/charts/db-1.2.3.tgz", &inner),
        ("web/templates/a.yaml", template.as_bytes()),
    ]);
    let folder = Folder::with(&[("prod.yaml", "tier: gold")]);
    folder.write("web-1.2.3.tgz", &outer).write("cut.tgz", &outer[..outer.len() / 2]);
    let outcome = folder.render("web-1.2.3.tgz", &["--offline", "--param", "valueFiles=[prod.yaml]"]);
    assert_eq!(outcome.names(), ["store-default", "web-gold"]);

    folder.render("cut.tgz", &["--offline"]).fails_with(&["cut.tgz", "damaged"]);
    folder.render("prod.yaml", &["--offline"]).fails_with(&["prod.yaml", "not a packaged chart"]);
}

#[test]
fn file_dependencies_come_from_the_repository_at_any_depth() {
    let folder = Folder::with(&[]);
    let db = "name: db, version: ^1, repository: 'file://../db'";
    add_chart(&folder, "web", &format!("[{{{db}, alias: one}}, {{{db}, alias: two, condition: wanted}}]"));
    add_chart(&folder, "db", "[{name: base, version: '*', repository: 'file://../base'}]");
    add_chart(&folder, "base", "[]");
    assert_eq!(folder.render("web", &["--offline"]).names(), ["base", "one", "base", "two", "web"]);
    assert_eq!(folder.render("web", &["--offline", "--set=wanted=false"]).names(), ["base", "one", "web"]);
}

#[test]
fn a_dependency_that_cannot_be_had_is_named() {
    for (fields, phrase) in [
        ("version: 1.2.3", "it has no repository"),
        ("version: 1.2.3, repository: 'file://../gone'", "no such file or folder"),
        ("version: 2.x, repository: 'file://../db'", "holds db 1.2.3, not db 2.x"),
        ("version: 1.2.3, repository: 'file://.'", "depends on itself"),
        ("version: 1.2.3, repository: 'https://charts.example'", "--offline"),
    ] {
        let folder = Folder::with(&[]);
        add_chart(&folder, "web", &format!("[{{name: db, {fields}}}]"));
        add_chart(&folder, "db", "[]");
        folder.render("web", &["--offline"]).fails_with(&["web depends on db", "charts/", phrase]);
    }
}

#[test]
fn the_lock_file_pins_versions_and_must_be_in_sync() {
    let dependencies = "[{name: db, version: '>=1.0.0 <2', repository: 'file://../db', tags: [a], alias: store, \
                        import-values: [a, {parent: b, child: c}]}]";
    // `helm dependency update` wrote this lock file.
    let lock = "dependencies: [{name: db, repository: 'file://../db', version: 1.2.3}]\n\
                digest: sha256:66b9b0f9d15110e04c352c5573f17f4f5514d121cec92155b6143bf3151abc59\n";
    let folder = Folder::with(&[("web/Chart.lock", lock)]);
    add_chart(&folder, "web", dependencies);
    add_chart(&folder, "db", "[]");
    assert_eq!(folder.render("web", &["--offline"]).names(), ["store", "web"]);

    folder.write("db/Chart.yaml", description("db", "[]").replace("1.2.3", "1.3.0"));
    folder.render("web", &["--offline"]).fails_with(&["holds db 1.3.0, not db 1.2.3"]);

    add_chart(&folder, "web", &dependencies.replace("<2", "<3"));
    folder.render("web", &["--offline"]).fails_with(&["Chart.lock is out of sync", "helm dependency update"]);
}

#[test]
fn every_file_of_a_large_chart_arrives_whole_whichever_thread_reads_it() {
    let sizes = "data:\n{{ range $name, $_ := .Files }}  {{ $name }}: {{ $.Files.Get $name | len }}\n{{ end }}";
    let folder = Folder::with(&[("Chart.yaml", "name: app\nversion: 1.0.0")]);
    folder.write("templates/sizes.yaml", config_map("sizes") + sizes);
    for number in 0..200 {
        folder.write(&format!("file-{number}"), "x".repeat(number * 500));
    }
    let objects = folder.offline(&[]).objects();
    (0..200).for_each(|number| assert_eq!(objects[0]["data"][format!("file-{number}")], number * 500));
}

#[test]
fn crds_and_the_schema_can_be_skipped() {
    let folder = Folder::with(&[("web/crds/a.yaml", &config_map("crd")), ("web/values.yaml", "port: http")]);
    folder.write("web/values.schema.json", r#"{"properties": {"port": {"type": "integer"}}}"#);
    add_chart(&folder, "web", "[]");
    folder.render("web", &["--offline"]).fails_with(&["web/values.schema.json", "/port", "skipSchemaValidation"]);
    assert_eq!(folder.render("web", &["--offline", "--skip-schema-validation"]).names(), ["crd", "web"]);
    let flags = ["--offline", "--param=skipSchemaValidation=true", "--param=skipCrds=true"];
    assert_eq!(folder.render("web", &flags).names(), ["web"]);
}

#[test]
fn a_remote_part_of_a_schema_is_skipped_with_a_warning_and_the_rest_holds() {
    let schema = r#"{"properties": {
        "a": {"$ref": "https://schemas.example/pod.json#/definitions/spec"},
        "b": {"oneOf": [{"$ref": "https://schemas.example/pod.json"}, {"type": "integer"}]},
        "c": {"$ref": "https://schemas.example/embedded"}
    }, "$defs": {"c": {"$id": "https://schemas.example/embedded", "type": "integer"}}}"#;
    let folder = Folder::with(&[("web/values.schema.json", schema)]);
    add_chart(&folder, "web", "[]");
    let outcome = folder.render("web", &["--offline", "--set=a=1,b=1,c=1"]);
    assert_eq!(outcome.names(), ["web"]);
    let warning = "warning: web/values.schema.json refers to https://schemas.example/pod.json, which is not fetched";
    assert!(outcome.stderr.starts_with(warning) && outcome.stderr.lines().count() == 1, "{}", outcome.stderr);
    folder.render("web", &["--offline", "--set=c=text"]).fails_with(&["/c"]);
}
