//! Downloads charts from chart repositories and OCI registries.

mod cache;
mod credentials;
mod error;
mod http;
mod index;
mod location;
mod oci;
mod repository;
mod tls;
mod user;

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use bytes::Bytes;
use cache::{Cache, Key};
use credentials::Access;
pub use credentials::Credentials;
use data_encoding::HEXLOWER;
pub use error::Error;
use error::Problem;
use http::{Client, Request};
use location::shown;
use sha2::{Digest, Sha256};
use url::Url;
pub use user::UserRemote;

use crate::engine::functions::semver::{Constraint, Version};
use crate::source::RemoteChart;

/// How long an index or a manifest is believed about an exact version, which should never change.
const PINNED_FOR: Duration = Duration::from_secs(300);
/// How long an index is believed about a range: enough for the dependencies of one render to share it.
const RANGE_FOR: Duration = Duration::from_secs(10);
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub struct Options {
    pub credentials: Credentials,
    pub max_chart_bytes: usize,
    pub cache_bytes: usize,
    /// For all the requests that one chart takes.
    pub deadline: Duration,
}

pub struct Downloader {
    options: Options,
    cache: Cache,
    /// Bytes so far, to show progress.
    received: AtomicUsize,
}

impl Downloader {
    pub fn new(options: Options) -> Self {
        Self { cache: Cache::new(options.cache_bytes), options, received: AtomicUsize::new(0) }
    }

    /// The packaged chart, fetched with the credentials that `project` may use.
    pub async fn fetch(&self, wanted: &RemoteChart, project: &str) -> Result<Bytes, Error> {
        let deadline = self.options.deadline;
        let fetched = tokio::time::timeout(deadline, self.locate_and_fetch(wanted, project)).await;
        fetched.unwrap_or(Err(Problem::TimedOut(deadline))).map_err(|problem| Error::new(wanted, problem))
    }

    async fn locate_and_fetch(&self, wanted: &RemoteChart, project: &str) -> Result<Bytes, Problem> {
        let credentials = &self.options.credentials;
        let repository = location::parse(&credentials.resolve_alias(&wanted.repository)?)?;
        if repository.scheme() == "oci" {
            let chart = location::in_registry(&repository, &wanted.name)?;
            return oci::fetch(&self.download(credentials.access(&chart, project).await?), &chart, &wanted.version)
                .await;
        }
        let download = self.download(credentials.access(&repository, project).await?);
        let (archive, digest) = repository::find(&download, &repository, wanted).await?;
        if archive.scheme() != "oci" {
            return download.archive(download.client.request(archive), digest.as_deref()).await;
        }
        let (chart, tag) = location::split_tag(&archive)?;
        oci::fetch(&self.download(credentials.access_from_index(&chart).await?), &chart, &tag).await
    }

    fn download(&self, access: Access) -> Download<'_> {
        Download {
            client: Client::new(access, &self.received),
            cache: &self.cache,
            max_bytes: self.options.max_chart_bytes,
        }
    }
}

/// The fetching of one chart, with one set of credentials.
struct Download<'a> {
    client: Client<'a>,
    cache: &'a Cache,
    max_bytes: usize,
}

impl Download<'_> {
    /// Whoever lacks the credentials, or names another URL, gets another key. So a cached answer goes only to those
    /// who could have fetched it, even if they know its digest.
    fn key(&self, url: &Url, digest: &str) -> Key {
        Key::of(&[&self.client.access.identity, url.as_str(), digest])
    }

    /// Only an archive with a digest is cached.
    async fn archive(&self, request: Request, digest: Option<&str>) -> Result<Bytes, Problem> {
        if let Some(cached) = digest.and_then(|digest| self.cached_archive(&request.url, digest)) {
            return Ok(cached);
        }
        let url = request.url.clone();
        let archive = self.client.send(request).await?.body(self.max_bytes, "raise --max-chart").await?;
        if let Some(expected) = digest.filter(|expected| !has_digest(&archive, expected)) {
            return Err(Problem::Digest { url: shown(&url), expected: expected.to_owned(), actual: sha256(&archive) });
        }
        if !archive.starts_with(GZIP_MAGIC) {
            return Err(Problem::Invalid(format!("{} is not a packaged chart", shown(&url))));
        }
        if let Some(digest) = digest {
            self.cache.put_archive(self.key(&url, digest), archive.clone());
        }
        Ok(archive)
    }

    fn cached_archive(&self, url: &Url, digest: &str) -> Option<Bytes> {
        self.cache.archive(self.key(url, digest)).filter(|archive| has_digest(archive, digest))
    }
}

fn sha256(content: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(content))
}

fn has_digest(content: &[u8], digest: &str) -> bool {
    digest.trim_start_matches("sha256:").eq_ignore_ascii_case(&sha256(content))
}

/// Whether `version` names one version in full, and is not a range such as `1.2`.
fn is_pinned(version: &str) -> bool {
    Version::parse(version).is_ok_and(|parsed| parsed.to_string() == version.trim_start_matches('v'))
}

/// The one that is spelled as `wanted`, or else the highest that meets it as a constraint.
fn choose<'a, T>(offered: &'a [T], version_of: impl Fn(&T) -> &str, wanted: &str) -> Result<&'a T, Problem> {
    if let Some(exact) = offered.iter().find(|each| !wanted.is_empty() && version_of(each) == wanted) {
        return Ok(exact);
    }
    let constraint = Constraint::parse(if wanted.is_empty() { "*" } else { wanted })?;
    let mut versions: Vec<_> =
        offered.iter().filter_map(|each| Some((Version::parse(version_of(each)).ok()?, each))).collect();
    versions.sort_by(|left, right| right.0.cmp(&left.0));
    let best = versions.iter().find(|(version, _)| constraint.matches(version));
    let newest = || versions.iter().take(3).map(|(version, _)| version.to_string()).collect();
    best.map(|(_, each)| *each).ok_or_else(|| Problem::NoVersion(newest()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exact_or_else_the_highest_matching_version_is_chosen() {
        let offered = ["1.2.0", "v1.10.0", "1.9.0+b", "1.9.0+a", "2.0.0-rc.1", "nightly"];
        let cases = [
            ("", Some("v1.10.0")),
            ("1.x", Some("v1.10.0")),
            ("1.10.0", Some("v1.10.0")),
            ("1.9.0+a", Some("1.9.0+a")),
            (">=2.0.0-0", Some("2.0.0-rc.1")),
            ("^2", None),
            ("newest", None),
        ];
        for (wanted, expected) in cases {
            assert_eq!(choose(&offered, |each| each, wanted).ok().copied(), expected, "{wanted}");
        }
    }
}
