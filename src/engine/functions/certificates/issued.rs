//! Parses an existing certificate, checks who signed it, and renews it.

use std::net::IpAddr;

use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use jiff::{SignedDuration, Timestamp};
use x509_parser::extensions::{GeneralName, ParsedExtension};

use super::der::from_pem;
use super::key::PrivateKey;
use super::x509::{Issuer, Profile};
use crate::engine::functions::{Draw, Generated, Result};

/// Sprig and this engine sign only with these algorithms.
static SIGNATURES: [&dyn VerificationAlgorithm; 5] = [
    &signature::RSA_PKCS1_2048_8192_SHA256,
    &signature::ECDSA_P256_SHA256_ASN1,
    &signature::ECDSA_P384_SHA384_ASN1,
    &signature::ECDSA_P521_SHA512_ASN1,
    &signature::ED25519,
];

pub struct IssuedCertificate {
    /// The subject's name is encoded in DER.
    pub(super) subject: Vec<u8>,
    pub(super) key_id: Option<Vec<u8>>,
    profile: Profile,
    issuer: Vec<u8>,
    public_key: Vec<u8>,
    signed_part: Vec<u8>,
    signature: Vec<u8>,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

impl IssuedCertificate {
    pub fn from_pem(text: &[u8]) -> Result<Self> {
        let block = from_pem(text).ok_or("unable to decode certificate: it is not in PEM")?;
        let (_, certificate) = x509_parser::parse_x509_certificate(block.contents())
            .map_err(|error| format!("error parsing certificate: {error}"))?;
        let validity = certificate.validity();
        let [not_before, not_after] = [validity.not_before, validity.not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        let common_name = certificate.subject().iter_common_name().find_map(|name| name.as_str().ok());
        let mut profile = Profile {
            common_name: common_name.unwrap_or_default().to_owned(),
            addresses: Vec::new(),
            dns_names: Vec::new(),
            lifetime: not_after.duration_since(not_before),
            is_authority: certificate.is_ca(),
        };
        let mut key_id = None;
        for extension in certificate.extensions() {
            match extension.parsed_extension() {
                ParsedExtension::SubjectKeyIdentifier(id) => key_id = Some(id.0.to_vec()),
                ParsedExtension::SubjectAlternativeName(names) => {
                    names.general_names.iter().for_each(|name| add_name(&mut profile, name));
                }
                _ => {}
            }
        }
        Ok(Self {
            subject: certificate.subject().as_raw().to_vec(),
            key_id,
            profile,
            issuer: certificate.issuer().as_raw().to_vec(),
            public_key: certificate.public_key().subject_public_key.data.to_vec(),
            signed_part: certificate.tbs_certificate.as_ref().to_vec(),
            signature: certificate.signature_value.data.to_vec(),
            not_before,
            not_after,
        })
    }

    /// Returns the time when two thirds of the certificate's life have passed. A certificate that was issued already
    /// expired gives `None`, because a renewal would not help it.
    pub fn renew_at(&self) -> Option<Timestamp> {
        let lifetime = self.profile.lifetime;
        self.not_before.checked_add(lifetime / 3 * 2).ok().filter(|time| *time > self.not_before)
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.renew_at().is_some_and(|time| time <= now)
    }

    pub fn is_signed_by(&self, authority: &Self) -> bool {
        let verifies = |algorithm: &&'static dyn VerificationAlgorithm| {
            UnparsedPublicKey::new(*algorithm, &authority.public_key).verify(&self.signed_part, &self.signature).is_ok()
        };
        self.issuer == authority.subject && SIGNATURES.iter().any(verifies)
    }

    /// Issues this certificate again, valid from now on. Without an `authority` it is self-signed.
    ///
    /// The key is kept, so that old and new certificates accept each other while Pods come to see the new ones.
    pub fn renew(&self, draw: &Draw, pair: &Generated, authority: Option<&Generated>) -> Result<Generated> {
        let key = match &pair.key {
            Some(key) => key.clone(),
            None => PrivateKey::generate_rsa(draw, KeySize::Rsa2048)?.to_pem()?,
        };
        let issuer =
            authority.map(|it| Issuer::from_pem(it.value.as_bytes(), it.key.as_deref().unwrap_or("").as_bytes()));
        let value = self.profile.issue(draw, &PrivateKey::from_pem(key.as_bytes())?, issuer.transpose()?.as_ref())?;
        Ok(Generated { key: Some(key), ..Generated::new(pair.kind, value) })
    }

    pub(super) fn is_for(&self, key: &PrivateKey) -> Result<bool> {
        Ok(key.public_key()?.bits == self.public_key)
    }

    /// Compares with the `wanted` profile. Names may be in any order, and certificates round their times to seconds.
    pub(super) fn matches_profile(&self, wanted: &Profile) -> bool {
        let names = |profile: &Profile| {
            let addresses = profile.addresses.iter().map(|address| address.to_canonical().to_string());
            addresses.chain(profile.dns_names.iter().cloned()).collect::<std::collections::BTreeSet<_>>()
        };
        self.profile.common_name == wanted.common_name
            && self.profile.is_authority == wanted.is_authority
            && (self.profile.lifetime - wanted.lifetime).abs() <= SignedDuration::from_secs(1)
            && names(&self.profile) == names(wanted)
    }
}

fn add_name(profile: &mut Profile, name: &GeneralName<'_>) {
    match name {
        GeneralName::DNSName(name) => profile.dns_names.push((*name).to_owned()),
        GeneralName::IPAddress(bytes) => {
            let version_4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
            profile.addresses.extend(version_4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from)));
        }
        _ => {}
    }
}
