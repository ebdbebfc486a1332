//! This module downloads charts from repositories and OCI registries, single files, and Git repositories.

mod buffer;
mod cache;
mod chart;
mod credentials;
mod error;
mod git;
mod http;
mod index;
mod location;
mod oci;
mod repository;
mod sharing;
mod tls;
mod user;

use std::time::Duration;

use buffer::MemoryBudget;
use bytes::Bytes;
use cache::{DownloadCache, Key};
pub use chart::is_pinned;
pub use credentials::{BrokerFiles, Credentials, GitHubApp, StoredLogin};
pub use error::Error;
use error::Problem;
use http::{HttpClient, MAX_REDIRECTS};
use sharing::InFlight;
use tokio::sync::Semaphore;
use url::Url;
pub use user::UserRemote;

use crate::source::Download;

pub struct Options {
    pub credentials: Credentials,
    pub max_chart_bytes: usize,
    pub cache_bytes: usize,
    /// All downloads together may hold this much memory, the cached ones included.
    pub memory_bytes: usize,
    /// One download may take this long, with all its requests.
    pub deadline: Duration,
}

/// A requester is the project that a download is for, with its permissions and logins.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub project: &'a str,
    /// Returns whether a repository or a file may be fetched from this URL.
    pub permits: &'a (dyn Fn(&str) -> bool + Sync),
    /// Returns the login that the project may use for a repository's URL.
    pub login_for: &'a (dyn Fn(&str) -> Option<StoredLogin> + Sync),
}

pub struct Downloader {
    options: Options,
    cache: DownloadCache,
    budget: MemoryBudget,
    downloads: InFlight<Result<Bytes, Problem>>,
    git: git::Fetches,
    /// Parsing an index takes a multiple of its size, so one is parsed at a time.
    index_parser: Semaphore,
}

impl Downloader {
    pub fn new(options: Options) -> Self {
        Self {
            cache: DownloadCache::new(options.cache_bytes),
            budget: MemoryBudget::new(options.memory_bytes),
            downloads: InFlight::default(),
            git: git::Fetches::default(),
            index_parser: Semaphore::new(1),
            options,
        }
    }

    /// Downloads `wanted`. Each URL is permitted before it is contacted, and gets only the credentials that the
    /// requester may use.
    pub async fn fetch(&self, wanted: &Download, requester: Requester<'_>) -> Result<Bytes, Error> {
        let download = async {
            match wanted {
                Download::Chart(chart) => chart::fetch(self, chart, requester).await,
                Download::File { url, max_bytes } => self.file(url, *max_bytes, requester).await,
                Download::Base { checkout, max_bytes } => git::fetch(self, checkout, *max_bytes, requester).await,
            }
        };
        let deadline = self.options.deadline;
        let fetched = tokio::time::timeout(deadline, Box::pin(download)).await;
        fetched.unwrap_or(Err(Problem::TimedOut(deadline))).map_err(|problem| Error::new(wanted, problem))
    }

    /// Fetches a file without credentials, as Kustomize does. Each URL that it redirects to must be permitted too.
    async fn file(&self, address: &str, max_bytes: usize, requester: Requester<'_>) -> Result<Bytes, Problem> {
        let web_url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let first = web_url.ok_or_else(|| Problem::Invalid("this is not an http:// or https:// URL".into()))?;
        let download = async {
            let mut url = first;
            for _ in 0..=MAX_REDIRECTS {
                requester.check(url.as_str())?;
                let access =
                    self.options.credentials.anonymous(&url, "a file is fetched without credentials: commit it");
                let client = HttpClient::new(access, &self.budget);
                let response = client.send_once(&client.request(url.clone()), &url).await?;
                match response.redirection()? {
                    Some(next) => url = next,
                    None => return response.body(max_bytes, "raise --max-output").await,
                }
            }
            Err(Problem::Invalid(format!("it redirects more than {MAX_REDIRECTS} times")))
        };
        self.downloads.share(Key::of(&["file", requester.project, address, &max_bytes.to_string()]), download).await
    }
}

impl Requester<'_> {
    fn check(&self, url: &str) -> Result<(), Problem> {
        if (self.permits)(url) { Ok(()) } else { Err(self.refusal(url)) }
    }

    fn refusal(&self, url: &str) -> Problem {
        Problem::Refused { project: self.project.to_owned(), url: location::shown_text(url) }
    }
}
