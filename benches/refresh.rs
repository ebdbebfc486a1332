//! A hard refresh in a real Argo CD, through the plugin and through Argo CD's own Helm.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::measure::{Samples, milliseconds};
use crate::report::{Report, Target};
use crate::rig::{self, Application, Argo, Repository};
use crate::stage::Refreshes;

const ROUNDS: usize = 30;
/// The controller overlooks a request that comes right after its own write.
const PAUSE: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(5);

const LOOKUP: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: output}
data:
  value: {{ lookup "v1" "ConfigMap" .Release.Namespace "input" | dig "data" "value" "none" }}
"#;

pub fn run(report: &mut Report) {
    let argo = Argo::start();
    let repository = Repository::new(&[]);
    rig::run(rig::command("helm").args(["create", "shop"]).current_dir(repository.path())).success();
    repository.commit(&[("shop/templates/output.yaml", LOOKUP)]);
    let tenant = argo.cluster.tenant("team");
    tenant.may_read("configmaps");
    tenant.put_config_map("input", &[("value", "found")]);
    let application = || argo.application(&tenant, &repository).path("shop").manual();
    let applications = [application().create(), application().with("spec/source/plugin", Value::Null).create()];
    for (application, tool) in applications.iter().zip(["Plugin", "Helm"]) {
        let is_compared = |status: &Value| status["sourceType"] == tool && status["sync"]["status"] == "OutOfSync";
        application.wait_until("is compared", |application| is_compared(&application["status"]));
    }

    let refreshes = Refreshes::watch(&argo.cluster);
    let mut times = [Samples::default(), Samples::default()];
    for _ in 0..ROUNDS {
        for (application, times) in applications.iter().zip(&mut times) {
            times.push(time_hard_refresh(application, &refreshes));
        }
    }
    assert!(argo.sidecar().metric("argocd_templating_renders_total", &[r#"outcome="rendered""#]) > ROUNDS as f64);
    let [ours, native] = times.map(|times| times.median());
    let basis = format!("{ours:.0} ms, native Helm {native:.0} ms");
    report.check("speed of a hard refresh against native Helm", (native / ours, "x"), Target::AtLeast(1.0), basis);
}

fn time_hard_refresh(application: &Application, refreshes: &Refreshes) -> f64 {
    loop {
        sleep(PAUSE);
        refreshes.forget_the_past();
        let start = Instant::now();
        refreshes.request(&application.name);
        refreshes.requested_at(&application.name, PATIENCE).expect("the watch shows the request");
        match refreshes.finished_at(&application.name, PATIENCE) {
            Some(end) => return milliseconds(end - start),
            None => application.hard_refresh(),
        }
    }
}
