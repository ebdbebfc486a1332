//! The templates of a Kustomize tree: `*.gotmpl` and `*.hbs`.

use std::path::Path;

use crate::source::error::Result;
use crate::source::handlebars::{Handlebars, Reach};
use crate::source::session::Session;
use crate::source::templates::{TemplateFile, Templates};
use crate::value::{Map, Numbers, Value};
use crate::yaml;

const GO: &str = "gotmpl";
const HANDLEBARS: &str = "hbs";

/// Renders the template at `path` for the kustomization in `layer`, which is also where `.Files` begins.
pub fn render(session: &mut Session<'_>, values: &Map, layer: &Path, path: &Path) -> Result<Vec<u8>> {
    let file = TemplateFile::read(session, session.repository.show(path), path)?;
    let mut templates = Templates::new(session, layer, values.clone())?;
    if has_extension(path, HANDLEBARS) {
        let mut handlebars = Handlebars::new(Reach::Above);
        shared_files(session, path, &[HANDLEBARS])?.iter().try_for_each(|file| handlebars.add_partial(file))?;
        return handlebars.render(&mut session.context, &file, &templates.context(&file.name));
    }
    for shared in shared_files(session, path, &["tpl", GO])? {
        templates.define(session, &shared)?;
    }
    templates.render(session, &file)
}

/// Renders the `nameTemplate` of an entry of `helmCharts`.
pub fn render_name(session: &mut Session<'_>, layer: &Path, template: String) -> Result<String> {
    let file = TemplateFile { name: "nameTemplate".to_owned(), text: template.into() };
    let name = Templates::new(session, layer, Map::new())?.render(session, &file)?;
    Ok(String::from_utf8_lossy(&name).into_owned())
}

/// The `_*` files beside a template and in the folders above it. The nearest come last, and so win.
fn shared_files(session: &Session<'_>, template: &Path, extensions: &[&str]) -> Result<Vec<TemplateFile>> {
    let repository = &session.repository;
    let is_shared = |name: &str| {
        name.starts_with('_') && extensions.iter().any(|extension| has_extension(Path::new(name), extension))
    };
    let mut files = Vec::new();
    for folder in template.ancestors().skip(1).take_while(|folder| folder.starts_with(repository.root())) {
        for found in
            repository.walk(&repository.resolve(folder)?, &mut |entry| !entry.is_folder && is_shared(entry.name))?
        {
            let path = folder.join(found.name);
            if path != template {
                files.push(TemplateFile::read(session, repository.show(&path), &found.path)?);
            }
        }
    }
    files.reverse();
    Ok(files)
}

/// A file's name, then those of the templates that can stand for it.
pub fn spellings(name: &str) -> [String; 3] {
    [name.to_owned(), format!("{name}.{GO}"), format!("{name}.{HANDLEBARS}")]
}

pub fn is_template(path: &Path) -> bool {
    has_extension(path, GO) || has_extension(path, HANDLEBARS)
}

/// Whether YAML holds nothing but comments and separators.
pub fn is_blank(content: &[u8]) -> bool {
    yaml::read_all(content, Numbers::Whole).is_ok_and(|documents| documents.iter().all(Value::is_nil))
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}
