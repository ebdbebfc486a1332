//! This module copies the files that a build reaches into the scratch folder, one kustomization at a time.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, mem};

use serde_json::Value as Json;

use super::fields::{self, Fields, Reference, Referent};
use super::helm::HelmChartEntry;
use super::scratch::{Scratch, write_new};
use super::{FILE_NAMES, Overrides, address, kustomizations_in, templates};
use crate::engine::value::{Map, Numbers, json};
use crate::engine::yaml;
use crate::source::error::{Error, Result};
use crate::source::repository::{Repository, normalize};
use crate::source::session::Session;
use crate::source::templates::TemplateSet;
use crate::source::{Checkout, text};

/// This folder, in a layer's copy, holds the files that cannot be put where the repository has them.
pub const STAGED: &str = ".staged";

/// Builds the scratch copy on which Kustomize runs.
pub struct Stager<'s, 'a> {
    pub session: &'s mut Session<'a>,
    pub overrides: &'s Overrides,
    renderer: templates::TemplateRenderer,
    pub scratch: Scratch,
    /// Each release is keyed by the folder that stands in for its chart.
    pub releases: HashMap<PathBuf, HelmChartEntry>,
    /// The copy of `session.repository` begins at this folder.
    copy_root: PathBuf,
    pub remote_bases: HashMap<Checkout, StagedRepository>,
    /// All remote bases together take this many bytes.
    pub base_bytes: usize,
    finished: HashSet<PathBuf>,
    /// These layers are being staged, from the outermost to the present one.
    open: Vec<PathBuf>,
    /// Each pair is a path that only the copy has, and the name that the user knows it by.
    pub user_paths: Vec<(String, String)>,
    serial: usize,
}

/// This pairs a repository with the folder at which its copy begins.
#[derive(Clone)]
pub struct StagedRepository {
    pub repository: Repository,
    pub copy_root: PathBuf,
}

/// A layer is a folder with a kustomization.
pub struct Layer {
    pub folder: PathBuf,
    pub copy: PathBuf,
    /// The layer's Go templates that are in one folder share their `define`s and their context.
    pub templates: RefCell<HashMap<PathBuf, TemplateSet>>,
}

/// An entry of `resources` or of a list of plugins leads to one of these.
pub enum StagedTarget {
    File(Vec<u8>),
    /// Holds the path of a layer's copy.
    Folder(PathBuf),
}

impl<'s, 'a> Stager<'s, 'a> {
    pub fn new(session: &'s mut Session<'a>, values: Map, overrides: &'s Overrides) -> Result<Self> {
        let scratch = Scratch::create(session.inputs.limits.memory_bytes)?;
        // ValueAddTransformer uses the name of its layer's folder.
        let name = session.repository.root().file_name().unwrap_or_default();
        let copy_root = normalize(&scratch.root().join("local").join(name));
        let root = copy_root.display().to_string();
        Ok(Self {
            session,
            overrides,
            renderer: templates::TemplateRenderer::new(values),
            scratch,
            copy_root,
            releases: HashMap::new(),
            remote_bases: HashMap::new(),
            base_bytes: 0,
            finished: HashSet::new(),
            open: Vec::new(),
            user_paths: vec![(format!("{root}/"), String::new()), (root, ".".to_owned())],
            serial: 0,
        })
    }

    /// Copies the kustomization in a resolved folder, with all that it reaches, and returns the copy's folder.
    pub fn layer(&mut self, folder: &Path) -> Result<PathBuf> {
        let inner = folder.strip_prefix(self.session.repository.root()).unwrap_or(Path::new(""));
        let copy = normalize(&self.copy_root.join(inner));
        let layer = Layer { folder: folder.to_owned(), copy, templates: RefCell::default() };
        if self.open.contains(&layer.folder) {
            return Err(Error::at(self.session.repository.show(folder), "this kustomization includes itself"));
        }
        if self.finished.insert(layer.folder.clone()) {
            self.open.push(layer.folder.clone());
            let staged = self.kustomization(&layer);
            self.open.pop();
            staged?;
        }
        Ok(layer.copy)
    }

    fn kustomization(&mut self, layer: &Layer) -> Result<()> {
        let name = self.kustomization_name(&layer.folder)?;
        let shown = self.session.repository.show(&layer.folder.join(&name));
        let text = self.read(layer, &name)?;
        let mut kustomization = parse(&text).map_err(|problem| {
            let rendered = if templates::is_template(Path::new(&name)) { ", once rendered" } else { "" };
            Error::at(format_args!("{shown}{rendered}"), problem)
        })?;
        self.session.exempt_from_mask(&shown);
        if !self.is_template(&layer.folder.join(&name)) {
            self.exempt_file_names(&mut kustomization)?;
        }
        if self.open.len() == 1 {
            self.overrides.add_references(&mut kustomization, &self.session.repository, &layer.folder)?;
        }
        self.references(layer, &mut kustomization, fields::IN_KUSTOMIZATION)
            .and_then(|()| self.helm_charts(layer, &mut kustomization))
            .and_then(|()| self.plugins(layer, &mut kustomization))
            .map_err(|error| error.note(format_args!("reached from {shown}")))?;
        let plain_name = FILE_NAMES.into_iter().find(|plain| name.starts_with(plain)).unwrap_or(&name);
        write_new(&layer.copy.join(plain_name), fields::to_yaml(kustomization).as_bytes())
    }

    /// Keeps the names that a kustomization spells out readable in errors. They cannot come from a Secret.
    fn exempt_file_names(&mut self, kustomization: &mut Fields) -> Result<()> {
        for (path, _) in fields::IN_KUSTOMIZATION {
            fields::rewrite(kustomization, path, &mut |reference| {
                self.session.exempt_from_mask(reference);
                self.session.exempt_from_mask(text::base_name(reference));
                Ok(Some(reference.to_owned()))
            })?;
        }
        Ok(())
    }

    fn kustomization_name(&self, folder: &Path) -> Result<String> {
        let place = self.session.repository.show(folder);
        let mut names = kustomizations_in(&self.session.repository, folder);
        match (names.next(), names.next()) {
            (Some(name), None) => Ok(name),
            (Some(first), Some(second)) => Err(Error::at(place, format!("it has both {first} and {second}: keep one"))),
            (None, _) => {
                Err(Error::at(place, "this folder has no kustomization.yaml").help("add one, or name its files"))
            }
        }
    }

    /// Copies what some fields name, and points them at the copies.
    pub fn references(&mut self, layer: &Layer, fields: &mut Fields, references: &[Reference]) -> Result<()> {
        for (path, referent) in references {
            fields::rewrite(fields, path, &mut |reference| self.reference(layer, reference, *referent))?;
        }
        Ok(())
    }

    fn reference(&mut self, layer: &Layer, reference: &str, referent: Referent) -> Result<Option<String>> {
        let staged = match referent {
            Referent::EnvFile => {
                let text = text::decode(reference, self.read(layer, reference)?)?;
                self.put(layer, reference, &text)?
            }
            Referent::KeyedFile => match reference.split_once('=') {
                Some((key, path)) if !address::is_web(reference) => format!("{key}={}", self.raw_file(layer, path)?),
                _ => self.raw_file(layer, reference)?,
            },
            Referent::PatchFile if address::is_web(reference) => self.remote_patch(layer, reference)?,
            Referent::File | Referent::PatchFile => {
                let content = self.read(layer, reference)?;
                self.put_yaml(layer, reference, content)?
            }
            Referent::Text => self.inline_patch(reference)?,
            Referent::PatchOrText if is_inline(reference) => self.inline_patch(reference)?,
            Referent::Patch | Referent::PatchOrText if address::is_web(reference) => {
                self.remote_patch(layer, reference)?
            }
            Referent::Patch | Referent::PatchOrText => {
                let path = self.locate(layer, reference)?;
                let content = self.content(layer, &path)?;
                if self.is_template(&path) && templates::is_blank(&content) {
                    return Ok(None);
                }
                self.put_yaml(layer, reference, content)?
            }
            Referent::Resource => match self.target(layer, reference)? {
                StagedTarget::File(content) => self.put_yaml(layer, reference, content)?,
                StagedTarget::Folder(copy) => relative(&layer.copy, &copy),
            },
        };
        Ok(Some(staged))
    }

    fn raw_file(&mut self, layer: &Layer, reference: &str) -> Result<String> {
        let content = self.read(layer, reference)?;
        self.put(layer, reference, &content)
    }

    /// Writes a YAML file into the copy, in UTF-8 with line feeds. Of a file in UTF-16, or with carriage returns alone,
    /// Kustomize would take the first document and drop the rest.
    fn put_yaml(&mut self, layer: &Layer, reference: &str, as_saved: Vec<u8>) -> Result<String> {
        let text = text::decode(reference, as_saved)?;
        self.check_aliases(reference, &text)?;
        self.put(layer, reference, &text)
    }

    fn remote_patch(&mut self, layer: &Layer, url: &str) -> Result<String> {
        let content = self.session.download_file(url)?;
        self.put_yaml(layer, url, content)
    }

    fn inline_patch(&self, patch: &str) -> Result<String> {
        self.check_aliases("an inline patch", patch.as_bytes()).map(|()| patch.to_owned())
    }

    /// Reads a file of the repository, and renders it if it is a template.
    pub fn read(&mut self, layer: &Layer, reference: &str) -> Result<Vec<u8>> {
        let path = self.locate(layer, reference)?;
        self.content(layer, &path)
    }

    fn content(&mut self, layer: &Layer, path: &Path) -> Result<Vec<u8>> {
        if self.is_template(path) {
            self.renderer.render(self.session, layer, path)
        } else {
            self.session.repository.read(path)
        }
    }

    fn is_template(&self, path: &Path) -> bool {
        templates::is_template(path) && !self.session.is_verbatim(&self.session.repository.show(path))
    }

    /// Returns the path that a reference names, or failing that the template of that name.
    fn locate(&self, layer: &Layer, reference: &str) -> Result<PathBuf> {
        let repository = &self.session.repository;
        for spelling in templates::spellings(reference) {
            let path = layer.join(&spelling)?;
            if repository.find(&path)?.is_some() {
                return Ok(path);
            }
        }
        Err(Error::at(repository.show(&layer.join(reference)?), "no such file or folder"))
    }

    pub fn target(&mut self, layer: &Layer, reference: &str) -> Result<StagedTarget> {
        let path = match self.locate(layer, reference) {
            Err(_) if address::is_remote(reference) => return self.remote_target(reference),
            located => located?,
        };
        let real = self.session.repository.resolve(&path)?;
        if self.session.repository.is_folder(&real) {
            self.layer(&real).map(StagedTarget::Folder)
        } else {
            self.content(layer, &path).map(StagedTarget::File)
        }
    }

    /// Returns the repository that paths are confined to at present.
    pub fn tree(&self) -> StagedRepository {
        StagedRepository { repository: self.session.repository.clone(), copy_root: self.copy_root.clone() }
    }

    /// Runs `work` with all paths confined to another repository.
    pub fn within<T>(&mut self, tree: StagedRepository, work: impl FnOnce(&mut Self) -> T) -> T {
        let repository = mem::replace(&mut self.session.repository, tree.repository);
        let copy_root = mem::replace(&mut self.copy_root, tree.copy_root);
        let outcome = work(self);
        self.session.repository = repository;
        self.copy_root = copy_root;
        outcome
    }

    /// Writes a file into a layer's copy, and returns the path by which the layer is to name it.
    ///
    /// A file from elsewhere in the repository is put below the layer as well. That lets Kustomize keep its own load
    /// restriction, as a second safeguard.
    pub fn put(&mut self, layer: &Layer, reference: &str, content: &[u8]) -> Result<String> {
        let natural = normalize(&layer.copy.join(reference));
        let name = natural.file_name().and_then(|name| name.to_str()).unwrap_or("file");
        if natural.starts_with(&layer.copy) && !FILE_NAMES.contains(&name) && !address::is_remote(reference) {
            let is_written =
                fs::read(&natural).map_or_else(|_| write_new(&natural, content).is_ok(), |old| old == content);
            if is_written {
                return Ok(relative(&layer.copy, &natural));
            }
        }
        // The name stays, since it may become a generator's key.
        let name = if address::is_web(reference) { "download.yaml" } else { name };
        let staged = format!("{STAGED}/{}/{name}", self.next_serial());
        write_new(&layer.copy.join(&staged), content)?;
        self.user_paths.push((staged.clone(), reference.to_owned()));
        Ok(staged)
    }

    pub fn next_serial(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    /// Replaces the scratch copy's paths in a message from Kustomize with the paths that the user knows.
    pub fn with_user_paths(&self, message: &str) -> String {
        self.user_paths.iter().fold(message.to_owned(), |message, (ours, theirs)| message.replace(ours, theirs))
    }
}

impl Layer {
    /// Returns the path that a reference points to. As in Kustomize, `..` is resolved before any link is followed.
    pub fn join(&self, reference: &str) -> Result<PathBuf> {
        if address::is_web(reference) {
            return Err(Error::at(reference, "this field cannot name a URL").help(
                "commit the file to the repository; only resources, components, patches and plugins may be remote",
            ));
        }
        if Path::new(reference).is_absolute() {
            return Err(Error::at(reference, "an absolute path leads out of the repository")
                .help("write it relative to the kustomization"));
        }
        Ok(normalize(&self.folder.join(reference)))
    }
}

/// Returns whether a field that takes either YAML or a path holds YAML.
pub fn is_inline(reference: &str) -> bool {
    !address::is_web(reference) && (reference.contains('\n') || reference.trim_start().starts_with('{'))
}

pub fn parse(text: &[u8]) -> Result<Fields> {
    let document = yaml::read(text, Numbers::Whole).map_err(Error::new)?;
    match json::to_serde(&document).map_err(Error::new)? {
        Json::Object(fields) => Ok(fields),
        Json::Null => Ok(Fields::new()),
        _ => Err(Error::new("a kustomization is a map of fields, such as `resources`")),
    }
}

/// Returns the relative path between two normalized paths. It starts with a dot, so that Kustomize sees no URL in it.
pub fn relative(from: &Path, to: &Path) -> String {
    let shared = from.components().zip(to.components()).take_while(|(ours, theirs)| ours == theirs).count();
    let up = from.components().skip(shared).map(|_| Component::ParentDir);
    let path: PathBuf = up.chain(to.components().skip(shared)).collect();
    if path.starts_with("..") { path.display().to_string() } else { format!("./{}", path.display()) }
}
