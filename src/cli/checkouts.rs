//! Finds the files of an Application's sources in one of the user's checkouts, or else downloads them.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use super::console;
use super::limits::RenderLimits;
use crate::argocd::native::{NativeSource, SourceListing};
use crate::registry::UserRemote;
use crate::source::{Checkout, Download, Error, NoDownloads, Remote, RemoteChart, Result, describe_io};

#[derive(Default, clap::Args)]
pub struct RepositoryArguments {
    /// A folder that stands for a Git repository, or for a chart repository or registry
    #[arg(long = "repo", value_name = "URL=DIR", value_parser = parse_mapping)]
    mappings: Vec<Mapping>,
}

#[derive(Clone)]
struct Mapping {
    /// Holds the repository's URL, in the form that [`address`] gives.
    repository: String,
    folder: PathBuf,
}

/// Downloads with the user's credentials, but takes a chart from the folder that `--repo` gives for its repository.
#[derive(Clone)]
pub struct Downloads {
    mappings: Vec<Mapping>,
    is_offline: bool,
    limits: RenderLimits,
}

/// Downloaded files are removed when the last clone is dropped.
#[derive(Clone)]
pub struct Checkouts {
    pub downloads: Downloads,
    /// This Git work tree holds the Application's file. It stands in for each of its remotes.
    work_tree: Option<PathBuf>,
    cache: Rc<RefCell<CheckoutCache>>,
}

#[derive(Default)]
struct CheckoutCache {
    remotes: HashMap<PathBuf, Vec<String>>,
    listings: HashMap<PathBuf, Rc<Vec<String>>>,
    unpacked: HashMap<Download, (TempDir, SourceLocation)>,
    announced: BTreeSet<PathBuf>,
}

/// Says where a source's files are on disk.
#[derive(Clone)]
pub struct SourceLocation {
    pub repository: PathBuf,
    pub folder: PathBuf,
    /// Names the commit, where it is known.
    pub revision: Option<String>,
}

impl Checkouts {
    pub fn new(arguments: &RepositoryArguments, limits: &RenderLimits) -> Result<Self> {
        let resolve = |Mapping { repository, folder }: &Mapping| {
            let missing = |error| Error::at(format_args!("--repo: {}", folder.display()), describe_io(&error));
            Ok(Mapping { repository: repository.clone(), folder: folder.canonicalize().map_err(missing)? })
        };
        let mappings = arguments.mappings.iter().map(resolve).collect::<Result<_>>()?;
        let downloads = Downloads { mappings, is_offline: false, limits: *limits };
        Ok(Self { downloads, work_tree: None, cache: Rc::default() })
    }

    pub fn offline(mut self) -> Self {
        self.downloads.is_offline = true;
        self
    }

    /// Returns a copy that also uses the Git work tree around `file`.
    pub fn around(&self, file: &Path) -> Self {
        let work_tree = file.canonicalize().ok().and_then(|file| work_tree_of(&file));
        Self { work_tree, ..self.clone() }
    }

    /// Downloads the source unless there is a checkout of it.
    pub fn locate(&self, source: &NativeSource) -> Result<SourceLocation> {
        let NativeSource { repository: url, target_revision, .. } = source;
        if let Some(chart) = source.remote_chart() {
            return self.unpack(Download::Chart(chart));
        }
        let root = match self.checkout_of(url) {
            Some(root) => {
                let is_implied = self.downloads.folder_for(url).is_none() && !self.downloads.is_offline;
                if is_implied && self.cache.borrow_mut().announced.insert(root.clone()) {
                    console::note(format_args!("{} stands for {url}, whatever its revision", root.display()));
                }
                let revision = git(&root, &["rev-parse", "HEAD"]).map(|commit| commit.trim().to_owned());
                SourceLocation { repository: root.clone(), folder: root, revision }
            }
            None => {
                let revision = if target_revision.is_empty() { "HEAD" } else { target_revision };
                let checkout = Checkout { url: url.clone(), revision: revision.to_owned(), submodules: true };
                let fetched = self.unpack(Download::Base { checkout, max_bytes: self.downloads.limits.max_memory.0 });
                fetched.map_err(|error| error.help(format_args!("name a checkout with --repo '{url}=DIR'")))?
            }
        };
        Ok(SourceLocation { folder: folder_in(&root.repository, &source.path)?, ..root })
    }

    /// Lists the files of a source in Git, if there is a checkout of it.
    pub fn files(&self, source: &NativeSource) -> Result<Option<SourceListing>> {
        let Some(root) = self.git_checkout_of(source) else { return Ok(None) };
        self.files_in(&root, &folder_in(&root, &source.path)?).map(Some)
    }

    /// Works as [`Self::files`] does, but takes a generated path to mean every folder that `is_possible` accepts.
    pub fn files_matching(
        &self,
        source: &NativeSource,
        is_possible: impl Fn(&str) -> bool,
    ) -> Result<Option<SourceListing>> {
        if !source.path.contains("{{") {
            return self.files(source);
        }
        let Some(root) = self.git_checkout_of(source) else { return Ok(None) };
        let listing = self.listing(&root)?;
        let folders = listing.iter().flat_map(|file| file.match_indices('/').map(|(slash, _)| &file[..slash]));
        let matching: Vec<_> = BTreeSet::from_iter(folders).into_iter().filter(|folder| is_possible(folder)).collect();
        if matching.is_empty() {
            return Err(Error::new(format_args!("no folder of {} fits the path {}", root.display(), source.path)));
        }
        Ok(Some(SourceListing::new(&listing, matching.into_iter().map(str::to_owned))))
    }

    pub fn files_in(&self, repository: &Path, folder: &Path) -> Result<SourceListing> {
        let path = folder.strip_prefix(repository).unwrap_or(folder).to_string_lossy().into_owned();
        Ok(SourceListing::new(&self.listing(repository)?, [path]))
    }

    fn git_checkout_of(&self, source: &NativeSource) -> Option<PathBuf> {
        if source.remote_chart().is_some() { None } else { self.checkout_of(&source.repository) }
    }

    fn checkout_of(&self, url: &str) -> Option<PathBuf> {
        if let Some(folder) = self.downloads.folder_for(url) {
            return Some(folder.to_owned());
        }
        let work_tree = self.work_tree.clone()?;
        let mut cache = self.cache.borrow_mut();
        let remotes = cache.remotes.entry(work_tree.clone()).or_insert_with(|| {
            let settings = git(&work_tree, &["config", "--get-regexp", r"^remote\..*\.url$"]).unwrap_or_default();
            settings.lines().filter_map(|line| Some(address(line.split_once(' ')?.1))).collect()
        });
        remotes.contains(&address(url)).then_some(work_tree)
    }

    fn listing(&self, root: &Path) -> Result<Rc<Vec<String>>> {
        let listings = &mut self.cache.borrow_mut().listings;
        if !listings.contains_key(root) {
            let files = list_files(root).map_err(|error| Error::at(root.display(), describe_io(&error)))?;
            listings.insert(root.to_owned(), Rc::new(files));
        }
        Ok(listings[root].clone())
    }

    fn unpack(&self, download: Download) -> Result<SourceLocation> {
        if let Some((_, location)) = self.cache.borrow().unpacked.get(&download) {
            return Ok(location.clone());
        }
        let archive = match &download {
            Download::Base { checkout: Checkout { url, revision, .. }, .. } if url.starts_with("file://") => {
                let folder = Path::new(url.trim_start_matches("file://"));
                let archive = git_bytes(folder, &["archive", "--end-of-options", revision]);
                archive.ok_or_else(|| Error::new(format_args!("{url} has no revision {revision}")))?
            }
            _ => self.downloads.fetcher().fetch(&download).map_err(Error::new)?,
        };
        let unpack = || {
            let scratch = TempDir::new()?;
            let mut root = scratch.path().canonicalize()?;
            let mut revision = None;
            if let Download::Chart(_) = download {
                let max_bytes = self.downloads.limits.max_chart.0 as u64;
                tar::Archive::new(MultiGzDecoder::new(&archive[..]).take(max_bytes)).unpack(&root)?;
                // A packaged chart is one folder.
                root = fs::read_dir(&root)?.next().ok_or(io::ErrorKind::InvalidData)??.path();
            } else {
                let mut archives = tar::Archive::new(&archive[..]);
                archives.set_ignore_zeros(true);
                archives.unpack(&root)?;
                revision = commit_of_archive(&archive);
            }
            Ok((scratch, SourceLocation { repository: root.clone(), folder: root, revision }))
        };
        let unpacked = unpack().map_err(|error: io::Error| Error::at("cannot unpack the download", error))?;
        Ok(self.cache.borrow_mut().unpacked.entry(download).or_insert(unpacked).1.clone())
    }
}

/// Makes the downloads of one render, which share what they have fetched, such as a repository's index.
pub struct Fetcher<'a> {
    downloads: &'a Downloads,
    network: Box<dyn Remote>,
}

impl Downloads {
    pub fn fetcher(&self) -> Fetcher<'_> {
        let network: Box<dyn Remote> =
            if self.is_offline { Box::new(NoDownloads) } else { Box::new(UserRemote::new(self.limits.max_chart.0)) };
        Fetcher { downloads: self, network }
    }

    fn folder_for(&self, url: &str) -> Option<&Path> {
        let wanted = address(url);
        self.mappings.iter().rfind(|mapping| mapping.repository == wanted).map(|mapping| mapping.folder.as_path())
    }
}

impl Remote for Fetcher<'_> {
    fn fetch(&mut self, wanted: &Download) -> Result<Vec<u8>, String> {
        if let Download::Chart(chart) = wanted {
            let whole_address = format!("{}/{}", chart.repository.trim_end_matches('/'), chart.name);
            if let Some(folder) =
                [&whole_address, &chart.repository].into_iter().find_map(|url| self.downloads.folder_for(url))
            {
                return package(folder, chart).map_err(|error| {
                    format!("--repo: {} has no chart {}: {}", folder.display(), chart.name, describe_io(&error))
                });
            }
        }
        self.network.fetch(wanted)
    }
}

/// Finds the nearest folder at or above a path that has a `.git`.
pub fn work_tree_of(path: &Path) -> Option<PathBuf> {
    path.ancestors().find(|ancestor| ancestor.join(".git").exists()).map(Path::to_owned)
}

fn parse_mapping(text: &str) -> Result<Mapping, &'static str> {
    match text.rsplit_once('=') {
        Some((url, folder)) if !url.is_empty() && !folder.is_empty() => {
            Ok(Mapping { repository: address(url), folder: folder.into() })
        }
        _ => Err("write it as URL=DIR, such as https://git.example.com/shop.git=../shop"),
    }
}

/// Reduces a URL to the repository's host and path, so that its SSH and HTTPS addresses compare equal.
fn address(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let address =
        url.split_once("://").map_or_else(|| url.replacen(':', "/", 1), |(_, rest)| rest.replacen(':', "/", 1));
    let address = address.split_once('@').map_or(&*address, |(_, after_user)| after_user).trim_end_matches('/');
    address.strip_suffix(".git").unwrap_or(address).to_owned()
}

fn folder_in(root: &Path, path: &str) -> Result<PathBuf> {
    match root.join(path.trim_start_matches('/')).canonicalize() {
        Ok(folder) if folder.starts_with(root) && folder.is_dir() => Ok(folder),
        _ => Err(Error::new(format_args!("{} has no folder {path}", root.display()))),
    }
}

fn git(folder: &Path, arguments: &[&str]) -> Option<String> {
    String::from_utf8(git_bytes(folder, arguments)?).ok()
}

/// Returns what Git prints, or `None` if it fails.
fn git_bytes(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let output = Command::new("git").arg("-C").arg(folder).args(arguments).output().ok()?;
    output.status.success().then_some(output.stdout)
}

/// `git archive` puts the commit into the archive's first header.
fn commit_of_archive(archive: &[u8]) -> Option<String> {
    let mut archive = tar::Archive::new(archive);
    let mut header = archive.entries().ok()?.next()?.ok()?;
    let comment = header.pax_extensions().ok()??.flatten().find(|extension| extension.key() == Ok("comment"))?;
    comment.value().ok().map(str::to_owned)
}

/// Returns the path of every file from the root. Links are not followed.
fn list_files(root: &Path) -> io::Result<Vec<String>> {
    let mut files = Vec::new();
    let mut pending = vec![String::new()];
    while let Some(prefix) = pending.pop() {
        for entry in fs::read_dir(root.join(&prefix))? {
            let entry = entry?;
            let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
            if !entry.file_type()?.is_dir() {
                files.push(path);
            } else if entry.file_name() != ".git" {
                pending.push(path + "/");
            }
        }
    }
    files.sort();
    Ok(files)
}

/// `place` is the chart, packaged or not, or a folder that holds it as `helm pull` leaves it.
fn package(place: &Path, RemoteChart { name, version, .. }: &RemoteChart) -> io::Result<Vec<u8>> {
    let mut archives = [place.to_owned(), place.join(format!("{name}-{version}.tgz"))].into_iter();
    if let Some(archive) = archives.find(|path| path.is_file()) {
        return fs::read(archive);
    }
    let folder = [place.join(name), place.to_owned()].into_iter().find(|folder| folder.join("Chart.yaml").is_file());
    let folder = folder.ok_or(io::ErrorKind::NotFound)?;
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    for file in list_files(&folder)? {
        archive.append_path_with_name(folder.join(&file), format!("chart/{file}"))?;
    }
    archive.into_inner()?.finish()
}
