//! OCI registries: tags, a manifest, and the layer that is the chart.
//!
//! These few requests go through our own client, because it bounds every answer and keeps credentials in scope.

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::{LINK, WWW_AUTHENTICATE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::credentials::Login;
use super::http::{Request, Response};
use super::location::{authority, is_loopback, is_name, is_same_server, shown};
use super::{Download, PINNED_FOR, Problem, choose, is_pinned};
use crate::engine::functions::semver::Version;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MAX_DOCUMENT_BYTES: usize = 4 << 20;
const MAX_TAGS: usize = 100_000;

/// `chart` is `oci://host/path/name`.
pub async fn fetch(download: &Download<'_>, chart: &Url, version: &str) -> Result<Bytes, Problem> {
    let pinned = is_pinned(version).then(|| download.key(chart, version));
    if let Some(archive) = pinned.and_then(|key| download.cache.get(key, PINNED_FOR)) {
        return Ok(archive);
    }
    let mut registry = Registry::connect(download, chart).await?;
    let version = match pinned {
        Some(_) => version.to_owned(),
        None => choose(&registry.versions().await?, String::as_str, version)?.clone(),
    };
    let digest = registry.chart_digest(&version).await?;
    let archive = download.archive(registry.request(registry.url(&format!("blobs/{digest}"))?), Some(&digest)).await?;
    if let Some(key) = pinned {
        download.cache.put(key, archive.clone());
    }
    Ok(archive)
}

/// One repository of a registry, and the login that it accepts.
struct Registry<'a> {
    download: &'a Download<'a>,
    /// `https://host/v2/`
    root: Url,
    name: &'a str,
    login: Option<Login>,
}

impl<'a> Registry<'a> {
    async fn connect(download: &'a Download<'a>, chart: &'a Url) -> Result<Self, Problem> {
        let host = authority(chart);
        let host = if matches!(&*host, "docker.io" | "index.docker.io") { "registry-1.docker.io" } else { &host };
        let at = |scheme| {
            let root = format!("{scheme}://{host}/v2/").parse().map_err(|_| invalid("the host is not valid"))?;
            Ok::<_, Problem>(Self { download, root, name: chart.path().trim_start_matches('/'), login: None })
        };
        let registry = at(if download.client.access.plain_http { "http" } else { "https" })?;
        // As with Docker, a registry on this machine need not speak TLS.
        if registry.root.scheme() == "https" && is_loopback(&registry.root) {
            let answer = download.client.send(registry.request(registry.root.clone())).await;
            if matches!(answer, Err(Problem::Unreachable { .. })) {
                return at("http");
            }
        }
        Ok(registry)
    }

    /// Credentials are given only when the registry itself asks for them, which it may do for some names alone.
    async fn get(&mut self, url: Url, accept: &'static str) -> Result<Response<'a>, Problem> {
        let client = &self.download.client;
        let response = client.send(Request { accept, ..self.request(url.clone()) }).await?;
        let asks = response.status() == StatusCode::UNAUTHORIZED && is_same_server(response.url(), &self.root);
        if !asks || self.login.is_some() {
            return Ok(response);
        }
        let challenge = response.header(WWW_AUTHENTICATE).unwrap_or_default();
        self.login = match (&client.access.login, token_service(challenge)) {
            (None, None) => return Ok(response),
            (given @ Some(Login::Token(_)), _) | (given, None) => given.clone(),
            (given, Some(service)) => Some(Login::Token(self.token(service, given.clone()).await?)),
        };
        client.send(Request { accept, ..self.request(url) }).await
    }

    async fn token(&self, service: TokenService, login: Option<Login>) -> Result<String, Problem> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let TokenService { mut url, name } = service;
        if url.scheme() != "https" && url.scheme() != self.root.scheme() {
            return Err(invalid("the registry's token service does not use HTTPS"));
        }
        let scope = format!("repository:{}:pull", self.name);
        let mut fields = vec![("service", name.as_str()), ("scope", &scope)];
        let client = &self.download.client;
        let response = if let Some(Login::RefreshToken(token)) = &login {
            fields.extend([
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", env!("CARGO_PKG_NAME")),
            ]);
            client.post_form(&url, &fields).await?
        } else {
            url.query_pairs_mut().extend_pairs(fields);
            client.send(Request { scope: Some(url.clone()), url, accept: "*/*", login }).await?
        };
        let grant: Grant = document(response).await?;
        grant.token.or(grant.access_token).ok_or_else(|| invalid("the registry's token service gave no token"))
    }

    /// The tags that are versions in full. In a tag, `_` stands for `+`.
    async fn versions(&mut self) -> Result<Vec<String>, Problem> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let mut versions = Vec::new();
        let mut next = Some(self.url("tags/list")?);
        while let Some(url) = next {
            let response = self.get(url, "*/*").await?;
            let link = response.header(LINK).and_then(|link| link.split(['<', '>']).nth(1));
            next = link.and_then(|link| response.url().join(link).ok());
            let tags = document::<Page>(response).await?.tags.into_iter().flatten().map(|tag| tag.replace('_', "+"));
            versions.extend(tags.filter(|tag| Version::parse(tag).is_ok_and(|version| version.to_string() == *tag)));
            if versions.len() > MAX_TAGS {
                return Err(Problem::Invalid(format!("it has more than {MAX_TAGS} versions: name one in full")));
            }
        }
        Ok(versions)
    }

    async fn chart_digest(&mut self, version: &str) -> Result<String, Problem> {
        #[derive(Deserialize)]
        struct Manifest {
            #[serde(default)]
            layers: Vec<Layer>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Layer {
            media_type: String,
            digest: String,
        }
        let url = self.url(&format!("manifests/{}", version.replace('+', "_")))?;
        let manifest: Manifest = document(self.get(url, MANIFEST).await?).await?;
        let layer = manifest.layers.into_iter().find(|layer| CHART_LAYERS.contains(&layer.media_type.as_str()));
        let digest = layer.ok_or_else(|| invalid("that tag is not a Helm chart"))?.digest;
        if digest.strip_prefix("sha256:").is_some_and(is_name) {
            Ok(digest)
        } else {
            Err(invalid("its digest is not SHA-256"))
        }
    }

    fn url(&self, path: &str) -> Result<Url, Problem> {
        self.root.join(&format!("{}/{path}", self.name)).map_err(|_| invalid("the name is not valid"))
    }

    fn request(&self, url: Url) -> Request {
        Request { url, accept: "*/*", login: self.login.clone(), scope: Some(self.root.clone()) }
    }
}

async fn document<T: DeserializeOwned>(response: Response<'_>) -> Result<T, Problem> {
    let url = shown(response.url());
    let body = response.body(MAX_DOCUMENT_BYTES, "check that this is a registry").await?;
    serde_json::from_slice(&body).map_err(|_| Problem::Invalid(format!("{url} does not answer as a registry does")))
}

fn invalid(why: &str) -> Problem {
    Problem::Invalid(why.to_owned())
}

struct TokenService {
    url: Url,
    name: String,
}

/// From a challenge such as `Bearer realm="https://auth.example.com/token",service="example.com"`.
fn token_service(challenge: &str) -> Option<TokenService> {
    let (_, parameters) = challenge.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"))?;
    let parameter = |name: &str| {
        let mut in_quotes = false;
        let mut pairs = parameters.split(|character| {
            in_quotes ^= character == '"';
            character == ',' && !in_quotes
        });
        pairs.find_map(|pair| {
            let (key, value) = pair.split_once('=')?;
            key.trim().eq_ignore_ascii_case(name).then(|| value.trim().trim_matches('"'))
        })
    };
    Some(TokenService { url: parameter("realm")?.parse().ok()?, name: parameter("service").unwrap_or_default().into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_names_the_token_service() {
        let read = |challenge| token_service(challenge).map(|service| format!("{} {}", service.url, service.name));
        let challenge = r#"bearer scope="repository:a:pull,realm=x", realm="https://a/token?b=c",service=d"#;
        assert_eq!(read(challenge).unwrap(), "https://a/token?b=c d");
        assert_eq!(read(r#"Basic realm="https://a""#), None);
    }
}
