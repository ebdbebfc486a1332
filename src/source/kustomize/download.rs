//! Downloading remote files. Each address is permitted before it is contacted.

use reqwest::header::LOCATION;
use reqwest::redirect::Policy;
use url::Url;

use crate::cluster::describe_error;
use crate::source::Remote;
use crate::source::error::{Error, Result};

const MAX_REDIRECTS: usize = 10;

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
            Err(error) => return Err(failed(&describe_error(&error.without_url()))),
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
