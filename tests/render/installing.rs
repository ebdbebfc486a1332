//! These tests cover `install` and `completions`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Folder, program, project, run};

#[test]
fn install_leaves_a_program_that_any_user_can_run_also_over_itself() {
    let volume = Folder::with(&[]);
    let folder = volume.join("new/folder");
    let copy = volume.join("new/folder/argocd-templating");
    let mut privately = Command::new("sh");
    privately.args(["-c", r#"umask 077 && "$0" install "$1""#]).arg(program().get_program()).arg(&folder);

    run(&mut privately).ends_with(0, &[]);
    run(Command::new(&copy).arg("install").arg(&folder)).ends_with(0, &[]);

    let mode = |name| fs::metadata(folder.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("argocd-templating"), mode("plugin.yaml")), (0o755, 0o644));
    assert_eq!(fs::read(folder.join("plugin.yaml")).unwrap(), fs::read(project("plugin.yaml")).unwrap());
    assert_eq!(fs::read_dir(folder).unwrap().count(), 2);
}

#[test]
fn install_names_a_folder_that_it_cannot_write_to() {
    let volume = Folder::with(&[("taken", "")]);
    run(program().arg("install").arg(volume.join("taken"))).fails_with(&["cannot install to", "taken"]);
}

#[test]
fn completions_offer_commands_and_flags_in_every_shell() {
    for shell in ["bash", "elvish", "fish", "powershell", "zsh"] {
        let script = run(program().args(["completions", shell])).stdout;
        assert!(script.contains("render") && script.contains("offline"), "{shell}: {script}");
    }
}
