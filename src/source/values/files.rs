//! This module finds the files that the parameters `valueFiles` and `setFile` name.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::BaseValues;
use crate::engine::value::Str;
use crate::source::error::{Error, Result};
use crate::source::repository::normalize;
use crate::source::session::Session;

/// A path with this prefix names a file of the chart, wherever the chart came from.
const IN_CHART: &str = "$chart/";
const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ValueFile {
    Repository(PathBuf),
    Chart(String),
    Url(String),
}

/// Resolves paths for one parameter.
pub struct Finder<'a> {
    parameter: &'static str,
    base_values: BaseValues<'a>,
    /// The chart's files are read when a path first names one.
    chart_files: Option<BTreeMap<String, Str>>,
}

impl<'a> Finder<'a> {
    pub fn new(parameter: &'static str, base_values: BaseValues<'a>) -> Self {
        Self { parameter, base_values, chart_files: None }
    }

    /// Returns the value files in order, each once. A file that is named outright takes that position, and not its
    /// position in a glob.
    pub fn find_all(&mut self, session: &Session<'_>) -> Result<Vec<ValueFile>> {
        let parameters = &session.inputs.parameters;
        let mut groups = Vec::new();
        for written in &parameters.value_files {
            let file = self.locate(session, written)?;
            let is_glob = !self.exists(session, &file)?;
            let files = if is_glob { self.expand(session, &file)? } else { vec![file.clone()] };
            if files.is_empty() && !parameters.ignore_missing_value_files {
                let error = self.missing(session, &file);
                return Err(error.help("set ignoreMissingValueFiles to \"true\" if the file is optional"));
            }
            groups.push((files, is_glob));
        }
        let outright = groups.iter().filter(|(_, is_glob)| !is_glob).flat_map(|(files, _)| files);
        let outright: HashSet<_> = outright.collect();
        let mut seen = HashSet::new();
        let files = groups
            .iter()
            .flat_map(|(files, is_glob)| files.iter().filter(|file| !*is_glob || !outright.contains(file)));
        Ok(files.filter(|file| seen.insert(*file)).cloned().collect())
    }

    /// Returns the file that a path means, whether or not it exists.
    pub fn locate(&self, session: &Session<'_>, written: &str) -> Result<ValueFile> {
        let variables = &session.inputs.variables;
        let expands = session.inputs.parameters.expand_variables || variables.occur_in(written);
        let expand = |path: &str| if expands { variables.expand(path) } else { path.to_owned() };
        if let Some(inner) = written.strip_prefix(IN_CHART) {
            return Ok(ValueFile::Chart(
                normalize(Path::new(expand(inner).trim_start_matches('/'))).display().to_string(),
            ));
        }
        let first_segment = written.split('/').next().unwrap_or_default();
        if first_segment.starts_with('$') && !variables.occur_in(first_segment) {
            let problem = format!("{written} is in another source, and Argo CD sends a plugin no other source's files");
            return Err(Error::at(self.parameter, problem).help(
                "point the source at the values' repository, and name the chart in the parameter chart; \
                 `argocd-templating migrate` does that",
            ));
        }
        let path = expand(written);
        Ok(if path.contains("://") { ValueFile::Url(path) } else { ValueFile::Repository(session.path_of(&path)) })
    }

    pub fn read(&mut self, session: &mut Session<'_>, file: &ValueFile) -> Result<Vec<u8>> {
        if !self.exists(session, file)? {
            return Err(self.missing(session, file));
        }
        match file {
            ValueFile::Repository(path) => session.repository.read(path),
            ValueFile::Chart(name) => Ok(self.chart_files()?.get(name).map(|bytes| bytes.to_vec()).unwrap_or_default()),
            ValueFile::Url(url) => session.download_file(url).map_err(|error| Error::at(self.parameter, error)),
        }
    }

    /// A URL always counts as existing, so that a server's outage is never taken for a missing optional file.
    fn exists(&mut self, session: &Session<'_>, file: &ValueFile) -> Result<bool> {
        Ok(match file {
            ValueFile::Repository(path) => session.repository.find(path)?.is_some(),
            ValueFile::Chart(name) => self.chart_files()?.contains_key(name),
            ValueFile::Url(_) => true,
        })
    }

    /// Returns the files that a glob matches, sorted by name. A path without wildcards matches none.
    fn expand(&mut self, session: &Session<'_>, pattern: &ValueFile) -> Result<Vec<ValueFile>> {
        match pattern {
            ValueFile::Repository(path) => self.expand_in_repository(session, path),
            ValueFile::Chart(pattern) if pattern.contains(WILDCARDS) => {
                let glob = self.glob(pattern)?;
                let names = self.chart_files()?.keys().filter(|name| glob.is_match(name));
                Ok(names.cloned().map(ValueFile::Chart).collect())
            }
            ValueFile::Chart(_) | ValueFile::Url(_) => Ok(Vec::new()),
        }
    }

    fn expand_in_repository(&self, session: &Session<'_>, path: &Path) -> Result<Vec<ValueFile>> {
        let repository = &session.repository;
        // A wildcard in the name of the source's own folder is no wildcard.
        let base = if path.starts_with(&session.folder) { &session.folder } else { repository.root() };
        let relative = path.strip_prefix(base).unwrap_or(path).to_string_lossy();
        let Some(wildcard) = relative.find(WILDCARDS) else { return Ok(Vec::new()) };
        let (fixed, pattern) = relative.split_at(relative[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let glob = self.glob(pattern)?;
        let start = base.join(fixed);
        let Some(folder) = repository.find(&start)?.filter(|folder| repository.is_folder(folder)) else {
            return Ok(Vec::new());
        };
        let found = repository.walk(&folder, &mut |entry| match entry.is_folder {
            true => pattern.contains("**") || entry.name.matches('/').count() < pattern.matches('/').count(),
            false => glob.is_match(entry.name),
        })?;
        Ok(found.into_iter().map(|file| ValueFile::Repository(start.join(file.name))).collect())
    }

    fn glob(&self, pattern: &str) -> Result<GlobMatcher> {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        Ok(glob.map_err(|error| Error::at(self.parameter, error))?.compile_matcher())
    }

    fn chart_files(&mut self) -> Result<&BTreeMap<String, Str>> {
        let BaseValues::Chart { files: read, .. } = self.base_values else {
            return Err(Error::at(self.parameter, format_args!("a path starts with {IN_CHART}, but this is no chart")));
        };
        let files = self.chart_files.take().map_or_else(read, Ok)?;
        Ok(self.chart_files.insert(files))
    }

    fn missing(&self, session: &Session<'_>, file: &ValueFile) -> Error {
        let error = Error::at(self.parameter, format_args!("there is no file {}", file.name(session)));
        error.help(format_args!(
            "a path starts at the source's folder, with / at the repository's root, or with {IN_CHART} in the chart"
        ))
    }
}

impl ValueFile {
    /// Returns the file's name for messages. A URL's query is left out, as it may hold a token.
    pub fn name(&self, session: &Session<'_>) -> String {
        match self {
            Self::Repository(path) => session.repository.show(path),
            Self::Chart(name) => format!("{IN_CHART}{name}"),
            Self::Url(url) => url.split('?').next().unwrap_or(url).to_owned(),
        }
    }
}
