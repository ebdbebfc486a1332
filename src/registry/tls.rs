//! HTTP clients with a repository's TLS settings.

use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, ClientBuilder, Identity};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use super::credentials::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

/// Trusts what the system's authorities and those of `tls` have signed.
pub fn client(tls: &Tls, identity: Option<&[u8]>) -> reqwest::Result<Client> {
    let authorities = Certificate::from_pem_bundle(&tls.authorities)?;
    let identity = identity.map(Identity::from_pem).transpose()?;
    let common = || {
        let builder = builder().tls_danger_accept_invalid_certs(tls.skip_verification);
        identity.iter().cloned().fold(builder, ClientBuilder::identity)
    };
    // An image without the system's certificates can still use plain HTTP.
    common().tls_certs_merge(authorities.clone()).build().or_else(|_| common().tls_certs_only(authorities).build())
}

/// Trusts only a server whose own certificate was given as an authority. `openssl req -x509` makes such
/// certificates and Helm accepts them, but rustls lets no authority be a server.
pub fn self_signed_client(tls: &Tls, identity: Option<&[u8]>) -> Option<Client> {
    let from_environment = env::var_os("SSL_CERT_FILE").and_then(|path| fs::read(path).ok()).unwrap_or_default();
    let certificates_in = |pem: &[u8]| Vec::from_iter(CertificateDer::pem_slice_iter(pem).flatten());
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Pinned {
        certificates: [certificates_in(&tls.authorities), certificates_in(&from_environment)].concat(),
        algorithms: provider.signature_verification_algorithms,
    };
    let configuration = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().ok()?;
    let configuration = configuration.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let configuration = match identity {
        Some(pem) => {
            configuration.with_client_auth_cert(certificates_in(pem), PrivateKeyDer::from_pem_slice(pem).ok()?).ok()?
        }
        None => configuration.with_no_client_auth(),
    };
    builder().tls_backend_preconfigured(configuration).build().ok()
}

/// Proxies come from the environment.
fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(SILENCE_TIMEOUT)
}

#[derive(Debug)]
struct Pinned {
    certificates: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.certificates.contains(presented) {
            return Err(CertificateError::UnknownIssuer.into());
        }
        if !x509_parser::parse_x509_certificate(presented).is_ok_and(|(_, parsed)| parsed.validity().is_valid()) {
            return Err(CertificateError::Expired.into());
        }
        rustls::client::verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
