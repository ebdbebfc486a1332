//! This module builds HTTP clients with a repository's TLS settings.

use std::error::Error as StdError;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, fs};

use reqwest::redirect::Policy;
use reqwest::{Client, NoProxy, Proxy};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

use super::credentials::Access;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Builds a client that uses the proxy in `access`, or else the environment's. `identity` is a client certificate and
/// its key, in PEM.
pub fn client(access: &Access, identity: Option<&[u8]>) -> Result<Client, Box<dyn StdError>> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let trust = Trust {
        authorities: CertificateDer::pem_slice_iter(&access.tls.authorities).collect::<Result<_, _>>()?,
        skip_verification: access.tls.skip_verification,
        provider: Arc::clone(&provider),
        system: OnceLock::new(),
    };
    let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = tls.dangerous().with_custom_certificate_verifier(Arc::new(trust));
    let tls = match identity {
        Some(pem) => {
            let chain = CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>()?;
            tls.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(pem)?)?
        }
        None => tls.with_no_client_auth(),
    };
    let mut builder = Client::builder()
        .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .tls_backend_preconfigured(tls);
    if let Some(proxy) = &access.proxy {
        let url = Proxy::all(&proxy.url).map_err(reqwest::Error::without_url)?;
        builder = builder.proxy(url.no_proxy(NoProxy::from_string(&proxy.exceptions)));
    }
    Ok(builder.build()?)
}

/// Trusts what the system's authorities and the given ones have signed, and a server whose own certificate was given
/// as an authority. `openssl req -x509` makes such certificates and Helm accepts them, but rustls alone does not.
#[derive(Debug)]
struct Trust {
    authorities: Vec<CertificateDer<'static>>,
    skip_verification: bool,
    provider: Arc<CryptoProvider>,
    /// The verifier is loaded at first use, so that an image without system certificates can still use plain HTTP.
    system: OnceLock<Option<Verifier>>,
}

impl Trust {
    fn was_given(&self, certificate: &CertificateDer<'_>) -> bool {
        let named = env::var_os("SSL_CERT_FILE").and_then(|path| fs::read(path).ok()).unwrap_or_default();
        self.authorities.contains(certificate)
            || CertificateDer::pem_slice_iter(&named).flatten().any(|given| given == *certificate)
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.skip_verification {
            return Ok(ServerCertVerified::assertion());
        }
        if !self.was_given(presented) {
            let load = || Verifier::new_with_extra_roots(self.authorities.clone(), Arc::clone(&self.provider)).ok();
            let system = self.system.get_or_init(load).as_ref().ok_or(CertificateError::UnknownIssuer)?;
            return system.verify_server_cert(presented, intermediates, name, ocsp_response, now);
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
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
