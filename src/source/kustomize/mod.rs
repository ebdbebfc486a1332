//! This module builds Kustomize trees with the real `kustomize` program.
//!
//! The program never sees the repository. It runs on a scratch copy that holds only what the build reaches, with
//! templates rendered, remote bases fetched, and every kustomization and plugin configuration written anew from what
//! was checked. So it can be told of no path or URL that we have not seen, however differently it might parse a file.

mod address;
mod build;
mod fields;
mod helm;
mod helm_command;
mod overrides;
mod plugins;
mod remote;
mod scratch;
mod stage;
mod templates;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use super::error::Result;
use super::manifests::Manifests;
use super::repository::Repository;
use super::session::Session;
use super::values::{self, BaseValues};
use crate::engine::value::Map;
pub use overrides::Overrides;
pub use scratch::Scratch;
use stage::Stager;

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// When a build starts a copy of this program as a helper, this variable names the helper's role.
const ROLE_VARIABLE: &str = "ARGOCD_TEMPLATING_KUSTOMIZE_ROLE";

pub fn render(session: &mut Session<'_>, overrides: &Overrides) -> Result<Manifests> {
    if !overrides.version.is_empty() {
        session.warn("the field version of the parameter kustomize has no effect: the `kustomize` on PATH is used");
    }
    let edits = overrides.edits(&session.inputs.variables);
    let values = values::gather(session, BaseValues::Folder(&Map::new()))?.values;
    let folder = session.folder.clone();
    let mut stage = Stager::new(session, values, overrides)?;
    let copy = stage.layer(&folder)?;
    edits.iter().try_for_each(|arguments| stage.edit(&copy, arguments))?;
    let mut manifests = Manifests::default();
    manifests.add_objects("", &stage.build(&copy)?.into())?;
    Ok(manifests)
}

pub fn is_kustomization(repository: &Repository, folder: &Path) -> bool {
    kustomizations_in(repository, folder).next().is_some()
}

/// Runs as Kustomize's Helm command or as the janitor, if this process was started as one of them.
pub fn run_as_helper() -> Option<ExitCode> {
    let outcome = match env::var(ROLE_VARIABLE).ok()?.as_str() {
        helm_command::ROLE => helm_command::run(),
        scratch::JANITOR_ROLE => scratch::run_janitor(),
        _ => return None,
    };
    Some(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Lists the kustomization files in a folder. A subfolder named `Kustomization` does not count, because people sort
/// Flux's objects into folders by kind.
fn kustomizations_in(repository: &Repository, folder: &Path) -> impl Iterator<Item = String> {
    let is_file =
        move |name: &String| repository.has_entry(&folder.join(name)) && !repository.is_folder(&folder.join(name));
    FILE_NAMES.into_iter().flat_map(templates::spellings).filter(is_file)
}
