//! These tests install and upgrade seeded charts under Argo CD and real Helm. What Helm keeps, the plugin must keep.
//!
//! `LIFE_CYCLE_SEED` is the first chart's seed, and `LIFE_CYCLE_CHARTS` their number.

mod chart;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};

use chart::{Part, Shape};
use serde_json::Value;

use super::{CHART, MARKER, settle};
use crate::faults::dice::Dice;
use crate::rig::{Application, Argo, Repository, Tenant, eventually, eventually_equal, run};

const PARTS: usize = 6;
/// This many charts run at once, so that one's CRDs make Argo CD render the others at any moment of their syncs.
const AT_ONCE: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Step {
    Commit,
    /// Commits a change that removes a part, or brings it back.
    Edit,
    /// Changes looked-up data, which switches some parts off or on.
    Switch,
    /// Asks for a hard refresh and a full sync, as a person would.
    Resync,
}

#[test]
fn whatever_helm_keeps_over_a_releases_life_is_kept() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("LIFE_CYCLE_SEED", 2);
    let end = first + setting("LIFE_CYCLE_CHARTS", 2);
    let guard = Argo::exclusive();
    let argo: &Argo = &guard;
    let next = AtomicU64::new(first);
    std::thread::scope(|scope| {
        for _ in 0..AT_ONCE {
            let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < end);
            scope.spawn(|| seeds.for_each(|seed| live(argo, seed)));
        }
    });
}

fn live(argo: &Argo, seed: u64) {
    let mut dice = Dice::new(seed);
    let has_second_source = *dice.pick(&[true, false, false]);
    let on_change = *dice.pick(&["refresh", "sync"]);
    let remembers = seed.is_multiple_of(3);
    let mut parts = chart::parts(&mut dice, PARTS, on_change == "sync");
    let [ours, helms] = ["argo", "helm"].map(|side| Side::new(argo, &format!("{side}{seed}"), &parts));
    println!("seed {seed}: second source {has_second_source}, on-change {on_change}, remember {remembers}, {parts:?}");

    let name = ours.tenant.namespace.as_str();
    let flags = ["--name", name, "-n", name, &format!("--param=remember={remembers}")];
    argo.cluster.apply(&run(argo.cluster.plugin().arg("rbac").arg(ours.repository.path()).args(flags)).success());
    let mut application = argo
        .application(&ours.tenant, &ours.repository)
        .with("metadata/name", name)
        .parameter("remember", remembers.to_string())
        .annotated("argocd-templating.io/on-change", on_change);
    if has_second_source {
        application = application.sources(&[".", "more"]);
        application.object["spec"]["sources"][1]["plugin"]["parameters"] = Value::Array(Vec::new());
    }
    let application = application.create();
    helms.helm("install");
    eventually_equal("first", || ours.tenant.config("marker", "commit"));
    settle(argo, &application);

    let mut before = [&ours, &helms].map(|side| side.snapshot(&parts));
    let mut is_on = true;
    let steps = dice.shuffled([Step::Commit, Step::Edit, Step::Switch, Step::Switch, Step::Resync]);
    for (number, step) in steps.into_iter().chain([Step::Commit]).enumerate() {
        let name = format!("step{number}");
        match step {
            Step::Edit => parts[*dice.pick(&Vec::from_iter(0..PARTS))].is_committed ^= true,
            Step::Switch => is_on = !is_on,
            Step::Commit | Step::Resync => {}
        }
        [&ours, &helms].into_iter().for_each(|side| side.prepare(step, &name, &parts, is_on));
        helms.helm("upgrade");
        follow(argo, &application, &ours.tenant, step, &name);

        // A lost value never comes back, but a hook may be away for a moment.
        before = eventually(&format!("seed {seed} has lost nothing in {name}, {step:?}"), || {
            let after = [&ours, &helms].map(|side| side.snapshot(&parts));
            let losses: Vec<_> = parts.iter().flat_map(|part| losses(part, &before, &after)).collect();
            if losses.is_empty() { Ok(after) } else { Err(losses) }
        });
    }
    println!("seed {seed} has lost nothing");
}

/// Has Argo CD take a step, and waits until it has.
fn follow(argo: &Argo, application: &Application, tenant: &Tenant, step: Step, name: &str) {
    match step {
        Step::Commit | Step::Edit => {
            application.refresh();
            eventually_equal(name, || tenant.config("marker", "commit"));
        }
        Step::Switch => eventually_equal(name, || tenant.config("marker", "input")),
        Step::Resync => {
            application.hard_refresh();
            application.sync();
        }
    }
    settle(argo, application);
}

/// Maps a part's name and a position in [`Part::objects`] to the live object, or to null.
type Snapshot = BTreeMap<(String, usize), Value>;

fn losses(part: &Part, before: &[Snapshot; 2], after: &[Snapshot; 2]) -> Vec<String> {
    let mut losses = Vec::new();
    for key in after[0].keys().filter(|(name, _)| *name == part.name) {
        let ([ours_before, helms_before], [ours, helms]) =
            (before.each_ref().map(|it| &it[key]), after.each_ref().map(|it| &it[key]));
        let is_hook = part.hook.is_some() && key.1 == 0;
        if !is_hook && helms.is_object() && ours.is_null() {
            losses.push(format!("{key:?} is missing"));
        }
        // Argo CD runs every hook that is in the manifests at each sync, even one that Helm runs only at an install.
        let is_rerun = is_hook && matches!(part.shape, Shape::KeptByName | Shape::KeptByList);
        for field in ["/metadata/uid", "/data/password"].into_iter().skip(usize::from(is_rerun)) {
            let stays = |before: &Value, after: &Value| before.pointer(field) == after.pointer(field);
            let had_both = helms_before.pointer(field).is_some() && ours_before.pointer(field).is_some();
            if had_both && stays(helms_before, helms) && !stays(ours_before, ours) {
                losses.push(format!("{key:?} has lost its {field}"));
            }
        }
        let short_names = |definition: &Value| definition.pointer("/spec/names/shortNames").cloned();
        let was_upgraded =
            helms.is_object() && helms_before.is_object() && short_names(helms) != short_names(helms_before);
        if was_upgraded && short_names(ours) != short_names(helms) {
            losses.push(format!("{key:?} is not upgraded"));
        }
    }
    losses
}

/// Argo CD and Helm each get a side, which is a namespace with its own copy of the chart.
struct Side {
    tenant: Tenant,
    repository: Repository,
}

impl Side {
    fn new(argo: &Argo, name: &str, parts: &[Part]) -> Self {
        let more = ("more/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}");
        let side = Self { tenant: argo.cluster.tenant(name), repository: Repository::new(&[CHART, MARKER, more]) };
        side.commit("first", parts);
        side
    }

    fn commit(&self, name: &str, parts: &[Part]) {
        let mut files: Vec<_> = parts.iter().flat_map(|part| part.files(&self.tenant.namespace)).collect();
        files.push(("values.yaml".to_owned(), format!("commit: {name}")));
        self.repository.commit(&Vec::from_iter(files.iter().map(|(path, text)| (path.as_str(), text.as_str()))));
    }

    fn prepare(&self, step: Step, name: &str, parts: &[Part], is_on: bool) {
        match step {
            Step::Commit | Step::Edit => self.commit(name, parts),
            Step::Switch => {
                self.tenant.put_config_map("input", &[("value", name), ("switch", if is_on { "on" } else { "off" })])
            }
            Step::Resync => {}
        }
    }

    fn helm(&self, action: &str) {
        let mut helm = self.tenant.cluster.command("helm");
        run(helm.args([action, "shop"]).arg(self.repository.path()).args(["--namespace", &self.tenant.namespace]))
            .success();
    }

    fn snapshot(&self, parts: &[Part]) -> Snapshot {
        let Tenant { cluster, namespace } = &self.tenant;
        let of_part = |part: &Part| -> Vec<_> {
            let get = |(kind, name): (String, String)| {
                cluster.get(&kind, if kind == "CustomResourceDefinition" { "" } else { namespace }, &name)
            };
            let objects = part.objects(namespace).into_iter().map(get).enumerate();
            objects.map(|(index, object)| ((part.name.clone(), index), object)).collect()
        };
        parts.iter().flat_map(of_part).collect()
    }
}
