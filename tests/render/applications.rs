//! `render` with a name or an Application.

use crate::support::{Folder, config_map, program, run};

#[test]
fn a_name_with_an_underscore_is_kept_whole() {
    let folder = Folder::with(&[("a.yaml", &config_map("{{ .Release.Name }} {{ (argocd).name }}"))]);
    let outcome = run(program().arg("render").arg(folder.join(".")).args(["--offline", "--name", "my_app"]));
    assert_eq!(outcome.names(), ["my_app my_app"]);
}
