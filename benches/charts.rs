//! These benchmarks compare `render` with `helm template`, on the charts in the folder that `BENCH_CHARTS` names.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use crate::measure::{Samples, race, try_time};
use crate::report::{Report, Target};
use crate::rig::plugin;
use crate::stage::helm_template;

const ROUNDS: usize = 3;
const VALUE_FILES_PER_CHART: usize = 4;

struct Timing {
    helm: f64,
    ours: f64,
}

pub fn run(report: &mut Report) {
    let Some(folder) = std::env::var_os("BENCH_CHARTS") else {
        return println!("  Not measured: set BENCH_CHARTS to a folder of charts that have their dependencies.");
    };
    let cases = find_charts(Path::new(&folder)).into_iter().flat_map(|chart| {
        let values = std::iter::once(None).chain(largest_value_files(&chart).into_iter().map(Some));
        values.map(move |values| (chart.clone(), values))
    });
    let timings: Vec<_> = cases.filter_map(|(chart, values)| time_case(&chart, values.as_deref())).collect();
    assert!(!timings.is_empty(), "Helm renders no chart under {}", folder.display());

    let samples = |figure: fn(&Timing) -> f64| timings.iter().map(figure).collect::<Samples>();
    let helm = samples(|timing| timing.helm).median();
    let ours = samples(|timing| timing.ours).median();
    let speeds = samples(|timing| timing.helm / timing.ours);
    let basis = format!("{} cases; median times: {ours:.1} ms, Helm {helm:.0} ms", speeds.count());
    report.check("speed against Helm, median", (speeds.median(), "x"), Target::AtLeast(10.0), basis);
    report.check("speed against Helm, 10th percentile", (speeds.percentile(10), "x"), Target::AtLeast(6.0), "");
    report.note("speed against Helm, worst", (speeds.least(), "x"), "");
}

/// Returns each program's best time, or `None` if Helm refuses the case, such as a library or a missing required value.
fn time_case(chart: &Path, values: Option<&Path>) -> Option<Timing> {
    let mut helm = helm_template(chart, "team");
    helm.args(["--include-crds", "--skip-tests"]);
    let mut render = plugin();
    render.arg("render").arg(chart).args(["--name=release", "--namespace=team", "--offline"]);
    for command in [&mut helm, &mut render] {
        command.arg("--kube-version=1.34.3").args(values.into_iter().flat_map(|file| [Path::new("-f"), file]));
    }
    try_time(&mut helm).ok()?;
    let [helm, ours] = race(ROUNDS, [&mut helm, &mut render]).map(|times| times.least());
    Some(Timing { helm, ours })
}

/// Finds every chart under a folder, except subcharts.
fn find_charts(folder: &Path) -> Vec<PathBuf> {
    let is_chart = folder.join("Chart.yaml").is_file();
    let is_searched = |path: &PathBuf| path.is_dir() && !path.is_symlink() && !(is_chart && path.ends_with("charts"));
    let below = entries(folder).into_iter().filter(is_searched).flat_map(|path| find_charts(&path));
    is_chart.then(|| folder.to_owned()).into_iter().chain(below).collect()
}

/// Charts keep the values that they are tested with in `ci`.
fn largest_value_files(chart: &Path) -> Vec<PathBuf> {
    let mut files = entries(&chart.join("ci"));
    files.retain(|file| file.is_file() && file.extension().is_some_and(|extension| extension == "yaml"));
    files.sort_by_key(|file| Reverse(fs::metadata(file).unwrap().len()));
    files.truncate(VALUE_FILES_PER_CHART);
    files
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
