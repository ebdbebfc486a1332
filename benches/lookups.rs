//! These benchmarks compare `generate` through a warm broker with `helm template --dry-run=server`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use http::Method;
use serde_json::{Value, json};

use crate::growth;
use crate::measure::{Samples, milliseconds, peak_memory, race, resident_memory};
use crate::report::{Report, Target};
use crate::rig::{Tenant, run};
use crate::stage::{Stage, Staged, chart, helm_template};

const ROUNDS: usize = 50;

pub const TEN_LOOKUPS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: output}
data:
  {{- range until 10 }}
  value-{{ . }}: {{ (lookup "v1" "ConfigMap" $.Release.Namespace (print "input-" .)).data.value }}
  {{- end }}
"#;

const LIST: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: output}
data:
  {{- range (lookup "v1" "ConfigMap" .Release.Namespace "").items }}
  {{ .metadata.name }}: {{ .data.value }}
  {{- end }}
"#;

pub fn ten(report: &mut Report) {
    let stage = Stage::start();
    let chart = chart(&[("templates/output.yaml", TEN_LOOKUPS)]);
    let mut application = with_inputs(&stage, &chart, 10);
    let mut helm = live_helm(&application.tenant, &chart);
    assert_same_output(&mut application.generate, &mut helm);

    let [ours, helm] = race(ROUNDS, [&mut application.generate, &mut helm]).map(|times| times.median());
    let lists = (0..ROUNDS).map(|_| time_bare_lists(&application.tenant)).collect::<Samples>().median();
    let basis = format!("{ours:.1} ms, Helm {helm:.0} ms; the lists alone {lists:.1} ms");
    report.check("speed against Helm, 10 lookups", (helm / ours, "x"), Target::AtLeast(8.0), basis);
}

pub fn long_list(report: &mut Report) {
    let stage = Stage::start();
    let chart = chart(&[("templates/output.yaml", LIST)]);
    let [mut small, mut large] = [1000, 10_000].map(|count| with_inputs(&stage, &chart, count));
    let mut helm = live_helm(&large.tenant, &chart);
    assert_same_output(&mut large.generate, &mut helm);

    growth::compare(report, "1000 to 10000 listed objects", [&mut small.generate, &mut large.generate, &mut helm]);
    let broker = stage.sidecar.broker.id();
    let basis = format!("{:.0} MiB afterwards", resident_memory(broker));
    report.note("broker's peak memory", (peak_memory(broker), " MiB"), basis);
}

/// Creates an Application for a new team, which has `count` ConfigMaps named `input-0` and so on.
pub fn with_inputs(stage: &Stage, chart: &Path, count: usize) -> Staged {
    let team = stage.team();
    let path = format!("/api/v1/namespaces/{}/configmaps", team.tenant.namespace);
    for index in 0..count {
        let input = json!({"metadata": {"name": format!("input-{index}")}, "data": {"value": format!("text-{index}")}});
        stage.cluster.request(Method::POST, &path, &input).unwrap();
    }
    stage.application(&team, &team.tenant.namespace, chart)
}

fn live_helm(tenant: &Tenant, chart: &Path) -> Command {
    let mut helm = helm_template(chart, &tenant.namespace);
    helm.arg("--dry-run=server").env("KUBECONFIG", tenant.cluster.kubeconfig());
    helm
}

fn assert_same_output(generate: &mut Command, helm: &mut Command) {
    let [ours, helms] = [generate, helm].map(|command| run(command.stdout(Stdio::piped())).objects());
    assert!(ours == helms, "the two render different objects");
}

/// Times ten plain list requests in a row, which is the least that ten lookups can take.
fn time_bare_lists(tenant: &Tenant) -> f64 {
    let start = Instant::now();
    for index in 0..10 {
        let selector = format!("fieldSelector=metadata.name%3Dinput-{index}");
        let path = format!("/api/v1/namespaces/{}/configmaps?{selector}", tenant.namespace);
        tenant.cluster.request(Method::GET, &path, &Value::Null).unwrap();
    }
    milliseconds(start.elapsed())
}
