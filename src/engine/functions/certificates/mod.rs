//! Implements Sprig's functions for private keys and certificates.

mod certificate;
mod der;
mod dsa;
mod issued;
mod key;
#[cfg(test)]
mod tests;
mod x509;

use std::rc::Rc;

use aws_lc_rs::rsa::KeySize;
use certificate::{Certificate, CertificateRequest, Pair};
pub use issued::IssuedCertificate;
use jiff::SignedDuration;
use key::PrivateKey;
use x509::Profile;

use super::durations::DAY;
use super::encoding::decode_base64;
use super::{Call, Draw, Function, GeneratedKind, Result, functions};
use crate::engine::value::{List, Str, Value};

type Authority = Rc<Certificate>;

pub static FUNCTIONS: &[Function] = functions! {
    "genPrivateKey" => private_key,
    "buildCustomCert" => from_base64,
    "genCA" => |call: &mut Call, name: Str, days: i64| with_new_key(authority(call, name, days)?),
    "genCAWithKey" => |call: &mut Call, name: Str, days: i64, key: Str| with_key(authority(call, name, days)?, key),
    "genSelfSignedCert" => |call: &mut Call, name: Str, addresses: List, dns_names: List, days: i64| {
        with_new_key(self_signed(call, name, addresses, dns_names, days)?)
    },
    "genSelfSignedCertWithKey" => |call: &mut Call, name: Str, addresses: List, dns_names: List, days: i64, key: Str| {
        with_key(self_signed(call, name, addresses, dns_names, days)?, key)
    },
    "genSignedCert" => |call: &mut Call, name: Str, addresses: List, dns_names: List, days: i64, by: Authority| {
        with_new_key(CertificateRequest { authority: Some(by), ..self_signed(call, name, addresses, dns_names, days)? })
    },
    "genSignedCertWithKey" =>
        |call: &mut Call, name: Str, addresses: List, dns_names: List, days: i64, by: Authority, key: Str| {
            let request = self_signed(call, name, addresses, dns_names, days)?;
            with_key(CertificateRequest { authority: Some(by), ..request }, key)
        },
};

fn private_key(call: &mut Call, algorithm: Str) -> Result<Vec<u8>> {
    let algorithm = if algorithm.is_empty() { "rsa".into() } else { algorithm };
    let generate: fn(&Draw) -> Result<PrivateKey> = match &*algorithm {
        b"rsa" => |draw| PrivateKey::generate_rsa(draw, KeySize::Rsa4096),
        b"dsa" => PrivateKey::generate_dsa,
        b"ecdsa" => PrivateKey::generate_ecdsa,
        b"ed25519" => PrivateKey::generate_ed25519,
        // Sprig returns its error message as the key.
        _ => return Ok([b"Unknown type ", &*algorithm].concat()),
    };
    let draw = call.draw();
    let suits = |known: &str| PrivateKey::from_pem(known.as_bytes()).is_ok_and(|key| algorithm == key.algorithm());
    Ok(draw.value(GeneratedKind::PrivateKey, suits, || generate(&draw)?.to_pem())?.into())
}

fn from_base64(certificate: Str, key: Str) -> Result<Value> {
    let certificate = decode_base64(&certificate).map_err(|_| "unable to decode base64 certificate")?;
    let key = decode_base64(&key).map_err(|_| "unable to decode base64 private key")?;
    IssuedCertificate::from_pem(&certificate)?;
    PrivateKey::from_pem(&key)?;
    Ok(Value::object(Certificate::Ready(Pair { certificate: certificate.into(), key: Some(key.into()) })))
}

fn with_new_key(request: CertificateRequest) -> Result<Value> {
    Certificate::with_new_key(request).map(Value::object)
}

fn with_key(request: CertificateRequest, key: Str) -> Result<Value> {
    Certificate::with_key(&request, &PrivateKey::from_pem(&key)?).map(Value::object)
}

fn authority(call: &mut Call, name: Str, days: i64) -> Result<CertificateRequest> {
    let mut request = self_signed(call, name, List::nil(), List::nil(), days)?;
    request.profile.is_authority = true;
    Ok(request)
}

fn self_signed(call: &mut Call, name: Str, addresses: List, dns_names: List, days: i64) -> Result<CertificateRequest> {
    let address = |value: &Value| {
        let text = text_of(value, "IP address")?;
        text.parse().map_err(|_| format!("error parsing ip: {text}").into())
    };
    let dns_name = |value: &Value| match text_of(value, "DNS name")? {
        text if text.is_ascii() => Ok(text),
        text => Err(format!("the DNS name {text:?} is not ASCII: give it in Punycode").into()),
    };
    let profile = Profile {
        common_name: name.to_str().ok_or("the common name is not valid UTF-8")?.to_owned(),
        addresses: addresses.iter().map(address).collect::<Result<_>>()?,
        dns_names: dns_names.iter().map(dns_name).collect::<Result<_>>()?,
        lifetime: SignedDuration::from_nanos(DAY.0.wrapping_mul(days)),
        is_authority: false,
    };
    Ok(CertificateRequest { draw: call.draw(), profile, authority: None })
}

fn text_of(value: &Value, what: &str) -> Result<String> {
    let text = value.as_string().ok_or_else(|| format!("each {what} must be a string; got {}", value.type_name()))?;
    Ok(text.to_string())
}
