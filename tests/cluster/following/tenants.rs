//! One tenant can neither stop another's renders nor leave a Secret's value anywhere.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use data_encoding::BASE64;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::*;
use crate::rig::{Project, SidecarOptions, folder, run, write_files};

fn source(files: &[(&str, &str)]) -> PathBuf {
    let source = folder("source");
    write_files(&source, files);
    source
}

/// Creates a chart whose subchart unpacks to 4 GiB. A gzip file may hold several streams, so one stream is repeated.
fn chart_with_archive_bomb() -> PathBuf {
    const FILE_BYTES: usize = 4 << 20;
    let mut header = tar::Header::new_gnu();
    header.set_path("inner/zeros").unwrap();
    header.set_size(FILE_BYTES as u64);
    header.set_cksum();
    let mut stream = GzEncoder::new(Vec::new(), Compression::default());
    stream.write_all(&[header.as_bytes(), &vec![0; FILE_BYTES][..]].concat()).unwrap();
    let chart = source(&[("Chart.yaml", "{apiVersion: v2, name: outer, version: 1.0.0}"), ("charts/inner.tgz", "")]);
    fs::write(chart.join("charts/inner.tgz"), stream.finish().unwrap().repeat(1024)).unwrap();
    chart
}

#[test]
fn runaway_renders_end_at_their_limits_while_anothers_go_on() {
    let argo = Argo::exclusive();
    let limits = [
        "--max-time=5s",
        "--max-memory=128MiB",
        "--max-output=10MiB",
        "--max-chart=20MiB",
        "--max-lookups=20",
        "--max-answer=2KiB",
    ];
    let sidecar = argo.replace_sidecar(SidecarOptions::default().runner(&limits));
    let hostile = tenant(&argo, "hostile");
    let other = tenant(&argo, "other");
    hostile.put_config_map("large", &[("value", &"x".repeat(3000))]);
    let project = Project::of(&hostile).create();
    let innocent = copying();
    let parentheses = format!("{{{{ {}1{} }}}}", "(".repeat(200_000), ")".repeat(200_000));
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let aliases = format!("a0: &a0 x\n{aliases}");
    let parsed_aliases = format!("{{{{ fromYaml `{aliases}` | toJson | fail }}}}");
    let templates = [
        (r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#, "--max-include-depth"),
        (r#"{{ define "a" }}{{ template "a" . }}{{ end }}{{ template "a" . }}"#, "--max-"),
        (r#"{{ $s := "x" }}{{ range 64 }}{{ $s = print $s $s }}{{ end }}"#, "--max-"),
        (r#"{{ $l := list }}{{ range 99999 }}{{ $l = list $l (repeat 1000000 "x") }}{{ end }}"#, "--max-memory"),
        ("{{ until 99999999999 }}", "--max-"),
        ("{{ range 99999999999 }}{{ end }}", "--max-time"),
        (r#"{{ $m := dict }}{{ $_ := set $m "m" $m }}{{ $m }}"#, "--max-depth"),
        (
            r#"{{ range 21 }}{{ $_ := lookup "v1" "ConfigMap" $.Release.Namespace (print .) }}{{ end }}"#,
            "--max-lookups",
        ),
        (r#"{{ lookup "v1" "ConfigMap" .Release.Namespace "large" }}"#, "--max-answer"),
        (&parentheses, "--max-depth"),
        (&parsed_aliases, "alias"),
        (&aliases, "alias"),
    ];
    let subexpressions = format!("{{{{not {}1{}}}}}", "(not ".repeat(200_000), ")".repeat(200_000));
    let others = [
        (chart_with_archive_bomb(), "--max-chart"),
        (source(&[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &aliases)]), "alias"),
        (source(&[("a.hbs", "{{> a}}"), ("_a.hbs", "{{> a}}")]), "--max-include-depth"),
        (source(&[("a.hbs", "{{> a s='x'}}"), ("_a.hbs", "{{> a s=(print s s)}}")]), "--max-"),
        (source(&[("a.hbs", "{{#each (until 99999999999)}}{{/each}}")]), "--max-"),
        (source(&[("a.hbs", &subexpressions)]), "--max-depth"),
    ];
    let templates = templates.map(|(template, expected)| (source(&[("a.yaml", template)]), expected));
    let runaways: Vec<_> = templates.into_iter().chain(others).collect();

    let is_over = AtomicBool::new(false);
    let renders = thread::scope(|scope| {
        let bystander = scope.spawn(|| {
            let render = || run(&mut sidecar.generate("other", &other, innocent.path())).objects();
            let renders = std::iter::repeat_with(render).take_while(|_| !is_over.load(Ordering::Relaxed));
            renders.inspect(|objects| assert_eq!(objects[0]["data"]["value"], "first")).count()
        });
        let render = |(source, _): &(PathBuf, &str)| {
            let mut generate = sidecar.generate("hostile", &hostile, source);
            generate.env("ARGOCD_APP_PROJECT_NAME", &project);
            scope.spawn(move || run(&mut generate))
        };
        // Each batch has as many renders as one project has turns.
        let started = runaways.chunks(3).map(|batch| batch.iter().map(render).collect::<Vec<_>>());
        let outcomes: Vec<_> = started.flat_map(|batch| batch.into_iter().map(|it| it.join().unwrap())).collect();
        is_over.store(true, Ordering::Relaxed);
        for (outcome, (_, expected)) in outcomes.into_iter().zip(&runaways) {
            assert_eq!(outcome.code, Some(1), "{}", outcome.stderr);
            let error = outcome.failure();
            assert!(error.contains(expected), "{expected}: {error}");
        }
        bystander.join().unwrap()
    });
    assert!(renders >= 3, "{renders}");
}

#[test]
fn a_secrets_value_is_in_no_error_log_event_metric_record_or_file() {
    const MARKER: &str = "marker-7c1e95d03b";
    let argo = Argo::exclusive();
    let sidecar =
        argo.replace_sidecar(SidecarOptions::default().broker(&["--log-level=debug"]).runner(&["--max-time=3s"]));
    let tenant = argo.cluster.tenant("marked");
    tenant.may_read("secrets");
    tenant.put_secret("marked", &[("value", MARKER)]);
    let failures = [
        "{{ fail $value }}",
        "{{ fail (b64enc $value) }}",
        r#"{{ fail (toJson (lookup "v1" "Secret" .Release.Namespace "")) }}"#,
        r#"{{ required $value "" }}"#,
        r#"{{ tpl (print "{{ " $value " }}") . }}"#,
        "{{ include $value . }}",
        "{{ mustFromJson $value }}{{ fail $value }}",
        r#"{{ semver $value }}"#,
        r#"{{ mustRegexMatch (print "(" $value) "" }}"#,
        "{{ $value.field }}",
        "{{ $value }}: [",
        "kind: {{ $value }}",
        "{{ $value }}",
        r#"{{ lookup "v1" "ConfigMap" .Release.Namespace $value }}"#,
        r#"{{ lookup "v1" "Secret" $value "" }}"#,
        r#"{{ lookup $value $value "" "" }}"#,
        r#"{{ lookup "v1" "Secret" .Release.Namespace "" (print $value "=(") }}"#,
        "{{ fromSecret .Release.Namespace $value $value }}",
        "{{ range 99999999999 }}{{ end }}",
    ];
    let prelude = r#"{{ $value := fromSecret .Release.Namespace "marked" "value" | b64dec }}"#;
    let mut files: Vec<_> =
        failures.iter().zip(0..).map(|(it, n)| (format!("{n}/a.yaml"), format!("{prelude}{it}"))).collect();
    files.push((
        format!("{}/kustomization.yaml.gotmpl", files.len()),
        format!("{prelude}resources: [{{{{ $value }}}}]"),
    ));
    files
        .push((format!("{}/a.hbs", files.len()), r#"{{fail (fromSecret Release.Namespace "marked" "value")}}"#.into()));
    let repository =
        Repository::new(&files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>());
    let create = |n: usize| argo.application(&tenant, &repository).path(&n.to_string()).manual().create();
    let applications: Vec<_> = (0..files.len()).map(create).collect();

    let mut seen: Vec<_> =
        applications.iter().map(|it| it.wait_for_error("error generating manifests in cmp")).collect();
    expect_event(&applications[13], "LookupRefused");
    eventually("every render is recorded", || applications.iter().all(|it| !records(&argo, it).is_empty()));
    seen.extend(["Render", "Event", "Lease"].map(|kind| Value::from(argo.cluster.list(kind, "argocd")).to_string()));
    seen.extend([&sidecar.broker, &sidecar.runner, &argo.repo_server, &argo.controller].map(|process| process.log()));
    seen.push(sidecar.http_get("/metrics"));
    read_all(&sidecar.folder, &mut seen);
    for spelling in [MARKER.to_owned(), BASE64.encode(MARKER.as_bytes())] {
        let found: Vec<_> = seen.iter().flat_map(|text| text.lines()).filter(|line| line.contains(&spelling)).collect();
        assert!(found.is_empty(), "{found:#?}");
    }
}

/// Collects the path and text of every file under a folder. A file may vanish while the folder is being read.
fn read_all(folder: &Path, texts: &mut Vec<String>) {
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.is_dir() {
            read_all(&path, texts);
        } else if path.is_file() {
            texts.push(format!(
                "{}\n{}",
                path.display(),
                String::from_utf8_lossy(&fs::read(&path).unwrap_or_default())
            ));
        }
    }
}
