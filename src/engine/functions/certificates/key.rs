//! Generates private keys, reads and writes them as Go does, and signs with them.

use aws_lc_rs::encoding::{AsBigEndian, AsDer};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeySize};
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair};

use super::der::{bit_string, der, elements, from_pem, identifier, null, octet_string, sequence, tagged, to_pem};
use super::dsa;
use crate::engine::functions::{Draw, FunctionError, Result, random};

const RSA: &[u64] = &[1, 2, 840, 113549, 1, 1, 1];
const RSA_WITH_SHA256: &[u64] = &[1, 2, 840, 113549, 1, 1, 11];
const ELLIPTIC: &[u64] = &[1, 2, 840, 10045, 2, 1];
const ED25519: &[u64] = &[1, 3, 101, 112];

pub struct Curve {
    id: &'static [u64],
    signing: &'static EcdsaSigningAlgorithm,
    signature_id: &'static [u64],
}

static CURVES: [Curve; 3] = [
    Curve {
        id: &[1, 2, 840, 10045, 3, 1, 7],
        signing: &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
        signature_id: &[1, 2, 840, 10045, 4, 3, 2],
    },
    Curve {
        id: &[1, 3, 132, 0, 34],
        signing: &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
        signature_id: &[1, 2, 840, 10045, 4, 3, 3],
    },
    Curve {
        id: &[1, 3, 132, 0, 35],
        signing: &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
        signature_id: &[1, 2, 840, 10045, 4, 3, 4],
    },
];

pub enum PrivateKey {
    /// Both keys stay in PKCS #1 DER, since a key that is too short to sign with may still be passed on.
    Rsa {
        private: Vec<u8>,
        public: Vec<u8>,
    },
    Ecdsa(&'static Curve, EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Dsa(Vec<u8>),
}

impl PrivateKey {
    pub fn generate_rsa(draw: &Draw, size: KeySize) -> Result<Self> {
        if draw.is_rehearsal {
            return Self::generate_ecdsa(draw);
        }
        let pkcs8 = draw.record_or_replay(format!("{size:?}").as_bytes(), || {
            Ok::<_, Unspecified>(rsa::KeyPair::generate(size)?.as_der()?.as_ref().to_vec())
        })?;
        Self::from_pkcs8(&pkcs8).ok_or_else(|| Unspecified.into())
    }

    pub fn generate_ecdsa(draw: &Draw) -> Result<Self> {
        let pkcs8 = draw.record_or_replay(b"P-256", || {
            Ok::<_, Unspecified>(EcdsaKeyPair::generate(CURVES[0].signing)?.to_pkcs8v1()?.as_ref().to_vec())
        })?;
        Self::from_pkcs8(&pkcs8).ok_or_else(|| Unspecified.into())
    }

    pub fn generate_ed25519(draw: &Draw) -> Result<Self> {
        let seed: [u8; 32] = random::array(&mut draw.rng());
        Ok(Self::Ed25519(Ed25519KeyPair::from_seed_unchecked(&seed).map_err(Unspecified::from)?))
    }

    /// The seed would give the same key again, but only after seconds of work, so the key is recorded.
    pub fn generate_dsa(draw: &Draw) -> Result<Self> {
        if draw.is_rehearsal {
            return Self::generate_ecdsa(draw);
        }
        draw.record_or_replay(b"DSA", || Ok(dsa::generate(&mut draw.rng()))).map(Self::Dsa)
    }

    pub fn from_pem(text: &[u8]) -> Result<Self> {
        let block = from_pem(text).ok_or("parsing private key: no PEM data in input")?;
        let label = block.tag();
        let der = block.contents();
        let key = match label {
            "PRIVATE KEY" => Self::from_pkcs8(der),
            "RSA PRIVATE KEY" => Self::from_pkcs1(der),
            "EC PRIVATE KEY" => Self::from_elliptic(der),
            "DSA PRIVATE KEY" => match elements(der) {
                Some(numbers) if numbers.len() >= 6 => Some(Self::Dsa(der.to_vec())),
                _ => None,
            },
            _ => return Err(format!("parsing private key: no private key data in PEM block of type {label}").into()),
        };
        key.ok_or_else(|| "parsing private key: it is damaged, or not RSA, Ed25519, P-256, P-384 or P-521".into())
    }

    fn from_pkcs8(der: &[u8]) -> Option<Self> {
        let [_version, algorithm, wrapped, ..] = &elements(der)?[..] else { return None };
        let algorithm = yasna::parse_der(elements(algorithm)?.first()?, |id| id.read_oid()).ok()?;
        match &algorithm.components()[..] {
            RSA => Self::from_pkcs1(&yasna::parse_der(wrapped, |octets| octets.read_bytes()).ok()?),
            ELLIPTIC => Self::from_elliptic(der),
            ED25519 => Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).ok().map(Self::Ed25519),
            _ => None,
        }
    }

    fn from_pkcs1(der: &[u8]) -> Option<Self> {
        let [_version, modulus, exponent, _private_exponent, _p, _q, ..] = &elements(der)?[..] else { return None };
        let public = sequence(&[modulus, exponent]);
        Some(Self::Rsa { private: der.to_vec(), public })
    }

    fn from_elliptic(der: &[u8]) -> Option<Self> {
        let on = |curve: &'static Curve| {
            Some(Self::Ecdsa(curve, EcdsaKeyPair::from_private_key_der(curve.signing, der).ok()?))
        };
        CURVES.iter().find_map(on)
    }

    /// Names the key's algorithm as `genPrivateKey` does.
    pub fn algorithm(&self) -> &'static str {
        match self {
            Self::Rsa { .. } => "rsa",
            Self::Ecdsa(..) => "ecdsa",
            Self::Ed25519(_) => "ed25519",
            Self::Dsa(_) => "dsa",
        }
    }

    /// Writes the key in its algorithm's own format. Only Ed25519, which has none, is written in PKCS #8.
    pub fn to_pem(&self) -> Result<String> {
        Ok(match self {
            Self::Rsa { private, .. } => to_pem("RSA PRIVATE KEY", private),
            Self::Dsa(der) => to_pem("DSA PRIVATE KEY", der),
            Self::Ed25519(pair) => to_pem("PRIVATE KEY", pair.to_pkcs8v1()?.as_ref()),
            Self::Ecdsa(curve, pair) => {
                let scalar = pair.private_key().as_be_bytes()?;
                let sec1 = sequence(&[
                    der(|version| version.write_u8(1)),
                    octet_string(scalar.as_ref()),
                    tagged(0, &identifier(curve.id)),
                    tagged(1, &bit_string(pair.public_key().as_ref())),
                ]);
                to_pem("EC PRIVATE KEY", &sec1)
            }
        })
    }

    pub fn public_key(&self) -> Result<PublicKey<'_>> {
        let (algorithm, bits) = match self {
            Self::Rsa { public, .. } => (sequence(&[identifier(RSA), null()]), &public[..]),
            Self::Ecdsa(curve, pair) => (sequence(&[ELLIPTIC, curve.id].map(identifier)), pair.public_key().as_ref()),
            Self::Ed25519(pair) => (sequence(&[identifier(ED25519)]), pair.public_key().as_ref()),
            Self::Dsa(_) => return Err(NO_DSA.into()),
        };
        Ok(PublicKey { algorithm, bits })
    }

    /// Returns the DER identifier of the algorithm that [`Self::sign`] uses.
    pub fn signature_algorithm(&self) -> Result<Vec<u8>> {
        match self {
            Self::Rsa { .. } => Ok(sequence(&[identifier(RSA_WITH_SHA256), null()])),
            Self::Ecdsa(curve, _) => Ok(sequence(&[identifier(curve.signature_id)])),
            Self::Ed25519(_) => Ok(sequence(&[identifier(ED25519)])),
            Self::Dsa(_) => Err(NO_DSA.into()),
        }
    }

    pub fn sign(&self, draw: &Draw, message: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Rsa { private, .. } => {
                let refused =
                    |why| format!("cannot sign with this RSA key ({why}): it needs two primes and 2048 to 8192 bits");
                let pair = rsa::KeyPair::from_der(private).map_err(refused)?;
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature)?;
                Ok(signature)
            }
            // Only an ECDSA signature differs each time, so only that one is recorded.
            Self::Ecdsa(_, pair) => draw.record_or_replay(&[pair.public_key().as_ref(), message].concat(), || {
                Ok(pair.sign(&SystemRandom::new(), message)?.as_ref().to_vec())
            }),
            Self::Ed25519(pair) => Ok(pair.try_sign(message)?.as_ref().to_vec()),
            Self::Dsa(_) => Err(NO_DSA.into()),
        }
    }
}

const NO_DSA: &str = "error creating certificate: a DSA key cannot be used: take an RSA, ECDSA or Ed25519 key";

pub struct PublicKey<'a> {
    /// The algorithm's identifier is encoded in DER.
    pub algorithm: Vec<u8>,
    pub bits: &'a [u8],
}

impl From<Unspecified> for FunctionError {
    fn from(_: Unspecified) -> Self {
        "the cryptography library failed".into()
    }
}
