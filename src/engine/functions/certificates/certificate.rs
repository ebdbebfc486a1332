//! A certificate with its key, as templates get it: `.Cert` and `.Key`.
//!
//! An RSA key takes longer to make than most charts take to render, and charts often ask for certificates that
//! they then do not use. So the work waits until a field is read.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use aws_lc_rs::rsa::KeySize;

use super::issued::Issued;
use super::key::PrivateKey;
use super::x509::{Issuer, Profile};
use crate::engine::functions::{Argument, Draw, Generated, Kind, Result};
use crate::engine::value::{Object, Parameter, Str, Value};

const TYPE: &str = "sprig.certificate";

pub enum Certificate {
    Ready(Pair),
    Ordered(Box<Order>, RefCell<Option<Pair>>),
}

/// A certificate and its private key, both in PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: Str,
    /// A cluster seldom holds the key of an authority, so one that was taken over from there has none.
    pub key: Option<Str>,
}

/// What it takes to issue a certificate.
pub struct Order {
    pub draw: Draw,
    pub profile: Profile,
    /// Without one, the certificate is self-signed.
    pub authority: Option<Rc<Certificate>>,
}

/// Whether a certificate is wanted with its key.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Certificate,
    Key,
}

impl Certificate {
    /// A certificate for a new key. Whatever can go wrong does so now, as in Helm, and not at the first use.
    pub fn with_new_key(order: Order) -> Result<Self> {
        match order.authority.as_deref() {
            Some(authority @ Self::Ready(_)) => _ = authority.issuer()?,
            // An intermediate is issued at once, so that no chain of waiting certificates is longer than two.
            Some(authority @ Self::Ordered(its, _)) if its.authority.is_some() => {
                _ = authority.pair(Need::Certificate)?
            }
            _ => {}
        }
        Ok(Self::Ordered(Box::new(order), RefCell::default()))
    }

    pub fn with_key(order: &Order, key: &PrivateKey) -> Result<Self> {
        let generated = match order.draw.offered(Kind::Certificate) {
            Some(offered) if order.is_met_by(&offered.value, Some(key))? => offered,
            _ => Generated::new(Kind::Certificate, order.issue(key)?),
        };
        order.draw.note(&generated);
        Ok(Self::Ready(Pair { certificate: generated.value.into(), key: Some(key.to_pem()?.into()) }))
    }

    fn pair(&self, need: Need) -> Result<Pair> {
        let (order, issued) = match self {
            Self::Ready(pair) => return Ok(pair.clone()),
            Self::Ordered(order, issued) => (order, issued),
        };
        let known = issued.borrow().clone();
        match known {
            Some(pair) if need == Need::Certificate || pair.key.is_some() => Ok(pair),
            _ => Ok(issued.borrow_mut().insert(order.fill(need)?).clone()),
        }
    }

    /// The certificate, unless it is neither issued nor remembered, and so cannot have signed anything.
    fn existing(&self) -> Result<Option<Issued>> {
        if let Self::Ordered(order, issued) = self
            && issued.borrow().is_none()
            && order.draw.offered(Kind::KeyPair).is_none()
        {
            return Ok(None);
        }
        Issued::from_pem(&self.pair(Need::Certificate)?.certificate).map(Some)
    }

    fn issuer(&self) -> Result<Issuer> {
        let pair = self.pair(Need::Key)?;
        Issuer::from_pem(&pair.certificate, &pair.key.unwrap_or_default())
    }
}

impl Order {
    /// The remembered pair if it still meets the order. Otherwise a new certificate, for the remembered key if any.
    fn fill(&self, need: Need) -> Result<Pair> {
        let mut generated = self.draw.offered(Kind::KeyPair).unwrap_or(Generated::new(Kind::KeyPair, String::new()));
        let key = generated.key.as_ref().and_then(|key| PrivateKey::from_pem(key.as_bytes()).ok());
        if key.is_none() {
            generated.key = None;
        }
        if need == Need::Key && key.is_none() || !self.is_met_by(&generated.value, key.as_ref())? {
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
        let Ok(issued) = Issued::from_pem(certificate.as_bytes()) else { return Ok(false) };
        let is_for_key = key.map_or(Ok(true), |key| issued.is_for(key))?;
        if !is_for_key || !issued.says(&self.profile) || issued.is_due(self.draw.now) {
            return Ok(false);
        }
        let Some(authority) = &self.authority else { return Ok(issued.is_signed_by(&issued)) };
        // An authority that no template shows is unknown after a takeover, and nobody can check against it.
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
