//! This module fetches a chart: it chooses the version, checks the digest and caches the archive.

use std::time::Duration;

use bytes::Bytes;
use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};
use url::Url;

use super::cache::Key;
use super::credentials::Access;
use super::http::{HttpClient, HttpRequest};
use super::location::{self, shown};
use super::{Downloader, Problem, Requester, oci, repository};
use crate::engine::functions::semver::{Constraint, Version};
use crate::source::RemoteChart;

/// A cached index or manifest is trusted this long for an exact version, whose content should never change.
pub const PINNED_FOR: Duration = Duration::from_secs(300);
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// Downloads the packaged chart.
pub async fn fetch(downloader: &Downloader, wanted: &RemoteChart, requester: Requester<'_>) -> Result<Bytes, Problem> {
    check_permission(wanted, requester)?;
    let credentials = &downloader.options.credentials;
    let repository = location::parse(&credentials.resolve_alias(&wanted.repository)?)?;
    if repository.scheme() == "oci" {
        let chart = location::in_registry(&repository, &wanted.name)?;
        let server = ChartServer::new(downloader, credentials.access(&chart, requester).await?);
        return oci::fetch(&server, &chart, &wanted.version, wanted.usage).await;
    }
    let server = ChartServer::new(downloader, credentials.access(&repository, requester).await?);
    let (archive, digest) = repository::find(&server, &repository, wanted).await?;
    if archive.scheme() != "oci" {
        return server.archive(server.client.request(archive), digest.as_deref()).await;
    }
    let (chart, tag) = location::split_tag(&archive)?;
    oci::fetch(&ChartServer::new(downloader, credentials.access_from_index(&chart).await?), &chart, &tag, wanted.usage)
        .await
}

/// Checks that the project permits the repository in any of its spellings. Argo CD writes a Helm registry without its
/// scheme, and an OCI source with the chart's name at its end.
fn check_permission(wanted: &RemoteChart, requester: Requester<'_>) -> Result<(), Problem> {
    let RemoteChart { repository, name, .. } = wanted;
    let mut spellings = vec![repository.clone()];
    if let Some(registry) = repository.strip_prefix("oci://") {
        spellings.extend([registry.to_owned(), format!("{}/{name}", repository.trim_end_matches('/'))]);
    }
    if spellings.iter().any(|url| (requester.permits)(url)) { Ok(()) } else { Err(requester.refusal(repository)) }
}

/// A chart server is a repository or a registry, as seen with one set of credentials.
pub struct ChartServer<'a> {
    pub client: HttpClient<'a>,
    pub downloader: &'a Downloader,
}

impl<'a> ChartServer<'a> {
    fn new(downloader: &'a Downloader, access: Access) -> Self {
        Self { client: HttpClient::new(access, &downloader.budget), downloader }
    }

    /// Builds a cache key that depends on the credentials and the URL. So a cached or shared answer goes only to those
    /// who could have fetched it, even if others know its digest.
    pub fn key(&self, kind: &str, url: &Url, detail: &str) -> Key {
        Key::of(&[kind, &self.client.access.identity, url.as_str(), detail])
    }

    /// Joins the download that is under way for this key, or else runs `download`.
    pub async fn share(
        &self,
        key: Key,
        download: impl Future<Output = Result<Bytes, Problem>>,
    ) -> Result<Bytes, Problem> {
        let shared = self.downloader.downloads.share(key, download).await;
        shared.map_err(|problem| problem.with_login_advice(&self.client.access.how_to_log_in))
    }

    /// Downloads an archive, and caches it only if it has a digest.
    pub async fn archive(&self, request: HttpRequest, digest: Option<&str>) -> Result<Bytes, Problem> {
        let Downloader { cache, options, .. } = self.downloader;
        let url = request.url.clone();
        let key = self.key("archive", &url, digest.unwrap_or_default());
        let download = async {
            if let Some(cached) = digest.and_then(|digest| cache.archive(key).filter(|it| has_digest(it, digest))) {
                return Ok(cached);
            }
            let archive = self.client.send(request).await?.body(options.max_chart_bytes, "raise --max-chart").await?;
            if let Some(expected) = digest {
                check_digest(&url, &archive, expected)?;
            }
            if !archive.starts_with(GZIP_MAGIC) {
                return Err(Problem::Invalid(format!("{} is not a packaged chart", shown(&url))));
            }
            if digest.is_some() {
                cache.put_archive(key, archive.clone());
            }
            Ok(archive)
        };
        self.share(key, download).await
    }
}

pub fn check_digest(url: &Url, content: &[u8], expected: &str) -> Result<(), Problem> {
    if has_digest(content, expected) {
        return Ok(());
    }
    Err(Problem::Digest { url: shown(url), expected: expected.to_owned(), actual: sha256(content) })
}

fn sha256(content: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(content))
}

fn has_digest(content: &[u8], digest: &str) -> bool {
    digest.trim_start_matches("sha256:").eq_ignore_ascii_case(&sha256(content))
}

/// Returns whether `version` names one version in full, and is not a range such as `1.2`.
pub fn is_pinned(version: &str) -> bool {
    Version::parse(version).is_ok_and(|parsed| parsed.to_string() == version.trim_start_matches('v'))
}

/// Chooses the version that is spelled exactly as `wanted`, or else the highest that meets `wanted` as a constraint.
pub fn choose<'a, T>(offered: &'a [T], version_of: impl Fn(&T) -> &str, wanted: &str) -> Result<&'a T, Problem> {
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
