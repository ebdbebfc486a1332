//! Templates outside a chart: those of a plain folder, of a Kustomize tree, and of values.

use std::path::{Path, PathBuf};

use memchr::memmem;

use super::error::{Error, Result};
use super::objects::{self, FILES, VALUES};
use super::repository::{describe, read_file};
use super::session::Session;
use super::text;
use crate::engine::functions::{self, ocm};
use crate::engine::template;
use crate::engine::value::{Map, Str, Value};

const BASE_PATH: &str = ".";

/// A file's name as errors give it, and its text in UTF-8.
#[derive(Clone)]
pub struct TemplateFile {
    pub name: String,
    pub text: Vec<u8>,
}

impl TemplateFile {
    pub fn new(name: impl Into<String>, as_saved: Vec<u8>) -> Result<Self> {
        let name = name.into();
        Ok(Self { text: text::decode(&name, as_saved)?, name })
    }

    pub fn read(session: &Session<'_>, name: impl Into<String>, path: &Path) -> Result<Self> {
        Self::new(name, session.repository.read(path)?)
    }
}

/// Templates that share their `define`s and their context.
pub struct Templates {
    parsed: template::Templates,
    top: Map,
    /// The folder for `.Files`, until a template gives reason to read it.
    unread_folder: Option<PathBuf>,
}

impl Templates {
    pub fn new(session: &mut Session<'_>, folder: &Path, values: Map) -> Result<Self> {
        let release = session.release();
        session.context.lookups.set_release(&release.name, &release.namespace);
        let top = Map::from_iter([
            ("Values", values.with_type(&VALUES).into()),
            ("Release", release.to_value()),
            ("Capabilities", session.capabilities.to_value()),
            ("Files", Map::new().with_type(&FILES).into()),
        ]);
        Ok(Self {
            parsed: template::Templates::new(&functions::Library),
            top: top.with_type(&VALUES),
            unread_folder: Some(folder.to_owned()),
        })
    }

    /// Parses a file, so that others can include it and what it defines.
    pub fn define(&mut self, session: &mut Session<'_>, file: &TemplateFile) -> Result<()> {
        self.read_files_for(session, file)?;
        let text = Str::from(&*ocm::prepare(&file.text));
        // The first name is for `include (print .Template.BasePath "/config.yaml")`. Errors give the second.
        let by_base_path = self.parsed.add(&format!("{BASE_PATH}/{}", file.name), text.clone());
        self.parsed.add(&file.name, text).and(by_base_path).map_err(Error::new)
    }

    /// Runs a file that has been defined.
    pub fn execute(&mut self, session: &mut Session<'_>, name: &str) -> Result<Vec<u8>> {
        let top = self.context(name).into();
        self.parsed.render(name, &top, &mut session.context).map_err(|error| session.explain(error))
    }

    pub fn render(&mut self, session: &mut Session<'_>, file: &TemplateFile) -> Result<Vec<u8>> {
        self.define(session, file)?;
        self.execute(session, &file.name)
    }

    /// Renders a file that leaves nothing behind for the next, such as its `define`s.
    pub fn render_apart(&mut self, session: &mut Session<'_>, file: &TemplateFile) -> Result<Vec<u8>> {
        // A chart may have been rendered since `new`.
        let release = session.release();
        session.context.lookups.set_release(&release.name, &release.namespace);
        self.read_files_for(session, file)?;
        Self { parsed: self.parsed.clone(), top: self.top.shallow_copy(), unread_folder: None }.render(session, file)
    }

    /// What `.` is at the top of the named file.
    pub fn context(&self, name: &str) -> Map {
        self.top.insert("Template", objects::template(name, BASE_PATH));
        self.top.clone()
    }

    /// Fills `.Files` if this file may use it. A folder can be a whole repository, so it is not read for nothing.
    fn read_files_for(&mut self, session: &Session<'_>, file: &TemplateFile) -> Result<()> {
        let may_use_files = || ["Files", "tpl"].iter().any(|word| memmem::find(&file.text, word.as_bytes()).is_some());
        let Some(folder) = self.unread_folder.take_if(|_| may_use_files()) else { return Ok(()) };
        let (files, mut room) = (Map::new(), session.inputs.limits.chart_bytes);
        for found in session.repository.walk(&folder, &mut |entry| !text::base_name(entry.name).starts_with('.'))? {
            let bytes = read_file(&found.path, room).map_err(|error| match error.kind() {
                std::io::ErrorKind::FileTooLarge => Error::at(&found.name, "the folder is too large for .Files")
                    .note(format_args!("the limit is --max-chart, {} bytes", session.inputs.limits.chart_bytes)),
                _ => Error::at(&found.name, describe(&error)),
            })?;
            room -= bytes.len();
            files.insert(found.name, Value::bytes(objects::without_byte_order_mark(bytes.into())));
        }
        self.top.insert("Files", files.with_type(&FILES));
        Ok(())
    }
}
