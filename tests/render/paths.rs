//! No path in a source leads out of its repository.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Folder, config_map, packaged};

const CHART: &str = "name: app\nversion: 1.0.0\n";
const ESCAPE: &str = "leads out of the repository";

/// The source is `repository/app`, and `outside` lies beside the repository.
fn repository() -> Folder {
    Folder::with(&[
        ("repository/.git/HEAD", ""),
        ("repository/common/a.yaml", &config_map("common")),
        ("repository/app/b.txt", ""),
        ("outside/a.yaml", &config_map("outside")),
        ("outside/Chart.yaml", CHART),
    ])
}

fn link(folder: &Folder, name: &str, target: impl AsRef<std::path::Path>) {
    let path = folder.join("repository/app").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    symlink(target, path).unwrap();
}

#[test]
fn links_are_followed_inside_the_repository() {
    let folder = repository();
    link(&folder, "templates", "../common");
    assert_eq!(folder.render("repository/app", &["--offline"]).names(), ["common"]);
    folder.write("repository/app/Chart.yaml", CHART);
    assert_eq!(folder.render("repository/app", &["--offline"]).names(), ["common"]);
}

#[test]
fn links_that_lead_out_are_refused_whether_or_not_the_target_exists() {
    for (is_chart, name, target) in [
        (false, "a.yaml", "outside/a.yaml"),
        (false, "a.yaml", "outside/gone.yaml"),
        (false, "values.yaml", "outside/a.yaml"),
        (false, "more", "outside"),
        (true, "files/a", "outside/a.yaml"),
        (true, ".helmignore", "outside/a.yaml"),
        (true, "charts/sub", "outside"),
        (false, "Chart.yaml", "outside/Chart.yaml"),
    ] {
        let folder = repository();
        link(&folder, name, folder.join(target));
        if is_chart {
            folder.write("repository/app/Chart.yaml", CHART);
        }
        folder.render("repository/app", &["--offline"]).fails_with(&[name, ESCAPE]);
    }
}

#[test]
fn a_link_that_loops_or_dangles_is_an_error_unless_it_is_left_out() {
    for (name, target, phrase) in
        [("again", ".", "leads back"), ("a.yaml", "gone", "leads nowhere"), ("a.yaml", "a.yaml", "link")]
    {
        let folder = repository();
        link(&folder, name, target);
        folder.render("repository/app", &["--offline"]).fails_with(&[name, phrase]);
        let excluded = folder.render("repository/app", &["--offline", &format!("--param=exclude=[{name}]")]);
        assert!(excluded.objects().is_empty());
    }
}

#[test]
fn value_files_stay_inside() {
    let folder = repository();
    link(&folder, "link.txt", "../../outside/a.yaml");
    let with_file = |path: &str, optional: bool| {
        let parameters =
            [format!("--param=valueFiles=['{path}']"), format!("--param=ignoreMissingValueFiles={optional}")];
        folder.render("repository/app", &["--offline", &parameters[0], &parameters[1]])
    };
    for path in ["../../outside/a.yaml", "../../outside/gone.yaml", "/../outside/a.yaml", "../../*/a.yaml", "link.txt"]
    {
        with_file(path, true).fails_with(&[ESCAPE]);
    }
    with_file(folder.join("outside/a.yaml").to_str().unwrap(), false).fails_with(&["there is no file"]);
}

#[test]
fn dependencies_and_schemas_stay_inside() {
    let folder = repository();
    let outside = folder.join("outside").display().to_string();
    for path in ["../../outside", &outside] {
        let dependencies = format!("dependencies: [{{name: app, version: 1.0.0, repository: 'file://{path}'}}]");
        folder.write("repository/app/Chart.yaml", CHART.to_owned() + &dependencies);
        folder.render("repository/app", &["--offline"]).fails_with(&[ESCAPE]);
    }
    folder.write("repository/app/Chart.yaml", CHART).write("outside/schema.json", "true");
    folder.write("repository/app/values.schema.json", format!(r#"{{"$ref": "file://{outside}/schema.json"}}"#));
    folder.render("repository/app", &["--offline"]).fails_with(&["cannot refer to another file"]);
}

#[test]
fn files_holds_only_the_sources_own() {
    let folder = repository();
    let name = format!(
        "x{{{{ .Files.Get `../../outside/a.yaml` }}}}{{{{ .Files.Get `{}` }}}}",
        folder.join("outside/a.yaml").display()
    );
    folder.write("repository/app/a.yaml", config_map(&name));
    assert_eq!(folder.render("repository/app", &["--offline"]).names(), ["x"]);
}

#[test]
fn an_archives_entries_stay_inside_its_chart() {
    for name in ["app/../../evil.yaml", "app//etc/evil", "evil.yaml"] {
        let folder = Folder::with(&[]);
        folder.write("app.tgz", packaged(&[("app/Chart.yaml", CHART.as_bytes()), (name, b"")]));
        folder.render("app.tgz", &["--offline"]).fails_with(&[name, "outside the chart's folder"]);
    }
}
