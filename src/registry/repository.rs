//! Chart repositories: a web server with an `index.yaml`.

use bytes::Bytes;
use url::Url;

use super::index::{self, Release};
use super::location::shown;
use super::{Download, PINNED_FOR, Problem, RANGE_FOR, choose, is_pinned};
use crate::source::RemoteChart;

const MAX_INDEX_BYTES: usize = 128 << 20;

/// Where the archive is, and its digest if the index gives one.
pub async fn find(
    download: &Download<'_>,
    repository: &Url,
    wanted: &RemoteChart,
) -> Result<(Url, Option<String>), Problem> {
    let url = resolve(repository, "index.yaml")?;
    let key = download.key(&url, "");
    let max_age = if is_pinned(&wanted.version) { PINNED_FOR } else { RANGE_FOR };
    let cached = match download.cache.get(key, max_age) {
        Some(index) => release(index, &url, wanted).await.ok(),
        None => None,
    };
    let release = match cached {
        Some(release) => release,
        None => {
            let response = download.client.send(download.client.request(url.clone())).await?;
            let index = response.body(MAX_INDEX_BYTES, "vendor the chart in charts/").await?;
            download.cache.put(key, index.clone());
            release(index, &url, wanted).await?
        }
    };
    let unlisted = || Problem::Invalid(format!("the index has no URL for version {}", release.version));
    let archive = resolve(repository, release.urls.first().ok_or_else(unlisted)?)?;
    Ok((archive, Some(release.digest).filter(|digest| !digest.is_empty())))
}

async fn release(index: Bytes, url: &Url, wanted: &RemoteChart) -> Result<Release, Problem> {
    let name = wanted.name.clone();
    let releases = tokio::task::spawn_blocking(move || index::releases(&index, &name)).await.ok().flatten();
    match releases {
        None => Err(Problem::Invalid(format!("{} is not the index of a chart repository", shown(url)))),
        Some(releases) if releases.is_empty() => Err(Problem::NoChart),
        Some(releases) => choose(&releases, |release| &release.version, &wanted.version).cloned(),
    }
}

/// A relative URL starts from the repository as a folder, and keeps its query, which may be a token.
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
