//! This module fetches a chart from an OCI registry: it lists tags, reads a manifest and downloads the chart's layer.
//!
//! These few requests go through our own client, because it bounds every answer and keeps credentials in scope.

use std::collections::VecDeque;

use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::{LINK, WWW_AUTHENTICATE};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::Problem;
use super::chart::{ChartServer, PINNED_FOR, check_digest, choose, is_pinned};
use super::credentials::Login;
use super::http::{HttpRequest, HttpResponse};
use super::location::{authority, is_loopback, is_name, is_same_server, shown};
use crate::engine::functions::semver::{Constraint, Version};
use crate::source::ChartUsage;

const MANIFEST_OR_INDEX: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json";
const CHART_LAYERS: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const MAX_DOCUMENT_BYTES: usize = 4 << 20;
const NO_REGISTRY: &str = "check that this is a registry";
const MAX_TAGS: usize = 100_000;
/// At most this many manifests are searched for the chart when a tag is an image index.
const MAX_MANIFESTS: usize = 32;

/// Downloads a packaged chart. `chart` is `oci://host/path/name`, and `version` is a tag, a digest or a range.
pub async fn fetch(server: &ChartServer<'_>, chart: &Url, version: &str, usage: ChartUsage) -> Result<Bytes, Problem> {
    let cache = &server.downloader.cache;
    let is_fixed = is_pinned(version) || is_digest(version);
    let kind = if usage == ChartUsage::Source && !is_fixed { "source" } else { "release" };
    let key = server.key(kind, chart, version);
    if is_fixed && let Some(archive) = cache.get(key, PINNED_FOR) {
        return Ok(archive);
    }
    let download = async {
        let mut registry = Registry::connect(server, chart).await?;
        let digest = registry.find_layer(version, usage).await?;
        let archive =
            server.archive(registry.request(registry.url(&format!("blobs/{digest}"))?), Some(&digest)).await?;
        if is_fixed {
            cache.put(key, archive.clone());
        }
        Ok(archive)
    };
    server.share(key, download).await
}

fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(is_name)
}

/// This talks to one repository of a registry, and keeps the login that the registry accepts.
struct Registry<'a> {
    server: &'a ChartServer<'a>,
    /// The root has the form `https://host/v2/`.
    root: Url,
    name: &'a str,
    login: Option<Login>,
}

impl<'a> Registry<'a> {
    async fn connect(server: &'a ChartServer<'a>, chart: &'a Url) -> Result<Self, Problem> {
        let host = authority(chart);
        let host = if matches!(&*host, "docker.io" | "index.docker.io") { "registry-1.docker.io" } else { &host };
        let at = |scheme| {
            let root = format!("{scheme}://{host}/v2/").parse().map_err(|_| invalid("the host is not valid"))?;
            Ok::<_, Problem>(Self { server, root, name: chart.path().trim_start_matches('/'), login: None })
        };
        let registry = at(if server.client.access.plain_http { "http" } else { "https" })?;
        // As with Docker, a registry on this machine need not speak TLS.
        if registry.root.scheme() == "https" && is_loopback(&registry.root) {
            let answer = server.client.send(registry.request(registry.root.clone())).await;
            if matches!(answer, Err(Problem::Unreachable { .. })) {
                return at("http");
            }
        }
        Ok(registry)
    }

    /// Sends a GET request, with credentials only once the registry itself asks, which it may do for some names only.
    async fn get(&mut self, url: Url, accept: &'static str) -> Result<HttpResponse<'a>, Problem> {
        let client = &self.server.client;
        let response = client.send(HttpRequest { accept, ..self.request(url.clone()) }).await?;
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
        client.send(HttpRequest { accept, ..self.request(url) }).await
    }

    async fn token(&self, service: TokenService, login: Option<Login>) -> Result<String, Problem> {
        #[derive(Deserialize)]
        struct TokenResponse {
            token: Option<String>,
            access_token: Option<String>,
        }
        let TokenService { mut url, name, scopes } = service;
        if url.scheme() != "https" && url.scheme() != self.root.scheme() {
            return Err(invalid("the registry's token service does not use HTTPS"));
        }
        let scopes = pull_scopes(&scopes, self.name);
        let mut fields = vec![("service", name.as_str())];
        let client = &self.server.client;
        let response = if let Some(Login::RefreshToken(token)) = &login {
            let scopes = scopes.join(" ");
            fields.extend([
                ("scope", scopes.as_str()),
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", env!("CARGO_PKG_NAME")),
            ]);
            client.post_form(&url, &fields).await?
        } else {
            url.query_pairs_mut().extend_pairs(fields).extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
            client.send(HttpRequest { scope: Some(url.clone()), url, accept: "*/*", login }).await?
        };
        let grant: TokenResponse = document(response).await?;
        let token = [grant.token, grant.access_token].into_iter().flatten().find(|token| !token.is_empty());
        token.ok_or_else(|| invalid("the registry's token service gave no token"))
    }

    /// Lists the tags that are versions. In a tag, `_` stands for `+`.
    ///
    /// Helm takes only complete versions. Argo CD resolves a source's range itself, and also takes `v1.2.3` and `1.2`.
    async fn versions(&mut self, usage: ChartUsage) -> Result<Vec<String>, Problem> {
        #[derive(Deserialize)]
        struct TagPage {
            tags: Option<Vec<String>>,
        }
        let mut versions = Vec::new();
        let mut next = Some(self.url("tags/list")?);
        while let Some(url) = next {
            let response = self.get(url, "*/*").await?;
            let link = response.header(LINK).and_then(|link| link.split(['<', '>']).nth(1));
            next = link.and_then(|link| response.url().join(link).ok());
            let tags = document::<TagPage>(response).await?.tags.into_iter().flatten().map(|tag| tag.replace('_', "+"));
            versions.extend(tags.filter(|tag| {
                Version::parse(tag).is_ok_and(|version| usage == ChartUsage::Source || version.to_string() == *tag)
            }));
            if versions.len() > MAX_TAGS {
                return Err(Problem::Invalid(format!("it has more than {MAX_TAGS} versions: name one in full")));
            }
        }
        Ok(versions)
    }

    /// Returns the digest of the layer that holds the chart.
    async fn find_layer(&mut self, version: &str, usage: ChartUsage) -> Result<String, Problem> {
        if is_pinned(version) || is_digest(version) {
            return self.layer_of(version).await;
        }
        // Helm treats `1.2` as a tag. If the registry lacks that tag, it is tried as a range.
        let may_be_tag = Version::parse(version).is_ok() || Constraint::parse(version).is_err();
        if may_be_tag && is_name(&version.replace('+', "_")) {
            match self.layer_of(version).await {
                Err(Problem::Status { status: StatusCode::NOT_FOUND, .. }) => {}
                found => return found,
            }
        }
        let versions = self.versions(usage).await?;
        self.layer_of(choose(&versions, String::as_str, version)?).await
    }

    /// Searches the manifest that a tag or a digest names, and the manifests that it lists if it is an index.
    async fn layer_of(&mut self, reference: &str) -> Result<String, Problem> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Manifest {
            layers: Option<Vec<Descriptor>>,
            manifests: Option<Vec<Descriptor>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Descriptor {
            media_type: String,
            digest: String,
        }
        let checked =
            |digest: String| if is_digest(&digest) { Ok(digest) } else { Err(invalid("its digest is not SHA-256")) };
        let mut waiting = VecDeque::from([reference.replace('+', "_")]);
        for _ in 0..MAX_MANIFESTS {
            let Some(reference) = waiting.pop_front() else { break };
            let url = self.url(&format!("manifests/{reference}"))?;
            let body = self.get(url.clone(), MANIFEST_OR_INDEX).await?.body(MAX_DOCUMENT_BYTES, NO_REGISTRY).await?;
            if is_digest(&reference) {
                check_digest(&url, &body, &reference)?;
            }
            let Manifest { layers, manifests } = parse(&url, &body)?;
            if let Some(layer) = layers.into_iter().flatten().find(|layer| CHART_LAYERS.contains(&&*layer.media_type)) {
                return checked(layer.digest);
            }
            for listed in manifests.into_iter().flatten().filter(|it| MANIFEST_OR_INDEX.contains(&it.media_type)) {
                waiting.push_back(checked(listed.digest)?);
            }
        }
        Err(invalid("that tag is not a Helm chart"))
    }

    fn url(&self, path: &str) -> Result<Url, Problem> {
        self.root.join(&format!("{}/{path}", self.name)).map_err(|_| invalid("the name is not valid"))
    }

    fn request(&self, url: Url) -> HttpRequest {
        HttpRequest { url, accept: "*/*", login: self.login.clone(), scope: Some(self.root.clone()) }
    }
}

async fn document<T: DeserializeOwned>(response: HttpResponse<'_>) -> Result<T, Problem> {
    let url = response.url().clone();
    parse(&url, &response.body(MAX_DOCUMENT_BYTES, NO_REGISTRY).await?)
}

fn parse<T: DeserializeOwned>(url: &Url, body: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(body)
        .map_err(|_| Problem::Invalid(format!("{} does not answer as a registry does", shown(url))))
}

fn invalid(why: &str) -> Problem {
    Problem::Invalid(why.to_owned())
}

struct TokenService {
    url: Url,
    name: String,
    /// The scopes are separated by spaces.
    scopes: String,
}

/// Returns the scopes to ask for. Those of the challenge win, since a registry behind a proxy may know the repository
/// by another name.
fn pull_scopes(challenged: &str, repository: &str) -> Vec<String> {
    let mut scopes: Vec<_> = challenged.split_whitespace().map(str::to_owned).collect();
    if scopes.is_empty() {
        scopes.push(format!("repository:{repository}:pull"));
    }
    scopes
}

/// Parses a challenge such as `Bearer realm="https://auth.example.com/token",service="example.com"`.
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
    let text = |name| parameter(name).unwrap_or_default().to_owned();
    Some(TokenService { url: parameter("realm")?.parse().ok()?, name: text("service"), scopes: text("scope") })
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
