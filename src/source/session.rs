//! A session holds the state of one render, for every kind of source.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use bstr::ByteSlice;

use super::error::{Error, Result};
use super::objects::{Capabilities, Discover, Release};
use super::plain::Globs;
use super::repository::{Repository, describe};
use super::{Download, Inputs, Remote, SourceLimits};
use crate::engine::functions::lookup::Lookups;
use crate::engine::functions::{Context, Entropy};
use crate::engine::template::{self, ErrorKind};
use crate::engine::value::Str;

pub struct Session<'a> {
    pub inputs: &'a Inputs,
    pub repository: Repository,
    /// This is the real path of the source's folder, or of the folder that holds a packaged chart.
    pub folder: PathBuf,
    pub packaged_chart: Option<PathBuf>,
    pub remote: &'a mut dyn Remote,
    /// The template functions keep their state here: lookups, the clock and randomness.
    pub context: Context<'a>,
    pub capabilities: Capabilities,
    verbatim: Globs,
    /// These templates ask whether the release is an upgrade, and also call `lookup`.
    pub upgrade_lookups: BTreeSet<String>,
    pub mentions: Mentions,
    downloads: HashMap<Download, Str>,
}

/// This records which words occur in the text of any template, even in a branch that is not taken.
#[derive(Clone, Copy, Default)]
pub struct Mentions {
    pub lookup: bool,
    pub keep_policy: bool,
}

impl Mentions {
    pub(super) fn of(template: &[u8]) -> Self {
        Self { lookup: template.contains_str("lookup"), keep_policy: template.contains_str("helm.sh/resource-policy") }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.lookup |= other.lookup;
        self.keep_policy |= other.keep_policy;
    }
}

impl<'a> Session<'a> {
    pub fn open(
        inputs: &'a Inputs,
        lookups: Lookups<'a>,
        remote: &'a mut dyn Remote,
        discover: Option<Discover>,
        entropy: &'a mut Entropy,
    ) -> Result<Self> {
        let repository = match &inputs.snapshot {
            Some(snapshot) => Repository::from_snapshot(snapshot.clone()),
            None => Repository::open(&inputs.repository)?,
        };
        let repository = repository.adding_to(inputs.revision.clone());
        let path = std::path::absolute(&inputs.folder).map_err(|error| Error::at("the source's path", error))?;
        let path = repository.resolve(&path)?;
        let (folder, packaged_chart) = match path.parent() {
            Some(parent) if !repository.is_folder(&path) => (parent.to_owned(), Some(path)),
            _ => (path, None),
        };
        let SourceLimits { output_bytes, include_depth, template_depth, .. } = inputs.limits;
        let limits = template::TemplateLimits { output_bytes, include_depth, template_depth };
        let mut capabilities =
            Capabilities::new(inputs.effective_kube_version(), inputs.effective_api_versions(), discover)?;
        if !inputs.parameters.api_versions.is_empty() {
            capabilities.hide_served_apis();
        }
        Ok(Self {
            inputs,
            repository,
            folder,
            packaged_chart,
            remote,
            context: Context::new(entropy, lookups, &inputs.request, limits),
            capabilities,
            verbatim: Globs::new("verbatim", &inputs.parameters.verbatim)?,
            upgrade_lookups: BTreeSet::new(),
            mentions: Mentions::default(),
            downloads: HashMap::new(),
        })
    }

    /// Downloads from another repository. Each download is fetched once, however often the source is rendered.
    pub fn download(&mut self, wanted: &Download) -> Result<Str> {
        if let Some(archive) = self.downloads.get(wanted) {
            return Ok(archive.clone());
        }
        let archive = self.remote.fetch(wanted).map_err(Error::new)?;
        // For a remote base, only the files that the build reads are added to the revision.
        if let (Some(revision), Download::Chart(_) | Download::File { .. }) = (&self.inputs.revision, wanted) {
            revision.add(wanted.name().as_bytes(), &archive);
        }
        Ok(self.downloads.entry(wanted.clone()).or_insert(archive.into()).clone())
    }

    pub fn earlier_download(&self, wanted: &Download) -> Option<&Str> {
        self.downloads.get(wanted)
    }

    pub fn download_file(&mut self, url: &str) -> Result<Vec<u8>> {
        let wanted = Download::File { url: url.to_owned(), max_bytes: self.inputs.limits.output_bytes };
        Ok(self.download(&wanted)?.to_vec())
    }

    /// Resolves a path from a parameter, which starts at the source's folder, or with `/` at the repository's root.
    pub fn path_of(&self, written: &str) -> PathBuf {
        let base = if written.starts_with('/') { self.repository.root() } else { &self.folder };
        base.join(written.trim_start_matches('/'))
    }

    /// Returns whether `verbatim` matches a file's path from the repository's root or the source's folder.
    pub fn is_verbatim(&self, shown: &str) -> bool {
        let from_folder = shown.strip_prefix(&format!("{}/", self.repository.show(&self.folder)));
        self.verbatim.matches(shown) || from_folder.is_some_and(|name| self.verbatim.matches(name))
    }

    pub fn check_output(&self, bytes: usize) -> Result<()> {
        self.context.limits.check_size(bytes).map_err(Error::new)
    }

    pub fn release(&self) -> Release {
        let Inputs { name, namespace, parameters, revision, .. } = self.inputs;
        Release {
            name: parameters.release_name.as_ref().unwrap_or(name).clone(),
            namespace: parameters.release_namespace.as_ref().unwrap_or(namespace).clone(),
            revision: revision.as_ref().map_or(1, |revision| revision.number),
        }
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        self.context.warn(warning.into());
    }

    /// Reads a file that the user named on the command line. It may be anywhere, and `-` is standard input.
    pub fn read_users_file(&mut self, path: &Path) -> Result<Str> {
        let mut contents = self.inputs.flags.contents.lock().unwrap_or_else(PoisonError::into_inner);
        if !contents.contains_key(path) {
            let mut bytes = Vec::new();
            let read = match path.to_str() {
                Some("-") => std::io::stdin().read_to_end(&mut bytes),
                _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
            };
            read.map_err(|error| Error::at(path.display(), describe(&error)))?;
            contents.insert(path.to_owned(), bytes);
        }
        if let Some(revision) = &self.inputs.revision {
            revision.add(path.as_os_str().as_encoded_bytes(), &contents[path]);
        }
        Ok(contents[path].clone().into())
    }

    /// Keeps a file's name readable in errors and warnings, even if a Secret's value is a part of it.
    pub fn exempt_from_mask(&mut self, file_name: &str) {
        self.context.lookups.mask_mut().exempt(file_name);
    }

    /// Converts a template's error, and names the missing object that is its likely cause.
    pub fn explain(&self, error: template::Error) -> Error {
        let lookups = &self.context.lookups;
        let error = error.without_secret_excerpt(|text| lookups.mask().occurs_in(text.as_bytes()));
        Error::from(match lookups.last_missing() {
            Some(query) if error.kind() == ErrorKind::Nil => error
                .with_note(format!("an earlier lookup came back empty: {query} was not found"))
                .with_help("create that object, or guard against its absence with `if`, `with` or `dig`"),
            _ => error,
        })
    }
}
