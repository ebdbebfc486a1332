//! This benchmark measures what many Applications cost, at ten to a namespace, and how soon a change is noticed.
//!
//! There are 1,000 of them unless `SCALE_APPLICATIONS` gives another number.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::growth::IN_STEP;
use crate::measure::{Samples, connections, milliseconds, peak_memory, resident_memory, time};
use crate::report::{Report, Target};
use crate::rig::{Grant, Tenant, eventually_equal};
use crate::stage::{Refreshes, Stage, Staged, chart};

const APPLICATIONS: usize = 1000;
const APPLICATIONS_PER_TEAM: usize = 10;
const CHANGES: usize = 100;
const USUAL_RENDERS: usize = 200;
/// Keeps the changes within the broker's default of ten refreshes a second.
const BETWEEN_CHANGES: Duration = Duration::from_millis(100);
const BETWEEN_RENDERS: Duration = Duration::from_millis(20);
/// Renders rotate over this many Applications, since two quick renders of one around a change rightly cause a refresh.
const RENDERED_IN_TURN: usize = 20;
const CHURNING_READERS: usize = 50;
const CHURNING_TIME: Duration = Duration::from_secs(40);
const BETWEEN_BEATS: Duration = Duration::from_millis(50);
const SETTLING: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(120);

/// Reads a ConfigMap and a Secret that no other Application reads, and one ConfigMap that all do.
const TEMPLATE: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}-output}
stringData:
  setting: {{ (lookup "v1" "ConfigMap" .Release.Namespace .Release.Name).data.value }}
  password: {{ (lookup "v1" "Secret" .Release.Namespace .Release.Name).data.value }}
  region: {{ (lookup "v1" "ConfigMap" "platform" "common").data.region }}
"#;

pub fn run(report: &mut Report) {
    let stage = Stage::start();
    let chart = chart(&[("templates/output.yaml", TEMPLATE)]);
    let platform = stage.cluster.namespace("platform");
    platform.put_config_map("common", &[("region", "north"), ("unused", "first")]);

    let count = std::env::var("SCALE_APPLICATIONS").map_or(APPLICATIONS, |count| count.parse().unwrap());
    let teams = count / APPLICATIONS_PER_TEAM;
    let memory_limit = if count > APPLICATIONS { 150.0 } else { 100.0 };
    let mut applications = Vec::new();
    let requests_at_start = api_requests(&stage);
    let [few, all] = [teams / 10, teams].map(|teams| {
        while applications.len() < teams * APPLICATIONS_PER_TEAM {
            applications.extend(add_team(&stage, &chart));
        }
        // A team's Applications share their watch of the common ConfigMap.
        let watches = (applications.len() * 2 + teams) as f64;
        eventually_equal(watches, || stage.sidecar.metric("argocd_templating_watches", &[r#"state="open""#]));
        sleep(SETTLING);
        Cost { memory: resident_memory(stage.sidecar.broker.id()), requests: api_requests(&stage) - requests_at_start }
    });
    report_cost(report, &stage, &few, &all, memory_limit);

    one_object_changes(report, &stage, &mut applications);
    an_unused_field_changes(report, &stage, &platform, &mut applications);
    let basis = format!("runner {:.0} MiB", peak_memory(stage.sidecar.runner.id()));
    let peak = peak_memory(stage.sidecar.broker.id());
    report.check("broker's peak memory through all this", (peak, " MiB"), Target::Under(memory_limit), basis);
    a_list_churns(report, &stage);
}

struct Cost {
    memory: f64,
    requests: f64,
}

fn add_team(stage: &Stage, chart: &Path) -> Vec<Staged> {
    let team = stage.team();
    team.tenant.may_read("secrets");
    team.tenant.grant(Grant::of("configmaps").within("platform"));
    let add = |index| {
        let name = format!("{}-{index}", team.tenant.namespace);
        team.tenant.put_config_map(&name, &[("value", "first")]);
        team.tenant.put_secret(&name, &[("value", "a password")]);
        stage.application(&team, &name, chart)
    };
    (0..APPLICATIONS_PER_TEAM).map(add).collect()
}

fn report_cost(report: &mut Report, stage: &Stage, few: &Cost, all: &Cost, memory_limit: f64) {
    let basis = format!("{} records, {} watches", stage.metric("records"), stage.metric("watches"));
    report.check("broker's resident memory", (all.memory, " MiB"), Target::Under(memory_limit), basis);
    let port = stage.cluster.url().rsplit_once(':').unwrap().1.parse().unwrap();
    let open = connections(stage.sidecar.broker.id(), port) as f64;
    // An API server allows 100 watches on a connection, so the connections must grow with the Applications.
    let limit = 50.0 * (stage.metric("records") / APPLICATIONS as f64).max(1.0);
    report.check("its connections to the API server", (open, ""), Target::AtMost(limit), "");
    let basis = format!("{:.0} to {:.0} MiB", few.memory, all.memory);
    report.check("its memory, at ten times the Applications", (all.memory / few.memory, "x"), IN_STEP, basis);
    let growth = all.requests / few.requests;
    let basis = format!("{} to {}", few.requests, all.requests);
    report.check("its API requests, at ten times the Applications", (growth, "x"), IN_STEP, basis);
}

/// Measures the time from just before a write until a watch shows the refresh request on the Application.
fn one_object_changes(report: &mut Report, stage: &Stage, applications: &mut [Staged]) {
    let refreshes = Refreshes::watch(&stage.cluster);
    let step = applications.len() / CHANGES;
    let change = |Staged { name, tenant, generate }: &mut Staged| {
        sleep(BETWEEN_CHANGES);
        let start = Instant::now();
        tenant.put_config_map(name, &[("value", "second")]);
        let requested = refreshes.requested_at(name, PATIENCE).expect("a change is followed by a refresh");
        time(generate);
        refreshes.finish(name);
        milliseconds(requested - start)
    };
    let delays: Samples = applications.iter_mut().step_by(step).map(change).collect();
    let basis = format!("{CHANGES} changes: median {:.0} ms, most {:.0} ms", delays.median(), delays.percentile(100));
    let delay = (delays.percentile(95), " ms");
    report.check("change to refresh request, 95th percentile", delay, Target::Under(500.0), basis);
}

fn an_unused_field_changes(report: &mut Report, stage: &Stage, platform: &Tenant, applications: &mut [Staged]) {
    // A real render may take the place of its own Application's trial.
    let trials = (applications.len() - RENDERED_IN_TURN) as f64;
    let patience = PATIENCE.mul_f64((trials / APPLICATIONS as f64).max(1.0));
    let mut turn = 0;
    let mut render = || {
        sleep(BETWEEN_RENDERS);
        turn += 1;
        time(&mut applications[turn % RENDERED_IN_TURN].generate)
    };
    let usual: Samples = (0..USUAL_RENDERS).map(|_| render()).collect();

    let refreshes = stage.metric("refreshes_total");
    let avoided = stage.metric("refreshes_avoided_total");
    let tried = || stage.metric("refreshes_avoided_total") - avoided;
    let start = Instant::now();
    platform.put_config_map("common", &[("region", "north"), ("unused", "second")]);
    let during: Samples =
        std::iter::from_fn(|| (tried() < trials && start.elapsed() < patience).then(&mut render)).collect();
    assert!(tried() >= trials, "only {} trials have ended, and the rest would disturb what follows", tried());

    let basis = format!("{} trial renders in {:.1?}", tried(), start.elapsed());
    sleep(SETTLING);
    let refreshes = stage.metric("refreshes_total") - refreshes;
    report.check("refreshes after an unused field has changed", (refreshes, ""), Target::AtMost(0.0), basis);
    for (name, percent) in [("median", 50), ("95th percentile", 95)] {
        let usual = usual.percentile(percent);
        let during = during.percentile(percent);
        let what = format!("real renders meanwhile, {name}");
        let basis = format!("{usual:.1} to {during:.1} ms");
        report.check(&what, (during / usual, "x"), Target::AtMost(2.0), basis);
    }
}

/// Counts the list requests while one account's Applications read a list that keeps changing, to no effect on output.
fn a_list_churns(report: &mut Report, stage: &Stage) {
    let team = stage.team();
    let template = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: "{{ .Release.Name }}"},
      data: {count: "{{ len (lookup "v1" "ConfigMap" .Release.Namespace "").items }}"}}"#;
    let chart = chart(&[("templates/count.yaml", template)]);
    let beat = |number: usize| team.tenant.put_config_map("churning", &[("beat", &number.to_string())]);
    beat(0);
    for index in 0..CHURNING_READERS {
        stage.application(&team, &format!("counter-{index}"), &chart);
    }
    sleep(SETTLING);

    let lists = || stage.cluster.metric("apiserver_request_total", &[r#"verb="LIST""#, r#"resource="configmaps""#]);
    let lists_before = lists();
    let trials_before = stage.metric("refreshes_avoided_total");
    let start = Instant::now();
    for number in (1..).take_while(|_| start.elapsed() < CHURNING_TIME) {
        beat(number);
        sleep(BETWEEN_BEATS);
    }
    let trials = stage.metric("refreshes_avoided_total") - trials_before;
    let basis = format!("{CHURNING_READERS} Applications, {trials} trial renders in {CHURNING_TIME:?}");
    report.check("lists while one that is read churns", (lists() - lists_before, ""), Target::AtMost(75.0), basis);
}

/// Returns how many requests the API server has had from service accounts. Only the broker uses one here.
fn api_requests(stage: &Stage) -> f64 {
    stage.cluster.metric("apiserver_flowcontrol_dispatched_requests_total", &[r#"flow_schema="service-accounts""#])
}
