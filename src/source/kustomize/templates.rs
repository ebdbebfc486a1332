//! This module renders the templates of a Kustomize tree: `*.gotmpl` and `*.hbs`.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::stage::Layer;
use crate::engine::value::{Map, Numbers, Value};
use crate::engine::yaml;
use crate::source::error::Result;
use crate::source::handlebars::{Handlebars, PartialScope};
use crate::source::session::Session;
use crate::source::templates::{TemplateFile, TemplateSet};
use crate::source::text::has_extension;

const GO: &str = "gotmpl";
const HANDLEBARS: &str = "hbs";

/// Renders a build's templates. It lists each folder once, however many templates are in and below it.
#[derive(Default)]
pub struct TemplateRenderer {
    values: Map,
    /// This caches each folder's `_*` files, which hold `define`s.
    definitions: HashMap<PathBuf, Vec<TemplateFile>>,
    /// Each repository has its own Handlebars, keyed by its root.
    handlebars: HashMap<PathBuf, Handlebars>,
    /// The partials of these folders have been added.
    searched: HashSet<PathBuf>,
}

impl TemplateRenderer {
    pub fn new(values: Map) -> Self {
        Self { values, ..Self::default() }
    }

    /// Renders the template at `path` for a layer, which is also where `.Files` begins.
    pub fn render(&mut self, session: &mut Session<'_>, layer: &Layer, path: &Path) -> Result<Vec<u8>> {
        let file = TemplateFile::read(session, session.repository.show(path), path)?;
        let folder = path.parent().unwrap_or(path);
        if has_extension(&file.name, HANDLEBARS) {
            let context = TemplateSet::new(session, &layer.folder, self.values.clone())?.context(&file.name);
            return self.handlebars(session, folder)?.render(session, &file, &context);
        }
        // A Go template can change the values, with `set`.
        self.handlebars.values_mut().for_each(Handlebars::forget_context);
        match layer.templates.borrow_mut().entry(folder.to_owned()) {
            Entry::Occupied(mut known) => known.get_mut().render_isolated(session, &file),
            Entry::Vacant(new) => {
                new.insert(self.go_templates(session, layer, folder)?).render_isolated(session, &file)
            }
        }
    }

    /// Gives templates with the `define`s of a folder and of those above it. The nearest come last, and so win.
    fn go_templates(&mut self, session: &mut Session<'_>, layer: &Layer, folder: &Path) -> Result<TemplateSet> {
        let mut templates = TemplateSet::new(session, &layer.folder, self.values.clone())?;
        for folder in down_to(session, folder) {
            let files = match self.definitions.entry(folder.to_owned()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(shared_files(session, folder, &["tpl", GO])?),
            };
            files.iter().try_for_each(|file| templates.define(file))?;
        }
        Ok(templates)
    }

    /// Gives the repository's Handlebars, after adding the partials of a folder and of those above it.
    fn handlebars(&mut self, session: &Session<'_>, folder: &Path) -> Result<&mut Handlebars> {
        let root = session.repository.root().to_owned();
        let handlebars = self.handlebars.entry(root).or_insert_with(|| Handlebars::new(PartialScope::Above));
        for folder in down_to(session, folder) {
            if self.searched.insert(folder.to_owned()) {
                shared_files(session, folder, &[HANDLEBARS])?.iter().try_for_each(|it| handlebars.add_partial(it))?;
            }
        }
        Ok(handlebars)
    }
}

/// Renders the `nameTemplate` of an entry of `helmCharts`.
pub fn render_name(session: &mut Session<'_>, layer: &Path, template: String) -> Result<String> {
    let file = TemplateFile { name: "nameTemplate".to_owned(), text: template.into() };
    let name = TemplateSet::new(session, layer, Map::new())?.render(session, &file)?;
    Ok(String::from_utf8_lossy(&name).into_owned())
}

/// Returns the folders from the repository's root to this one.
fn down_to<'a>(session: &Session<'_>, folder: &'a Path) -> Vec<&'a Path> {
    let mut folders: Vec<_> = folder.ancestors().take_while(|it| it.starts_with(session.repository.top())).collect();
    folders.reverse();
    folders
}

/// Reads the `_*` files of one folder. The first by name comes last, and so wins.
fn shared_files(session: &Session<'_>, folder: &Path, extensions: &[&str]) -> Result<Vec<TemplateFile>> {
    let repository = &session.repository;
    let is_shared = |name: &str| name.starts_with('_') && extensions.iter().any(|it| has_extension(name, it));
    let found =
        repository.walk(&repository.resolve(folder)?, &mut |entry| !entry.is_folder && is_shared(entry.name))?;
    let files = found.into_iter().rev();
    files.map(|file| TemplateFile::read(session, repository.show(&folder.join(file.name)), &file.path)).collect()
}

/// Returns a file's name, then those of the templates that can stand for it.
pub fn spellings(name: &str) -> [String; 3] {
    [name.to_owned(), format!("{name}.{GO}"), format!("{name}.{HANDLEBARS}")]
}

pub fn is_template(path: &Path) -> bool {
    path.extension().is_some_and(|extension| [GO, HANDLEBARS].iter().any(|it| extension.eq_ignore_ascii_case(it)))
}

/// Returns whether YAML holds nothing but comments and separators.
pub fn is_blank(content: &[u8]) -> bool {
    yaml::read_all(content, Numbers::Whole).is_ok_and(|documents| documents.iter().all(Value::is_nil))
}
