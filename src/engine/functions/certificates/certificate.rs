//! Templates get a certificate and its key as an object with the fields `.Cert` and `.Key`.
//!
//! An RSA key takes longer to make than most charts take to render, and charts often ask for certificates that
//! they then do not use. So the work waits until a field is read.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use aws_lc_rs::rsa::KeySize;

use super::issued::IssuedCertificate;
use super::key::PrivateKey;
use super::x509::{Issuer, Profile};
use crate::engine::functions::{Argument, Draw, Generated, GeneratedKind, Result};
use crate::engine::value::{Object, Parameter, Str, Value};

const TYPE: &str = "sprig.certificate";

pub enum Certificate {
    Ready(Pair),
    Deferred(Box<CertificateRequest>, RefCell<Option<Pair>>),
}

/// Holds a certificate and its private key, both in PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: Str,
    /// A certificate that was taken over from a cluster may have no key, since a CA's key is seldom stored there.
    pub key: Option<Str>,
}

/// Holds everything that is needed to issue a certificate.
pub struct CertificateRequest {
    pub draw: Draw,
    pub profile: Profile,
    /// Without an authority, the certificate is self-signed.
    pub authority: Option<Rc<Certificate>>,
}

/// Says whether the caller needs only the certificate, or its key too.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Certificate,
    Key,
}

impl Certificate {
    /// Defers making the certificate and its new key. As in Helm, a bad authority fails now, and not at the first use.
    pub fn with_new_key(request: CertificateRequest) -> Result<Self> {
        match request.authority.as_deref() {
            Some(authority @ Self::Ready(_)) => _ = authority.issuer()?,
            // An intermediate is issued at once, so that no chain of waiting certificates is longer than two.
            Some(authority @ Self::Deferred(its_request, _)) if its_request.authority.is_some() => {
                _ = authority.pair(Need::Certificate)?
            }
            _ => {}
        }
        Ok(Self::Deferred(Box::new(request), RefCell::default()))
    }

    pub fn with_key(request: &CertificateRequest, key: &PrivateKey) -> Result<Self> {
        let generated = match request.draw.offered(GeneratedKind::Certificate) {
            Some(offered) if request.is_met_by(&offered.value, Some(key))? => offered,
            _ => Generated::new(GeneratedKind::Certificate, request.issue(key)?),
        };
        request.draw.note(&generated);
        Ok(Self::Ready(Pair { certificate: generated.value.into(), key: Some(key.to_pem()?.into()) }))
    }

    fn pair(&self, need: Need) -> Result<Pair> {
        let (request, issued) = match self {
            Self::Ready(pair) => return Ok(pair.clone()),
            Self::Deferred(request, issued) => (request, issued),
        };
        let known = issued.borrow().clone();
        match known {
            Some(pair) if need == Need::Certificate || pair.key.is_some() => Ok(pair),
            _ => Ok(issued.borrow_mut().insert(request.reuse_or_issue(need)?).clone()),
        }
    }

    /// Returns the certificate, or `None` if it is neither issued nor remembered, and so cannot have signed anything.
    fn existing(&self) -> Result<Option<IssuedCertificate>> {
        if let Self::Deferred(request, issued) = self
            && issued.borrow().is_none()
            && request.draw.offered(GeneratedKind::KeyPair).is_none()
        {
            return Ok(None);
        }
        IssuedCertificate::from_pem(&self.pair(Need::Certificate)?.certificate).map(Some)
    }

    fn issuer(&self) -> Result<Issuer> {
        let pair = self.pair(Need::Key)?;
        Issuer::from_pem(&pair.certificate, &pair.key.unwrap_or_default())
    }
}

impl CertificateRequest {
    /// Returns the remembered pair if it still meets the request. Otherwise issues a new certificate, for the
    /// remembered key if there is one.
    fn reuse_or_issue(&self, need: Need) -> Result<Pair> {
        let mut generated =
            self.draw.offered(GeneratedKind::KeyPair).unwrap_or(Generated::new(GeneratedKind::KeyPair, String::new()));
        let key = generated.key.as_ref().and_then(|key| PrivateKey::from_pem(key.as_bytes()).ok());
        if key.is_none() {
            generated.key = None;
        }
        let lacks_needed_key = need == Need::Key && key.is_none();
        if lacks_needed_key || !self.is_met_by(&generated.value, key.as_ref())? {
            let key = key.map_or_else(|| PrivateKey::generate_rsa(&self.draw, KeySize::Rsa2048), Ok)?;
            generated.value = self.issue(&key)?;
            generated.key.get_or_insert(key.to_pem()?);
        }
        self.draw.note(&generated);
        Ok(Pair { certificate: generated.value.into(), key: generated.key.map(Str::from) })
    }

    fn issue(&self, key: &PrivateKey) -> Result<String> {
        let issuer = self.authority.as_deref().map(Certificate::issuer).transpose()?;
        self.profile.issue(&self.draw, key, issuer.as_ref())
    }

    fn is_met_by(&self, certificate: &str, key: Option<&PrivateKey>) -> Result<bool> {
        let Ok(issued) = IssuedCertificate::from_pem(certificate.as_bytes()) else { return Ok(false) };
        let is_for_key = key.map_or(Ok(true), |key| issued.is_for(key))?;
        if !is_for_key || !issued.matches_profile(&self.profile) || issued.is_due(self.draw.now) {
            return Ok(false);
        }
        let Some(authority) = &self.authority else { return Ok(issued.is_signed_by(&issued)) };
        // After a takeover, a CA that is in no manifest is unknown, so there is nothing to check the signature against.
        let Some(authority) = authority.existing()? else { return Ok(true) };
        let was_renewed_since = issued.not_before < authority.not_before && authority.not_before <= self.draw.now;
        Ok(issued.is_signed_by(&authority) && !was_renewed_since)
    }
}

impl Object for Certificate {
    fn type_name(&self) -> &'static str {
        TYPE
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        ["Cert", "Key"].into_iter().filter_map(|name| Some((name, self.field(name).ok()??))).collect()
    }

    fn field(&self, name: &str) -> Result<Option<Value>, String> {
        let pair = |need| self.pair(need).map_err(|failure| failure.0);
        Ok(match name {
            "Cert" => Some(pair(Need::Certificate)?.certificate.into()),
            "Key" => pair(Need::Key)?.key.map(Value::from),
            _ => None,
        })
    }
}

impl Argument for Rc<Certificate> {
    const PARAMETER: Parameter = Parameter::Object(TYPE);

    fn from_value(value: Value) -> Option<Self> {
        let Value::Object(object) = value else { return None };
        (object as Rc<dyn Any>).downcast().ok()
    }
}
