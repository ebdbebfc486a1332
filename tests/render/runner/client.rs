//! This client speaks Argo CD's plugin protocol, and can also send what the repo server never would.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Runner;
use crate::support::packaged;

pub struct Call {
    pub header: Header,
    pub variables: BTreeMap<&'static str, String>,
    pub archive: Vec<u8>,
    /// The timeout is in gRPC's notation, such as `2S`.
    pub timeout: Option<&'static str>,
}

#[derive(Clone, Message)]
pub struct Header {
    #[prost(string, tag = "2")]
    pub folder: String,
    #[prost(string, tag = "3")]
    pub checksum: String,
    #[prost(message, repeated, tag = "5")]
    variables: Vec<Pair>,
}

/// Stands for every message that begins with two strings.
#[derive(Clone, Message)]
pub struct Pair {
    #[prost(string, tag = "1")]
    pub first: String,
    #[prost(string, tag = "2")]
    pub second: String,
}

#[derive(Message)]
struct Part {
    #[prost(message, tag = "1")]
    header: Option<Header>,
    #[prost(message, tag = "2")]
    file: Option<Repeated>,
}

/// Stands for every message with only a first field, whether that is a chunk or a list.
#[derive(Message)]
struct Repeated {
    #[prost(bytes = "vec", repeated, tag = "1")]
    items: Vec<Vec<u8>>,
}

impl Call {
    /// Builds a request of the project `default` for the top folder of a repository with these files.
    pub fn with(files: &[(&str, &str)]) -> Self {
        Self::with_archive(packaged(&files.iter().map(|(name, text)| (*name, text.as_bytes())).collect::<Vec<_>>()))
    }

    pub fn with_archive(archive: Vec<u8>) -> Self {
        let checksum = data_encoding::HEXLOWER.encode(&Sha256::digest(&archive));
        let header = Header { folder: ".".into(), checksum, variables: Vec::new() };
        let call = Self { header, variables: BTreeMap::new(), archive, timeout: None };
        call.set("ARGOCD_APP_NAME", "demo").set("ARGOCD_APP_PROJECT_NAME", "default").set("ARGOCD_APP_SOURCE_PATH", ".")
    }

    pub fn set(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.insert(name, value.to_string());
        self
    }

    pub fn generate(&self, runner: &Runner) -> Result<Vec<Value>, String> {
        let manifests = block_on(self.send(&runner.socket(), "GenerateManifest"))?;
        Ok(manifests.iter().map(|json| serde_json::from_slice(json).unwrap()).collect())
    }

    #[track_caller]
    pub fn fails_with(&self, runner: &Runner, phrase: &str) {
        let error = self.generate(runner).unwrap_err();
        assert!(error.contains(phrase), "no {phrase:?} in: {error}");
    }

    /// Returns the items of the answer, or the message of an error status.
    pub async fn send(&self, socket: &Path, method: &str) -> Result<Vec<Vec<u8>>, String> {
        let stream = TokioIo::new(tokio::net::UnixStream::connect(socket).await.unwrap());
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        let mut request = http::Request::post(format!("http://plugin/plugin.ConfigManagementPluginService/{method}"));
        if let Some(timeout) = self.timeout {
            request = request.header("grpc-timeout", timeout);
        }
        let request = request.header("content-type", "application/grpc").body(Full::new(self.body())).unwrap();
        let response = sender.send_request(request).await.map_err(|error| error.to_string())?;
        if let Some(status) = tonic::Status::from_header_map(response.headers()) {
            return Err(status.message().to_owned());
        }
        Ok(Repeated::decode(&response.collect().await.unwrap().to_bytes()[5..]).unwrap().items)
    }

    fn body(&self) -> Bytes {
        let variables =
            self.variables.iter().map(|(name, value)| Pair { first: (*name).into(), second: value.clone() });
        let header =
            Part { header: Some(Header { variables: variables.collect(), ..self.header.clone() }), file: None };
        let chunk = |bytes: &[u8]| Part { header: None, file: Some(Repeated { items: vec![bytes.to_vec()] }) };
        let mut body = Vec::new();
        for part in std::iter::once(header).chain(self.archive.chunks(1024).map(chunk)) {
            body.push(0);
            body.extend((part.encoded_len() as u32).to_be_bytes());
            part.encode(&mut body).unwrap();
        }
        body.into()
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
