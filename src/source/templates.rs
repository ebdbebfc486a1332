//! This module runs the templates outside a chart: those of a plain folder, of a Kustomize tree, and of values.

use std::cell::OnceCell;
use std::path::Path;
use std::rc::Rc;

use super::error::{Error, Result};
use super::objects::{self, FILES, VALUES};
use super::repository::{Repository, describe};
use super::revision::looks_up_by_revision;
use super::session::{Mentions, Session};
use super::text;
use crate::engine::functions::{self, ocm};
use crate::engine::template;
use crate::engine::value::{Map, Str, Value};

const BASE_PATH: &str = ".";

/// A template file has the name that errors give it, and its text in UTF-8.
#[derive(Clone)]
pub struct TemplateFile {
    pub name: String,
    pub text: Vec<u8>,
}

impl TemplateFile {
    pub fn new(name: impl Into<String>, as_saved: Vec<u8>) -> Result<Self> {
        let name = name.into();
        Ok(Self { text: text::decode_template(&name, &as_saved)?, name })
    }

    pub fn read(session: &Session<'_>, name: impl Into<String>, path: &Path) -> Result<Self> {
        Self::new(name, session.repository.read(path)?)
    }
}

/// The templates of a set share their `define`s and their context.
pub struct TemplateSet {
    parsed: template::Templates,
    top: Map,
    /// This holds the reason why `.Files` could not be filled, once a template has used it.
    files_error: Rc<OnceCell<Error>>,
    /// These names move to [`Session::upgrade_lookups`] when a template runs.
    upgrade_lookups: Vec<String>,
    mentions: Mentions,
}

impl TemplateSet {
    pub fn new(session: &mut Session<'_>, folder: &Path, values: Map) -> Result<Self> {
        let release = session.release();
        session.context.lookups.set_release(&release.name, &release.namespace);
        let files_error = Rc::default();
        let top = Map::from_iter([
            ("Values", values.with_type(&VALUES).into()),
            ("Release", release.to_value()),
            ("Capabilities", session.capabilities.to_value()),
            ("Files", lazy_files(session, folder, Rc::clone(&files_error)).into()),
        ]);
        Ok(Self {
            parsed: template::Templates::new(&functions::AllFunctions).strict(),
            top: top.with_type(&VALUES),
            files_error,
            upgrade_lookups: Vec::new(),
            mentions: Mentions::default(),
        })
    }

    /// Parses a file, so that others can include it and what it defines.
    pub fn define(&mut self, file: &TemplateFile) -> Result<()> {
        let text = Str::from(&*ocm::prepare(&file.text));
        self.mentions.add(Mentions::of(&text));
        if looks_up_by_revision(&text) {
            self.upgrade_lookups.push(file.name.clone());
        }
        // The first name is for `include (print .Template.BasePath "/config.yaml")`. Errors give the second.
        let by_base_path = self.parsed.add(&format!("{BASE_PATH}/{}", file.name), text.clone());
        self.parsed.add(&file.name, text).and(by_base_path).map_err(Error::from)
    }

    /// Runs a file that has been defined.
    pub fn execute(&mut self, session: &mut Session<'_>, name: &str) -> Result<Vec<u8>> {
        session.exempt_from_mask(name);
        session.upgrade_lookups.extend(self.upgrade_lookups.drain(..));
        session.mentions.add(self.mentions);
        let top = self.context(name).into();
        let output = self.parsed.render(name, &top, &mut session.context);
        match self.files_error.get() {
            Some(error) => Err(error.clone().note(format_args!("{name} uses .Files, which holds the whole folder"))),
            None => output.map_err(|error| session.explain(error)),
        }
    }

    pub fn render(&mut self, session: &mut Session<'_>, file: &TemplateFile) -> Result<Vec<u8>> {
        self.define(file)?;
        self.execute(session, &file.name)
    }

    /// Renders a file in a copy of the set, so that its `define`s do not reach the next file.
    pub fn render_isolated(&mut self, session: &mut Session<'_>, file: &TemplateFile) -> Result<Vec<u8>> {
        // A chart rendered since `new` will have set its own release.
        let release = session.release();
        session.context.lookups.set_release(&release.name, &release.namespace);
        Self {
            parsed: self.parsed.clone(),
            top: self.top.shallow_copy(),
            files_error: self.files_error.clone(),
            upgrade_lookups: self.upgrade_lookups.clone(),
            mentions: self.mentions,
        }
        .render(session, file)
    }

    /// Returns the value of `.` at the top of the named file.
    pub fn context(&self, name: &str) -> Map {
        self.top.insert("Template", objects::template(name, BASE_PATH));
        self.top.clone()
    }
}

/// Builds `.Files`, which is read only when a template first looks into it, since a folder can be a whole repository.
fn lazy_files(session: &Session<'_>, folder: &Path, failure: Rc<OnceCell<Error>>) -> Map {
    let repository = session.repository.clone();
    let folder = folder.to_owned();
    let limit = session.inputs.limits.chart_bytes;
    let files = Map::lazy(move || {
        read_files(&repository, &folder, limit).unwrap_or_else(|error| {
            failure.get_or_init(|| error);
            Map::new()
        })
    });
    files.with_type(&FILES)
}

fn read_files(repository: &Repository, folder: &Path, limit: usize) -> Result<Map> {
    let files = Map::new();
    let mut room = limit;
    for found in repository.walk(folder, &mut |entry| !text::base_name(entry.name).starts_with('.'))? {
        let bytes = repository.read_at_most(&found.path, room).map_err(|error| match error.kind() {
            std::io::ErrorKind::FileTooLarge => Error::at(&found.name, "the folder is too large for .Files")
                .note(format_args!("the limit is --max-chart, {limit} bytes")),
            _ => Error::at(&found.name, describe(&error)),
        })?;
        room -= bytes.len();
        files.insert(found.name, Value::bytes(objects::without_byte_order_mark(bytes.into())));
    }
    Ok(files)
}
