//! This module decides the role of each file in a plain folder.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::engine::value::{Numbers, Value};
use crate::engine::yaml;
use crate::source::Parameters;
use crate::source::error::{Error, Result};
use crate::source::templates::TemplateFile;
use crate::source::text::{base_name, has_extension};

/// A selection holds the parameters `include`, `exclude` and `verbatim`.
pub struct FileSelection {
    include: Globs,
    exclude: Globs,
    verbatim: Globs,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Template,
    /// A `_*` file holds `define`s, and gives no output.
    Definitions,
    Handlebars,
    /// A `_*.hbs` file is a Handlebars partial.
    Partial,
    Verbatim,
    Json,
}

impl FileSelection {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        Ok(Self {
            include: Globs::new("include", &parameters.include)?,
            exclude: Globs::new("exclude", &parameters.exclude)?,
            verbatim: Globs::new("verbatim", &parameters.verbatim)?,
        })
    }

    pub fn leaves_out(&self, name: &str) -> bool {
        base_name(name).starts_with('.') || self.excludes(name)
    }

    pub fn excludes(&self, name: &str) -> bool {
        self.exclude.matches(name)
    }

    pub fn includes(&self, name: &str) -> bool {
        self.include.0.is_none() || self.include.matches(name)
    }

    pub fn is_verbatim(&self, name: &str) -> bool {
        self.verbatim.matches(name)
    }

    /// Returns a file's role, or `None` if it is left out. `include` does not apply to `_*` files, since the included
    /// files may need them.
    pub fn role(&self, name: &str) -> Option<Role> {
        let is = |extensions: &[&str]| extensions.iter().any(|extension| has_extension(name, extension));
        let role = match base_name(name).starts_with('_') {
            _ if self.leaves_out(name) => return None,
            true => return Some(if is(&["hbs"]) { Role::Partial } else { Role::Definitions }),
            false if is(&["json"]) => Role::Json,
            false if !is(&["yaml", "yml", "gotmpl", "hbs"]) => return None,
            false if self.is_verbatim(name) => Role::Verbatim,
            false if is(&["hbs"]) => Role::Handlebars,
            false => Role::Template,
        };
        self.includes(name).then_some(role)
    }

    /// Fails if `include` matches no file, because a mistyped glob would have Argo CD prune everything.
    pub fn check_include(&self, mut roles: impl Iterator<Item = Role>) -> Result<()> {
        if self.include.0.is_none() || roles.any(|role| !matches!(role, Role::Definitions | Role::Partial)) {
            return Ok(());
        }
        Err(Error::new("the parameter include matches no file").help("a glob starts at the source's folder"))
    }
}

/// Returns whether a file is named like `values.yaml` or `values-prod.yaml`, and is plainly no manifest or template.
pub fn holds_values(file: &TemplateFile) -> bool {
    let is_values = |document: &Value| {
        let marks = ["apiVersion", "kind", "metadata"].into_iter().filter(|key| document.at(&[key]).is_some());
        document.is_nil() || document.as_map().is_some() && marks.count() < 2
    };
    let name = base_name(&file.name).to_ascii_lowercase();
    name.strip_prefix("values").is_some_and(|rest| rest.starts_with(['.', '-', '_']))
        && yaml::read_all(&file.text, Numbers::Float).is_ok_and(|documents| documents.iter().all(is_values))
}

/// In these globs `*` also matches `/`. A glob that names a folder covers all in it.
pub struct Globs(Option<GlobSet>);

impl Globs {
    pub fn new(parameter: &str, patterns: &[String]) -> Result<Self> {
        let invalid = |error| Error::at(format_args!("the parameter {parameter}"), error);
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let pattern = pattern.trim_start_matches("./").trim_matches('/');
            set.add(GlobBuilder::new(pattern).empty_alternates(true).build().map_err(invalid)?);
        }
        Ok(Self(if patterns.is_empty() { None } else { Some(set.build().map_err(invalid)?) }))
    }

    pub fn matches(&self, name: &str) -> bool {
        let folders = name.match_indices('/').map(|(slash, _)| &name[..slash]);
        self.0.as_ref().is_some_and(|set| folders.chain([name]).any(|path| set.is_match(path)))
    }
}
