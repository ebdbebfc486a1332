//! The command `migrate` rewrites Applications and ApplicationSets so that the plugin renders their sources.

mod advice;
mod application_set;
mod editor;
mod embedded;
mod file;
mod generated_paths;
mod layout;
mod node;
mod remember;
mod rewrite;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::checkouts::{Checkouts, RepositoryArguments};
use super::console::{self, Failure};
use super::limits::RenderLimits;
use crate::engine::yaml::{self, Located, NodeForm};
use crate::source::{Error, Result};
use file::EditedFile;
use rewrite::ApplicationInFile;

const EXAMPLES: &str = "\
Examples:
  # See what an Application would become
  argocd-templating migrate apps/shop.yaml

  # Rewrite all of them, with a checkout of the repository that they deploy
  argocd-templating migrate apps/*.yaml --write --repo https://git.example.com/shop.git=../shop

Only the sources change. An Application that cannot move stays as it is, and the reason is on stderr.

Exit status: 0 if all moved or had already, 1 if one could not, 2 for a wrong call.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct MigrateArguments {
    /// Files with Applications or ApplicationSets, or - for stdin
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Change the files, rather than print them
    #[arg(long)]
    write: bool,
    /// Also set the parameter remember, so that generated passwords and certificates stay the same
    #[arg(long)]
    remember: bool,
    #[command(flatten)]
    repositories: RepositoryArguments,
    #[command(flatten)]
    limits: RenderLimits,
}

/// Describes an object that now uses the plugin.
struct Moved {
    /// Names the object's file, kind and name.
    place: String,
    object: Json,
    notes: Vec<String>,
    checkouts: Checkouts,
}

#[derive(Default)]
struct Migration {
    /// Holds the rewritten files as one YAML stream.
    output: String,
    moved: Vec<Moved>,
    /// Lists the files and objects that stay as they are, each with the reason.
    refusals: Vec<Error>,
}

pub fn run(arguments: MigrateArguments) -> Result<(), Failure> {
    if arguments.write && arguments.files.iter().any(|path| path == Path::new("-")) {
        return Err(Failure::wrong_call("--write cannot change standard input"));
    }
    let checkouts = Checkouts::new(&arguments.repositories, &arguments.limits)?.offline();
    let mut migration = Migration::default();
    for path in &arguments.files {
        if let Err(error) = migrate_file(path, &arguments, &checkouts.around(path), &mut migration) {
            migration.refusals.push(Error::at(path.display(), error));
        }
    }
    if !arguments.write {
        console::print(migration.output.as_bytes())?;
    }
    let mut adviser = advice::Adviser::new(arguments.limits);
    for Moved { place, object, mut notes, checkouts } in migration.moved {
        let mut seen = BTreeSet::new();
        notes.extend(adviser.advise(&object, &checkouts));
        notes.retain(|note| seen.insert(note.clone()));
        let notes: String = notes.iter().map(|note| format!("\n  - {}", note.replace('\n', "\n    "))).collect();
        console::note(format_args!("{place} moves to the plugin{notes}"));
    }
    let last = migration.refusals.pop();
    for refusal in migration.refusals {
        Failure::from(refusal).report();
    }
    last.map_or(Ok(()), |refusal| Err(refusal.into()))
}

fn migrate_file(
    path: &Path,
    arguments: &MigrateArguments,
    checkouts: &Checkouts,
    migration: &mut Migration,
) -> Result<()> {
    let file = EditedFile::read(path)?;
    let documents = yaml::read_located(&file.text).map_err(|error| {
        migration.append(&file.edited(Vec::new()));
        let error = Error::new(error);
        let advice = "if this is a chart's template, migrate what it renders, and carry the change over by hand";
        if file.text.contains("{{") { error.help(advice) } else { error }
    })?;
    let targets: Vec<_> = documents.iter().flat_map(|document| targets_in(&file.text, document)).collect();
    if targets.is_empty() {
        console::warn(format_args!("{} has no Application and no ApplicationSet", path.display()));
    }
    let mut edits = Vec::new();
    let mut moved = Vec::new();
    for target in targets {
        let text_at = |pointer| target.object.value.pointer(pointer).and_then(Json::as_str).unwrap_or_default();
        let place = format!("{}: {} {}", path.display(), text_at("/kind"), text_at("/metadata/name"));
        match target.rewrite(checkouts, arguments.remember) {
            Ok(None) => {}
            Ok(Some(new)) => {
                edits.push((new.range, new.replacement));
                moved.push(Moved { place, object: new.object, notes: new.notes, checkouts: checkouts.clone() });
            }
            Err(error) => migration.refusals.push(Error::at(format_args!("{place} cannot move"), error)),
        }
    }
    let edited = file.edited(edits);
    if arguments.write && !moved.is_empty() {
        file.save(&edited)?;
    }
    migration.append(&edited);
    migration.moved.extend(moved);
    Ok(())
}

fn targets_in<'a>(text: &'a str, document: &'a Located) -> Vec<ApplicationInFile<'a>> {
    let is_list = document.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let objects: Vec<_> = match document.get("items") {
        Some(items) if is_list => (0..).map(|index| format!("/items/{index}")).zip(&items.children).collect(),
        _ => vec![(String::new(), document)],
    };
    let is_argo_cds = |object: &Json| {
        object["apiVersion"].as_str().is_some_and(|version| version.starts_with("argoproj.io/"))
            && (object["kind"] == "Application" || object["kind"] == "ApplicationSet")
    };
    let found = objects.into_iter().filter(|(_, object)| is_argo_cds(&object.value));
    // To read a long list again for each of its items would take quadratic time.
    let is_shared = has_alias(document);
    let target = |(pointer, object)| match is_shared {
        true => ApplicationInFile { text, scope: document, object, pointer },
        false => ApplicationInFile { text, scope: object, object, pointer: String::new() },
    };
    found.map(target).collect()
}

fn has_alias(node: &Located) -> bool {
    node.form == NodeForm::Alias || node.children.iter().any(has_alias)
}

impl Migration {
    fn append(&mut self, file: &str) {
        if !self.output.is_empty() {
            self.output += if self.output.ends_with('\n') { "" } else { "\n" };
            self.output += if file.starts_with("---") { "" } else { "---\n" };
        }
        self.output += file;
    }
}
