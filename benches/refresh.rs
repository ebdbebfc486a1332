//! These benchmarks time a hard refresh in a real Argo CD, through the plugin and through Argo CD's own Helm.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::Value;

use crate::measure::{Samples, milliseconds, processor_time};
use crate::report::{Report, Target};
use crate::rig::{self, Application, Argo, Project, Repository};
use crate::stage::Refreshes;

const ROUNDS: usize = 15;
/// Separates refreshes, because Argo CD's controller overlooks a request that comes right after its own write.
const PAUSE: Duration = Duration::from_millis(300);
const PATIENCE: Duration = Duration::from_secs(20);
/// Names the repository's folder that holds the chart to render.
const CHART: &str = "timed";
const ENDLESS_RENDERS: usize = 30;
/// Five rounds end before the first endless renders run out of time.
const ROUNDS_BESIDE_ENDLESS_RENDERS: usize = 5;

/// `manifests/large-repositories` and the installation itself set these variables on the repo server.
const SETTINGS_FOR_LARGE_REPOSITORIES: [(&str, &str); 3] = [
    ("ARGOCD_REPO_SERVER_PLUGIN_USE_MANIFEST_GENERATE_PATHS", "true"),
    ("ARGOCD_REPO_SERVER_PLUGIN_TAR_EXCLUSIONS", ".git"),
    ("ARGOCD_CMP_CHUNK_SIZE", "1048576"),
];

pub fn run(report: &mut Report) {
    let argo = Argo::start();
    // The rig makes Go collect garbage less often, which flatters the repo server, so this restores the default.
    argo.repo_server.restart_with(&[("GOGC", "100")]);
    race(&argo, &with_small_chart(Repository::new(&[]))).check(report, "speed with a small chart", 1.9);
    match env::var_os("BENCH_LARGE_CHART") {
        Some(chart) => {
            let result = race(&argo, &with_copy(chart.as_ref(), CHART));
            result.check(report, "speed with a large chart", 1.3);
            let without_runner = result.speed * result.ours / (result.ours - result.runner_time);
            report.note("the same if the runner took no time", (without_runner, "x"), result.processor_times());
        }
        None => println!("  Not measured: set BENCH_LARGE_CHART to the folder of kube-prometheus-stack."),
    }
    let usual = with_small_chart(repository("BENCH_USUAL_REPOSITORY", 500));
    race(&argo, &usual).check(report, "speed in a usual repository", 1.0);

    let large = with_small_chart(repository("BENCH_LARGE_REPOSITORY", 4500));
    let result = race(&argo, &large);
    report.note("speed in a large repository", (result.speed, "x"), result.times());
    let share = result.runner_time / result.repo_server_time;
    report.check(
        "its processor time as a share of Argo CD's",
        (share, ""),
        Target::AtMost(0.15),
        result.processor_times(),
    );

    argo.repo_server.restart_with(&SETTINGS_FOR_LARGE_REPOSITORIES);
    race(&argo, &large).check(report, "speed there with the settings for it", 1.3);
}

/// Times one project's hard refreshes while another project's renders never end.
pub fn fairness(report: &mut Report) {
    let argo = Argo::start();
    let other = argo.cluster.tenant("other");
    let application = argo.application(&other, &with_small_chart(Repository::new(&[]))).path(CHART).manual().create();
    application.wait_until("is compared", |application| application["status"]["sync"]["status"] == "OutOfSync");
    let refreshes = Refreshes::watch(&argo.cluster);
    let alone = time_hard_refresh(&application, &refreshes);

    let greedy = argo.cluster.tenant("greedy");
    let project = Project::of(&greedy).create();
    let endless = Repository::new(&[("a.yaml", "{{ range 99999999999 }}{{ end }}")]);
    let create = |_| argo.application(&greedy, &endless).project(&project).manual().create();
    let _endless: Vec<_> = (0..ENDLESS_RENDERS).map(create).collect();

    let times: Samples =
        (0..ROUNDS_BESIDE_ENDLESS_RENDERS).map(|_| time_hard_refresh(&application, &refreshes)).collect();
    assert_eq!(application.errors(), "");
    let what = format!("slowest refresh beside {ENDLESS_RENDERS} endless renders");
    let basis = format!("median {:.0} ms, and alone {alone:.0} ms", times.median());
    report.check(&what, (times.percentile(100) / 1000.0, " s"), Target::Under(10.0), basis);
}

struct Race {
    /// Holds the median ratio of native Helm's time to the plugin's.
    speed: f64,
    ours: f64,
    native: f64,
    /// Holds the runner's processor time for one refresh through the plugin.
    runner_time: f64,
    repo_server_time: f64,
}

impl Race {
    fn check(&self, report: &mut Report, what: &str, target: f64) {
        report.check(what, (self.speed, "x"), Target::AtLeast(target), self.times());
    }

    fn times(&self) -> String {
        format!("{:.0} ms, native Helm {:.0} ms", self.ours, self.native)
    }

    fn processor_times(&self) -> String {
        format!("runner {:.0} ms, repo server {:.0} ms", self.runner_time, self.repo_server_time)
    }
}

fn race(argo: &Argo, repository: &Repository) -> Race {
    let tenant = argo.cluster.tenant("team");
    for resource in ["configmaps", "secrets"] {
        tenant.may_read(resource);
    }
    let application = || {
        let application = argo.application(&tenant, repository).path(CHART).manual();
        application.annotated("argocd.argoproj.io/manifest-generate-paths", ".")
    };
    let ours = application().create();
    let native = application().with("spec/source/plugin", Value::Null).create();
    for (application, tool) in [(&ours, "Plugin"), (&native, "Helm")] {
        let is_compared = |status: &Value| status["sourceType"] == tool && status["sync"]["status"] == "OutOfSync";
        application.wait_until("is compared", |application| is_compared(&application["status"]));
    }

    let refreshes = Refreshes::watch(&argo.cluster);
    let processes = [argo.sidecar().runner.id(), argo.repo_server.id()];
    let rendered = || argo.sidecar().metric("argocd_templating_renders_total", &[r#"outcome="rendered""#]);
    let rendered_before = rendered();
    let mut spent = [0.0; 2];
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let native_time = time_hard_refresh(&native, &refreshes);
        let before = processes.map(processor_time);
        times.push((time_hard_refresh(&ours, &refreshes), native_time));
        for (index, process) in processes.into_iter().enumerate() {
            spent[index] += (processor_time(process) - before[index]) / ROUNDS as f64;
        }
    }
    assert!(rendered() >= rendered_before + ROUNDS as f64 && ours.errors().is_empty(), "{}", ours.errors());

    let median = |figure: fn(&(f64, f64)) -> f64| times.iter().map(figure).collect::<Samples>().median();
    Race {
        speed: median(|(ours, native)| native / ours),
        ours: median(|(ours, _)| *ours),
        native: median(|(_, native)| *native),
        runner_time: spent[0],
        repo_server_time: spent[1],
    }
}

/// Returns a copy of the folder that `variable` names, or else `files` generated manifests of about 3 kB each.
fn repository(variable: &str, files: u64) -> Repository {
    if let Some(folder) = env::var_os(variable) {
        return with_copy(folder.as_ref(), "");
    }
    let repository = Repository::new(&[]);
    for number in 0..files {
        let mut text = format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: part-{number}\ndata:\n");
        for line in 0..64 {
            let noise = (number * 64 + line).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
            writeln!(text, "  setting-{line}: https://service.example/{noise:06x}/v1").unwrap();
        }
        rig::write_files(
            repository.path(),
            &[(&format!("team-{}/app-{}/{number}.yaml", number / 100, number / 4), &text)],
        );
    }
    repository
}

fn with_small_chart(repository: Repository) -> Repository {
    rig::run(rig::command("helm").args(["create", CHART]).current_dir(repository.path())).success();
    repository.commit(&[]);
    repository
}

/// Creates a repository with the files of `original` in its folder `place`. Symbolic links are left out.
fn with_copy(original: &Path, place: &str) -> Repository {
    let repository = Repository::new(&[]);
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let copy = repository.path().join(place).join(&folder);
        fs::create_dir_all(&copy).unwrap();
        for entry in fs::read_dir(original.join(&folder)).unwrap().map(Result::unwrap) {
            let kind = entry.file_type().unwrap();
            if kind.is_file() {
                fs::copy(entry.path(), copy.join(entry.file_name())).unwrap();
            } else if kind.is_dir() && entry.file_name() != ".git" {
                folders.push(folder.join(entry.file_name()));
            }
        }
    }
    repository.git(&["add", "--all", "--force"]);
    repository.commit(&[]);
    repository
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
