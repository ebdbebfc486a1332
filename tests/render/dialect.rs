//! Each line of `tests/cases/dialect/*.jsonl` is a small chart with Helm 4.2.0's answer, which the plugin must match.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{fs, thread};

use data_encoding::BASE64;
use serde::Deserialize;
use serde_json::Value;

use crate::support::{Folder, Outcome, documents, in_any_order, project};

/// This ConfigMap carries a template's output out of the chart byte for byte.
const CARRIER: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: case-output
data:
  output: "{{ include "case" . | b64enc }}"
"#;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Case {
    name: String,
    /// This text becomes the body of a `define`.
    template: String,
    values: String,
    /// These files are added to the chart, or replace its own.
    files: BTreeMap<String, String>,
    args: Vec<String>,
    /// Holds what Helm rendered for the template, or `None` if Helm failed.
    output: Option<String>,
    /// Holds the other documents that Helm rendered for the chart.
    manifests: Vec<Value>,
}

#[test]
fn every_case_gets_helms_answer() {
    let mut cases = Vec::new();
    for file in fs::read_dir(project("tests/cases/dialect")).unwrap() {
        let lines = fs::read_to_string(file.unwrap().path()).unwrap();
        cases.extend(lines.lines().map(|line| serde_json::from_str::<Case>(line).unwrap()));
    }
    assert!(cases.len() >= 460, "only {} cases were found", cases.len());

    let queue = Mutex::new(cases.iter());
    let faults = Mutex::new(Vec::new());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(case) = next() {
                    let fault = case.judge(&case.render()).err();
                    faults.lock().unwrap().extend(fault.map(|fault| format!("{}: {fault}", case.name)));
                }
            });
        }
    });
    let faults = faults.into_inner().unwrap();
    assert!(faults.is_empty(), "{} of {} cases differ from Helm:\n{}", faults.len(), cases.len(), faults.join("\n"));
}

impl Case {
    fn render(&self) -> Outcome {
        let chart = Folder::with(&[
            ("Chart.yaml", "apiVersion: v2\nname: case\nversion: 0.1.0\n"),
            ("values.yaml", &self.values),
            ("templates/_case.tpl", &[r#"{{ define "case" }}"#, &self.template, "{{ end }}"].concat()),
            ("templates/case.yaml", CARRIER),
        ]);
        for (name, text) in &self.files {
            chart.write(name, text);
        }
        let flags = ["--kube-version", "1.34.3", "--offline"].into_iter().chain(self.args.iter().map(String::as_str));
        chart.render(".", &flags.collect::<Vec<_>>())
    }

    fn judge(&self, outcome: &Outcome) -> Result<(), String> {
        let expected = match (&self.output, outcome.status) {
            (None, Some(1)) if outcome.stdout.is_empty() => return Ok(()),
            (Some(expected), Some(0)) => expected,
            (Some(_), _) => return Err(format!("Helm renders it, but: {}", outcome.stderr)),
            (None, _) => return Err(format!("Helm fails, but: {outcome:?}")),
        };
        let documents = documents(&outcome.stdout).map_err(|error| error.to_string())?;
        let (carriers, others): (Vec<_>, _) =
            documents.into_iter().partition(|document| document["metadata"]["name"] == "case-output");
        let encoded = carriers.first().and_then(|carrier| carrier["data"]["output"].as_str()).ok_or("no output")?;
        let output = BASE64.decode(encoded.as_bytes()).map_err(|error| error.to_string())?;
        if output != expected.as_bytes() {
            return Err(format!("expected {expected:?}, got {:?}", String::from_utf8_lossy(&output)));
        }
        let [expected, others] = [self.manifests.clone(), others].map(|all| Value::from(in_any_order(all)));
        if others == expected { Ok(()) } else { Err(format!("expected {expected}, got {others}")) }
    }
}
