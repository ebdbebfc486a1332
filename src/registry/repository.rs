//! This module finds a chart in a chart repository, which is a web server with an `index.yaml`.

use std::time::Duration;

use bytes::Bytes;
use url::Url;

use super::Problem;
use super::chart::{ChartServer, PINNED_FOR, choose, is_pinned};
use super::index::{self, ChartVersion};
use super::location::shown;
use crate::source::RemoteChart;

const MAX_INDEX_BYTES: usize = 128 << 20;
/// A cached index is trusted this long for a range, which lets the dependencies of one render share it.
const RANGE_FOR: Duration = Duration::from_secs(10);

/// Returns the archive's URL, and its digest if the index gives one.
pub async fn find(
    server: &ChartServer<'_>,
    repository: &Url,
    wanted: &RemoteChart,
) -> Result<(Url, Option<String>), Problem> {
    let url = resolve(repository, "index.yaml")?;
    let key = server.key("index", &url, "");
    let cache = &server.downloader.cache;
    let max_age = if is_pinned(&wanted.version) { PINNED_FOR } else { RANGE_FOR };
    let download = async { download_index(server, &url).await.inspect(|index| cache.put(key, index.clone())) };
    // A version that the cached index lacks may have been published since.
    let entry = match cache.get(key, max_age).map(|index| choose_version(&index, wanted)) {
        Some(Ok(entry)) => entry,
        Some(Err(_)) | None => choose_version(&server.share(key, download).await?, wanted)?,
    };
    let archive = resolve(repository, entry.urls.first().ok_or(Problem::NoChart)?)?;
    Ok((archive, (!entry.digest.is_empty()).then_some(entry.digest)))
}

async fn download_index(server: &ChartServer<'_>, url: &Url) -> Result<Bytes, Problem> {
    let response = server.client.send(server.client.request(url.clone())).await?;
    let text = response.body(MAX_INDEX_BYTES, "vendor the chart in charts/").await?;
    let _turn = server.downloader.index_parser.acquire().await;
    let reduced = tokio::task::spawn_blocking(move || index::reduce(&text)).await.unwrap_or(Err("was not read"));
    reduced.map(Bytes::from).map_err(|problem| Problem::Invalid(format!("{} {problem}", shown(url))))
}

fn choose_version(index: &[u8], wanted: &RemoteChart) -> Result<ChartVersion, Problem> {
    let versions = index::versions_of(index, &wanted.name);
    if versions.is_empty() {
        return Err(Problem::NoChart);
    }
    choose(&versions, |entry| &entry.version, &wanted.version).cloned()
}

/// Resolves a URL of the index. A relative one starts from the repository as a folder, and keeps the repository's
/// query, which may be a token.
fn resolve(repository: &Url, reference: &str) -> Result<Url, Problem> {
    if let Ok(absolute) = Url::parse(reference) {
        return Ok(absolute);
    }
    let mut folder = repository.clone();
    folder.set_path(&format!("{}/", repository.path().trim_end_matches('/')));
    let mut url = folder.join(reference).map_err(|_| Problem::Invalid("the index has an invalid URL".into()))?;
    if super::location::is_same_server(&url, repository) && repository.query().is_some() {
        url.set_query(repository.query());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_in_an_index_are_relative_to_the_repository() {
        let cases = [
            ("https://a/charts", "web.tgz", "https://a/charts/web.tgz"),
            ("https://a/charts/", "/files/web.tgz", "https://a/files/web.tgz"),
            ("https://a/charts?token=1", "../web.tgz", "https://a/web.tgz?token=1"),
            ("https://bob:pw@a/charts?token=1", "//b/web.tgz", "https://b/web.tgz"),
            ("https://a/charts?token=1", "oci://b/web:1.0.0", "oci://b/web:1.0.0"),
        ];
        for (repository, reference, expected) in cases {
            assert_eq!(resolve(&repository.parse().unwrap(), reference).unwrap().as_str(), expected);
        }
    }
}
