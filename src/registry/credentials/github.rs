//! This module logs in to GitHub as an App: the App's key signs a JWT, which is exchanged for a short-lived password.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use data_encoding::BASE64URL_NOPAD;
use serde::Serialize;
use serde_json::{Value as Json, json};
use url::Url;

use super::{Login, Problem};
use crate::registry::http::{HttpClient, HttpRequest, HttpResponse};

const MAX_ANSWER_BYTES: usize = 1 << 20;

#[derive(Clone, Serialize)]
pub struct GitHubApp {
    pub id: String,
    /// If it is empty, GitHub is asked which installation has the repository.
    pub installation: String,
    pub private_key: String,
    /// The URL is empty for an App on github.com.
    pub api_url: String,
}

impl GitHubApp {
    pub(super) fn api(&self, path: &str) -> Result<Url, Problem> {
        let root = if self.api_url.is_empty() { "https://api.github.com" } else { self.api_url.trim_end_matches('/') };
        Url::parse(&format!("{root}/{path}")).map_err(|_| invalid("the GitHub App's API is not a URL"))
    }

    pub(super) async fn password(&self, client: &HttpClient<'_>, repository: &Url) -> Result<String, Problem> {
        let jwt = self.signed_jwt().ok_or_else(|| invalid("the GitHub App's key is not an RSA key in PEM"))?;
        let mut installation = self.installation.clone();
        if matches!(installation.as_str(), "" | "0") {
            let name = repository.path().trim_matches('/').trim_end_matches(".git");
            let url = self.api(&format!("repos/{name}/installation"))?;
            let request = HttpRequest { login: Some(Login::Token(jwt.clone())), ..client.request(url) };
            installation = answer(client.send(request).await?).await?["id"].as_u64().unwrap_or_default().to_string();
        }
        let url = self.api(&format!("app/installations/{installation}/access_tokens"))?;
        let grant = answer(client.post_as(&url, &jwt).await?).await?;
        grant["token"].as_str().map(str::to_owned).ok_or_else(|| invalid("GitHub gave the App no token"))
    }

    /// Signs a JSON Web Token, which is backdated in case our clock is ahead of GitHub's.
    fn signed_jwt(&self) -> Option<String> {
        let der = pem::parse(&self.private_key).ok()?.into_contents();
        let key = RsaKeyPair::from_der(&der).or_else(|_| RsaKeyPair::from_pkcs8(&der)).ok()?;
        let now = jiff::Timestamp::now().as_second();
        let parts = [json!({"alg": "RS256", "typ": "JWT"}), json!({"iss": self.id, "iat": now - 60, "exp": now + 120})];
        let content = parts.map(|part| BASE64URL_NOPAD.encode(part.to_string().as_bytes())).join(".");
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), content.as_bytes(), &mut signature).ok()?;
        Some(format!("{content}.{}", BASE64URL_NOPAD.encode(&signature)))
    }
}

async fn answer(response: HttpResponse<'_>) -> Result<Json, Problem> {
    let body = response.body(MAX_ANSWER_BYTES, "check the GitHub App's API").await?;
    serde_json::from_slice(&body).map_err(|_| invalid("the GitHub App's API does not answer as GitHub does"))
}

fn invalid(why: &str) -> Problem {
    Problem::Invalid(why.to_owned())
}
