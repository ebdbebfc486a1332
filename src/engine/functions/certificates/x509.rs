//! Builds X.509 certificates with the same fields and extensions as Sprig's, in the same order.

use std::net::IpAddr;

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};
use yasna::Tag;
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_PRINTABLESTRING, TAG_UTCTIME, TAG_UTF8STRING};

use super::der::{bit_string, der, identifier, implicit, octet_string, sequence, tagged, to_pem};
use super::issued::IssuedCertificate;
use super::key::PrivateKey;
use crate::engine::functions::{Draw, Result, random};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const SUBJECT_KEY_ID: &[u64] = &[2, 5, 29, 14];
const KEY_USAGE: &[u64] = &[2, 5, 29, 15];
const ALTERNATIVE_NAMES: &[u64] = &[2, 5, 29, 17];
const BASIC_CONSTRAINTS: &[u64] = &[2, 5, 29, 19];
const AUTHORITY_KEY_ID: &[u64] = &[2, 5, 29, 35];
const EXTENDED_KEY_USAGE: &[u64] = &[2, 5, 29, 37];
const SERVER_AUTHENTICATION: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 1];
const CLIENT_AUTHENTICATION: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 3, 2];

/// A profile is the content of a certificate, except for its key, its issuer and its start time.
#[derive(Clone)]
pub struct Profile {
    pub common_name: String,
    pub addresses: Vec<IpAddr>,
    pub dns_names: Vec<String>,
    pub lifetime: SignedDuration,
    pub is_authority: bool,
}

pub struct Issuer {
    /// The issuer's name is encoded in DER.
    name: Vec<u8>,
    key_id: Option<Vec<u8>>,
    key: PrivateKey,
}

impl Issuer {
    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self> {
        let issued = IssuedCertificate::from_pem(certificate)?;
        let key = PrivateKey::from_pem(key)?;
        if !issued.is_for(&key)? {
            return Err("error creating certificate: the CA's key does not belong to the CA's certificate".into());
        }
        Ok(Self { name: issued.subject, key_id: issued.key_id, key })
    }
}

impl Profile {
    /// Issues a certificate for `key`, in PEM, valid from now on. Without an issuer it is self-signed.
    pub fn issue(&self, draw: &Draw, key: &PrivateKey, issuer: Option<&Issuer>) -> Result<String> {
        let subject = self.subject();
        let public_key = key.public_key()?;
        let (issuer_name, signer) = issuer.map_or((&subject, key), |issuer| (&issuer.name, &issuer.key));
        let issuer_key_id = issuer.filter(|issuer| issuer.name != subject).and_then(|issuer| issuer.key_id.as_deref());
        let algorithm = signer.signature_algorithm()?;
        let not_after = draw.now.checked_add(self.lifetime).map_err(|error| error.to_string())?;
        let serial_number: [u8; 16] = random::array(&mut draw.rng());
        let content = sequence(&[
            tagged(0, &der(|version| version.write_u8(2))),
            der(|integer| integer.write_bigint_bytes(&serial_number, true)),
            algorithm.clone(),
            issuer_name.clone(),
            sequence(&[draw.now, not_after].map(time)),
            subject.clone(),
            sequence(&[&public_key.algorithm, &bit_string(public_key.bits)]),
            tagged(3, &self.extensions(public_key.bits, issuer_key_id)),
        ]);
        let signature = bit_string(&signer.sign(draw, &content)?);
        Ok(to_pem("CERTIFICATE", &sequence(&[content, algorithm, signature])))
    }

    fn subject(&self) -> Vec<u8> {
        let is_printable = |byte: u8| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte);
        let tag = if self.common_name.bytes().all(is_printable) { TAG_PRINTABLESTRING } else { TAG_UTF8STRING };
        let attribute = sequence(&[identifier(COMMON_NAME), implicit(tag, self.common_name.as_bytes())]);
        let set = der(|writer| writer.write_set(|set| set.next().write_der(&attribute)));
        sequence((!self.common_name.is_empty()).then_some(set).as_slice())
    }

    fn extensions(&self, public_key: &[u8], issuer_key_id: Option<&[u8]>) -> Vec<u8> {
        // The bits allow digital signatures and key encipherment. A CA may also sign certificates.
        let (usages, bits) = if self.is_authority { (0b1010_0100, 6) } else { (0b1010_0000, 3) };
        let mut extensions = vec![
            critical(KEY_USAGE, &der(|writer| writer.write_bitvec_bytes(&[usages], bits))),
            optional(EXTENDED_KEY_USAGE, &sequence(&[SERVER_AUTHENTICATION, CLIENT_AUTHENTICATION].map(identifier))),
            critical(BASIC_CONSTRAINTS, &sequence(self.is_authority.then(truth).as_slice())),
        ];
        if self.is_authority {
            extensions.push(optional(SUBJECT_KEY_ID, &octet_string(&Sha256::digest(public_key)[..20])));
        }
        if let Some(id) = issuer_key_id {
            extensions.push(optional(AUTHORITY_KEY_ID, &sequence(&[implicit(Tag::context(0), id)])));
        }
        let names = self.alternative_names();
        if !names.is_empty() {
            let extension = if self.common_name.is_empty() { critical } else { optional };
            extensions.push(extension(ALTERNATIVE_NAMES, &sequence(&names)));
        }
        sequence(&extensions)
    }

    fn alternative_names(&self) -> Vec<Vec<u8>> {
        let names = self.dns_names.iter().map(|name| implicit(Tag::context(2), name.as_bytes()));
        let addresses = self.addresses.iter().map(|address| match address.to_canonical() {
            IpAddr::V4(address) => implicit(Tag::context(7), &address.octets()),
            IpAddr::V6(address) => implicit(Tag::context(7), &address.octets()),
        });
        names.chain(addresses).collect()
    }
}

fn critical(id: &[u64], value: &[u8]) -> Vec<u8> {
    sequence(&[identifier(id), truth(), octet_string(value)])
}

fn optional(id: &[u64], value: &[u8]) -> Vec<u8> {
    sequence(&[identifier(id), octet_string(value)])
}

fn truth() -> Vec<u8> {
    der(|writer| writer.write_bool(true))
}

/// Encodes a time for X.509, which writes the years from 1950 to 2049 with two digits.
fn time(moment: Timestamp) -> Vec<u8> {
    let text = moment.strftime("%Y%m%d%H%M%SZ").to_string();
    match text.get(2..) {
        Some(short) if ("1950".."2050").contains(&text.as_str()) => implicit(TAG_UTCTIME, short.as_bytes()),
        _ => implicit(TAG_GENERALIZEDTIME, text.as_bytes()),
    }
}
