//! A certificate with its key, as templates get it: `.Cert` and `.Key`.
//!
//! An RSA key takes longer to make than most charts take to render, and charts often ask for certificates that
//! they then do not use. So the work waits until a field is read.

use std::any::Any;
use std::cell::OnceCell;
use std::rc::Rc;
use std::thread;

use aws_lc_rs::rsa::KeySize;

use super::key::PrivateKey;
use super::x509::{Issuer, Profile};
use crate::functions::{Argument, Draw, Result};
use crate::value::{Object, Parameter, Str, Value};

const TYPE: &str = "sprig.certificate";

pub enum Certificate {
    Ready(Pair),
    Ordered(Box<Order>, OnceCell<Pair>),
}

/// Both in PEM.
pub struct Pair {
    pub certificate: Str,
    pub key: Str,
}

/// What it takes to issue a certificate.
pub struct Order {
    pub draw: Draw,
    pub profile: Profile,
    /// Without one, the certificate is self-signed.
    pub authority: Option<Rc<Certificate>>,
}

impl Certificate {
    /// A certificate for a new key. Whatever can go wrong does so now, as in Helm, and not at the first use.
    pub fn with_new_key(order: Order) -> Result<Self> {
        if let Some(authority) = &order.authority
            && authority.pending_authority().is_none()
        {
            authority.issuer()?;
        }
        Ok(Self::Ordered(Box::new(order), OnceCell::new()))
    }

    pub fn with_key(order: &Order, key: &PrivateKey) -> Result<Self> {
        order.fill(key).map(Self::Ready)
    }

    fn pair(&self) -> Result<&Pair> {
        match self {
            Self::Ready(pair) => Ok(pair),
            Self::Ordered(order, issued) => match issued.get() {
                Some(pair) => Ok(pair),
                None => order.fill(&order.new_key()?).map(|pair| issued.get_or_init(|| pair)),
            },
        }
    }

    /// The order of a self-signed certificate that is yet to be issued. Only those are left waiting when they are
    /// named as an authority, so no chain of waiting certificates is longer than two.
    fn pending_authority(&self) -> Option<&Order> {
        match self {
            Self::Ordered(order, issued) if issued.get().is_none() && order.authority.is_none() => Some(order),
            _ => None,
        }
    }

    fn issuer(&self) -> Result<Issuer> {
        self.pair().and_then(|pair| Issuer::from_pem(&pair.certificate, &pair.key))
    }
}

impl Order {
    fn fill(&self, key: &PrivateKey) -> Result<Pair> {
        let issuer = self.authority.as_deref().map(Certificate::issuer).transpose()?;
        let certificate = self.profile.issue(&self.draw, key, issuer.as_ref())?;
        Ok(Pair { certificate: certificate.into(), key: key.to_pem()?.into() })
    }

    /// Meanwhile, another core makes the key that the authority is about to need, which its draw then remembers.
    fn new_key(&self) -> Result<PrivateKey> {
        let generate = |draw| PrivateKey::generate_rsa(draw, KeySize::Rsa2048);
        thread::scope(|scope| {
            if let Some(Order { draw, .. }) = self.authority.as_deref().and_then(Certificate::pending_authority) {
                // If no thread can start, that key is made in its turn.
                let _ = thread::Builder::new().spawn_scoped(scope, move || generate(draw).is_ok());
            }
            generate(&self.draw)
        })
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
        let pair = || self.pair().map_err(|failure| failure.0);
        Ok(match name {
            "Cert" => Some(pair()?.certificate.clone().into()),
            "Key" => Some(pair()?.key.clone().into()),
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
