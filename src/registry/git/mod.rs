//! This module fetches a remote base: one revision of a Git repository with its submodules, as tar archives.
//!
//! Git fetches into a bare repository and archives from there. Nothing is checked out, so no file that a server sends
//! can become a hook, a link or a setting of the Git that holds the credentials.

mod program;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use program::Git;
use tokio::sync::Semaphore;

use super::cache::Key;
use super::credentials::GitAccess;
use super::location::shown_text;
use super::sharing::InFlight;
use super::{Downloader, Problem, Requester, StoredLogin};
use crate::source::{Checkout, is_ambiguous_url};

/// The limit is for each project, so that one project's slow servers hold up no other.
const FETCHES_AT_ONCE: usize = 4;
/// A repository can be its own submodule in ever new revisions, so the number of submodules needs a limit.
const MAX_REPOSITORIES: usize = 200;
const MAX_LISTING_BYTES: usize = 64 << 20;

/// This tracks the Git fetches that are under way, to share them and to limit them for each project.
#[derive(Default)]
pub struct Fetches {
    archives: InFlight<Result<ModuleArchive, Problem>>,
    turns: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// A module is one repository of a remote base: the top one or a submodule.
#[derive(Clone)]
struct Module {
    url: String,
    revision: String,
    /// The module's files belong in this folder of the base. It is empty or ends in a slash.
    prefix: String,
}

#[derive(Clone)]
struct ModuleArchive {
    archive: Bytes,
    submodules: Vec<Module>,
}

pub async fn fetch(
    downloader: &Downloader,
    checkout: &Checkout,
    max_bytes: usize,
    requester: Requester<'_>,
) -> Result<Bytes, Problem> {
    let whole = Module { url: checkout.url.clone(), revision: checkout.revision.clone(), prefix: String::new() };
    let fetched = fetch_shared(downloader, &whole, max_bytes, requester).await?;
    if !checkout.submodules || fetched.submodules.is_empty() {
        return Ok(fetched.archive);
    }
    let ModuleArchive { archive, submodules: mut waiting } = fetched;
    let mut archives = downloader.budget.buffer();
    archives.push(&archive)?;
    drop(archive);
    for _ in 0..MAX_REPOSITORIES {
        let Some(module) = waiting.pop() else { return Ok(archives.into_bytes()) };
        let fetched = fetch_shared(downloader, &module, max_bytes.saturating_sub(archives.len()), requester).await;
        let fetched =
            fetched.map_err(|problem| Problem::Submodule { url: shown_text(&module.url), problem: problem.into() })?;
        archives.push(&fetched.archive)?;
        waiting.extend(fetched.submodules);
    }
    Err(Problem::Invalid(format!("it has more than {MAX_REPOSITORIES} submodules")))
}

async fn fetch_shared(
    downloader: &Downloader,
    module: &Module,
    max_bytes: usize,
    requester: Requester<'_>,
) -> Result<ModuleArchive, Problem> {
    if is_ambiguous_url(&module.url) {
        return Err(Problem::Invalid("this is not a plain URL".into()));
    }
    requester.check(&module.url)?;
    let login = (requester.login_for)(&module.url);
    let identity = login.as_ref().map(StoredLogin::fingerprint).unwrap_or_default();
    let turns = downloader.git.turns_of(requester.project);
    let download = async {
        let _turn = turns.acquire().await;
        let access = downloader.options.credentials.for_git(&module.url, login, &downloader.budget).await?;
        fetch_module(downloader, module, &access, max_bytes).await
    };
    let Module { url, revision, prefix } = module;
    let key = Key::of(&[requester.project, &identity, url, revision, prefix, &max_bytes.to_string()]);
    downloader.git.archives.share(key, download).await
}

async fn fetch_module(
    downloader: &Downloader,
    module: &Module,
    access: &GitAccess,
    max_bytes: usize,
) -> Result<ModuleArchive, Problem> {
    let git = Git::init(&module.url, access, downloader).await?;
    git.fetch(&module.revision, max_bytes).await?;
    let prefix = format!("--prefix={}", module.prefix);
    let archive = git.run(&["archive", "--format=tar", &prefix, "FETCH_HEAD"], max_bytes).await?;
    Ok(ModuleArchive { archive, submodules: submodules(&git, module).await? })
}

async fn submodules(git: &Git<'_>, parent: &Module) -> Result<Vec<Module>, Problem> {
    let text = async |arguments: &[&str]| {
        let output = git.run(arguments, MAX_LISTING_BYTES).await?;
        Ok::<_, Problem>(String::from_utf8_lossy(&output).into_owned())
    };
    if text(&["ls-tree", "FETCH_HEAD", ".gitmodules"]).await?.is_empty() {
        return Ok(Vec::new());
    }
    let settings = text(&["config", "--blob=FETCH_HEAD:.gitmodules", "--no-includes", "--null", "--list"]).await?;
    let tree = text(&["ls-tree", "-r", "-d", "-z", "FETCH_HEAD"]).await?;
    Ok(list_submodules(parent, &settings, &tree))
}

/// Joins the URLs in `.gitmodules` with the commits that the tree has at their paths.
fn list_submodules(parent: &Module, settings: &str, tree: &str) -> Vec<Module> {
    let settings: HashMap<_, _> = settings.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
    let names: HashMap<_, _> =
        settings.iter().filter_map(|(key, path)| Some((*path, key.strip_suffix(".path")?))).collect();
    let links = tree.split('\0').filter_map(|entry| entry.strip_prefix("160000 commit ")?.split_once('\t'));
    let submodule = |(commit, path): (&str, &str)| {
        let setting = |field: &str| settings.get(format!("{}.{field}", names.get(path)?).as_str()).copied();
        if setting("update") == Some("none") {
            return None;
        }
        let url = resolve(&parent.url, setting("url")?);
        Some(Module { url, revision: commit.to_owned(), prefix: format!("{}{path}/", parent.prefix) })
    };
    links.filter_map(submodule).collect()
}

/// Resolves a submodule's URL, which is relative to its parent's if it starts with `./` or `../`.
fn resolve(parent: &str, mut url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.to_owned();
    }
    let mut base = format!("{}/", parent.trim_end_matches('/'));
    loop {
        if let Some(rest) = url.strip_prefix("../") {
            base.pop();
            base.truncate(base.rfind(['/', ':']).map_or(0, |separator| separator + 1));
            url = rest;
        } else if let Some(rest) = url.strip_prefix("./") {
            url = rest;
        } else {
            return base + url;
        }
    }
}

impl Fetches {
    fn turns_of(&self, project: &str) -> Arc<Semaphore> {
        let mut projects = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        projects.retain(|_, turns| turns.strong_count() > 0);
        projects.get(project).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turns = Arc::new(Semaphore::new(FETCHES_AT_ONCE));
            projects.insert(project.to_owned(), Arc::downgrade(&turns));
            turns
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_submodule_starts_from_its_parent() {
        for (parent, url, expected) in [
            ("https://git.example/a/b.git", "../c.git", "https://git.example/a/c.git"),
            ("https://git.example/a/b/", "./c", "https://git.example/a/b/c"),
            ("git@git.example:a/b.git", "../../c/d.git", "git@git.example:c/d.git"),
            ("https://git.example/a/b", "ssh://other.example/c", "ssh://other.example/c"),
        ] {
            assert_eq!(resolve(parent, url), expected);
        }
    }
}
