//! A certificate with its key, as templates get it: `.Cert` and `.Key`.
//!
//! An RSA key takes longer to make than most charts take to render, and charts often ask for certificates that
//! they then do not use. So the work waits until a field is read.

use std::any::Any;
use std::cell::OnceCell;
use std::rc::Rc;

use aws_lc_rs::rsa::KeySize;

use super::key::PrivateKey;
use super::x509::{Issuer, Profile};
use crate::engine::functions::{Argument, Draw, Result};
use crate::engine::value::{Object, Parameter, Str, Value};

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
            && !authority.is_waiting_root()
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
                None => {
                    let pair = order.fill(&PrivateKey::generate_rsa(&order.draw, KeySize::Rsa2048)?)?;
                    Ok(issued.get_or_init(|| pair))
                }
            },
        }
    }

    /// Whether this is self-signed and yet to be issued. Any other is issued as soon as it is named as an authority, so
    /// no chain of waiting certificates is longer than two.
    fn is_waiting_root(&self) -> bool {
        matches!(self, Self::Ordered(order, issued) if issued.get().is_none() && order.authority.is_none())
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
