//! Fetching remote bases and files. Each address is permitted before it is contacted.

use std::fs;
use std::path::Path;

use reqwest::header::LOCATION;
use reqwest::redirect::Policy;
use url::Url;

use super::address::{Checkout, is_disguised};
use super::scratch::{self, Scratch};
use crate::source::Remote;
use crate::source::error::{Error, Result};
use crate::source::repository::describe;

const MAX_REDIRECTS: usize = 10;

/// Checks out one revision into a new folder.
pub fn checkout(wanted: &Checkout, folder: &Path, scratch: &Scratch, remote: &mut dyn Remote) -> Result<()> {
    remote.permit_base(&wanted.url).map_err(Error::new)?;
    fs::create_dir_all(folder).map_err(|error| scratch::failure(&error))?;
    let git = Git { scratch, url: &wanted.url };
    git.run(folder, &["init", "--quiet"])?;
    git.run(folder, &["remote", "add", "--", "origin", &wanted.url])?;
    git.run(folder, &["fetch", "--quiet", "--depth=1", "--no-recurse-submodules", "--", "origin", &wanted.revision])?;
    git.run(folder, &["checkout", "--quiet", "--no-recurse-submodules", "FETCH_HEAD"])?;
    if wanted.submodules {
        git.add_submodules(folder, remote)?;
    }
    // Git may have noted credentials there, and a kustomization could read them.
    fs::remove_dir_all(folder.join(".git")).map_err(|error| scratch::failure(&error))
}

struct Git<'a> {
    scratch: &'a Scratch,
    url: &'a str,
}

impl Git<'_> {
    fn add_submodules(&self, folder: &Path, remote: &mut dyn Remote) -> Result<()> {
        if !folder.join(".gitmodules").exists() {
            return Ok(());
        }
        self.run(folder, &["submodule", "--quiet", "init"])?;
        for setting in self.run(folder, &["config", "--local", "--null", "--list"])?.split('\0') {
            if let Some((key, url)) = setting.split_once('\n')
                && key.starts_with("submodule.")
                && key.ends_with(".url")
            {
                let permitted =
                    if is_disguised(url) { Err(format!("{url} is not a plain URL")) } else { remote.permit_base(url) };
                permitted.map_err(|refusal| {
                    Error::new(refusal).help("add submodules=false to the base's address, if it needs none of them")
                })?;
            }
        }
        self.run(folder, &["submodule", "--quiet", "update"])?;
        let index = self.run(folder, &["ls-files", "--stage", "-z"])?;
        let mut submodules = index.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
        submodules.try_for_each(|(_, path)| self.add_submodules(&folder.join(path), remote))
    }

    /// Git keeps our environment, which on a laptop has the user's credentials, and in the runner none.
    fn run(&self, folder: &Path, arguments: &[&str]) -> Result<String> {
        let mut command = self.scratch.command("git");
        // Inside a Git hook these name the user's own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"] {
            command.env_remove(name);
        }
        command.env("GIT_ALLOW_PROTOCOL", "https:http:ssh").env("GIT_LFS_SKIP_SMUDGE", "1");
        // A question on the terminal would stop a process that is not in the foreground.
        command.env("GIT_TERMINAL_PROMPT", "0").env("SSH_ASKPASS_REQUIRE", "force");
        let output =
            command.current_dir(folder).args(arguments).output().map_err(|error| {
                Error::new(format!("cannot start `git` to fetch {}: {}", self.url, describe(&error)))
            })?;
        if !output.status.success() {
            let reason = String::from_utf8_lossy(&output.stderr);
            return Err(Error::new(format!("cannot fetch {}: {}", self.url, reason.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Downloads a file of manifests.
pub fn file(address: &str, max_bytes: usize, remote: &mut dyn Remote) -> Result<Vec<u8>> {
    let failed = |reason: &dyn std::fmt::Display| Error::new(format!("cannot download {address}: {reason}"));
    let mut url = Url::parse(address).map_err(|error| failed(&error))?;
    for _ in 0..=MAX_REDIRECTS {
        remote.permit_base(url.as_str()).map_err(Error::new)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        match runtime.map_err(|error| failed(&error))?.block_on(get(&url, max_bytes)) {
            Ok(Answer::Body(body)) => return Ok(body),
            Ok(Answer::Moved(location)) => url = url.join(&location).map_err(|error| failed(&error))?,
            Ok(Answer::Status(status)) => return Err(failed(&format!("the server says {status}"))),
            Ok(Answer::TooLarge) => return Err(failed(&format!("it is larger than {max_bytes} bytes (--max-output)"))),
            Err(error) => return Err(failed(root_cause(&error))),
        }
    }
    Err(failed(&"it redirects too often"))
}

enum Answer {
    Body(Vec<u8>),
    Moved(String),
    Status(reqwest::StatusCode),
    TooLarge,
}

async fn get(url: &Url, max_bytes: usize) -> reqwest::Result<Answer> {
    // Only the first provider that a process installs counts.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let client = reqwest::Client::builder().redirect(Policy::none()).build()?;
    let mut response = client.get(url.clone()).send().await?;
    let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
    match location {
        Some(location) if response.status().is_redirection() => return Ok(Answer::Moved(location.to_owned())),
        _ if !response.status().is_success() => return Ok(Answer::Status(response.status())),
        _ => {}
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Ok(Answer::TooLarge);
        }
    }
    Ok(Answer::Body(body))
}

fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a dyn std::fmt::Display {
    match error.source() {
        Some(cause) => root_cause(cause),
        None => error,
    }
}
