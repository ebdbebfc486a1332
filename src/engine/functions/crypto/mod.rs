//! Implements Sprig's password hashes, derived passwords and AES.

mod derive;

use aws_lc_rs::cipher::{AES_256, DecryptingKey, DecryptionContext, EncryptionContext};
use aws_lc_rs::cipher::{PaddedBlockEncryptingKey, UnboundCipherKey};
use aws_lc_rs::error::Unspecified;
use data_encoding::BASE64;

use super::encoding::decode_base64;
use super::{Call, Function, GeneratedKind, Result, functions, random};
use crate::engine::value::Str;

const BCRYPT_COST: u32 = 10;
const BCRYPT_LOWEST_COST: u32 = 4;
const BCRYPT_MAX_BYTES: usize = 72;
const BLOCK: usize = 16;

pub static FUNCTIONS: &[Function] = functions! {
    "bcrypt" => bcrypt,
    "htpasswd" => htpasswd,
    "derivePassword" => derive::password,
    "encryptAES" => encrypt_aes,
    "decryptAES" => decrypt_aes,
};

/// As in Sprig, a password that is too long gives an error message in place of the hash.
fn bcrypt(call: &mut Call, password: Str) -> Result<String, bcrypt::BcryptError> {
    if password.len() > BCRYPT_MAX_BYTES {
        return Ok("failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes".to_owned());
    }
    let draw = call.draw();
    let cost = if draw.is_rehearsal { BCRYPT_LOWEST_COST } else { BCRYPT_COST };
    let make = || {
        let made =
            draw.record_or_replay(&password, || hash(&password, cost, random::array(&mut draw.rng())).map(Vec::from))?;
        Ok(String::from_utf8_lossy(&made).into_owned())
    };
    draw.derived(GeneratedKind::Hash, &[&password], |known| bcrypt::verify(&*password, known).unwrap_or(false), make)
}

fn hash(password: &[u8], cost: u32, salt: [u8; 16]) -> Result<String, bcrypt::BcryptError> {
    Ok(bcrypt::hash_with_salt(password, cost, salt)?.format_for_version(bcrypt::Version::TwoA))
}

fn htpasswd(call: &mut Call, user: Str, password: Str) -> Result<Vec<u8>, bcrypt::BcryptError> {
    if user.contains(&b':') {
        return Ok([b"invalid username: ", &*user].concat());
    }
    Ok([&*user, b":", bcrypt(call, password)?.as_bytes()].concat())
}

/// Encrypts with AES-256-CBC and PKCS #7 padding. The result is the base64 of a random IV and the ciphertext.
fn encrypt_aes(call: &mut Call, password: Str, text: Str) -> Result<String, Unspecified> {
    if text.is_empty() {
        return Ok(String::new());
    }
    let draw = call.draw();
    let holds_text = |known: &str| decrypt_aes(password.clone(), known.into()).is_ok_and(|plain| plain == *text);
    let make = || encrypt(&password, &text, random::array(&mut draw.rng()));
    draw.derived(GeneratedKind::Ciphertext, &[&password, &text], holds_text, make)
}

fn encrypt(password: &[u8], text: &[u8], iv: [u8; BLOCK]) -> Result<String, Unspecified> {
    let mut blocks = text.to_vec();
    let key = PaddedBlockEncryptingKey::cbc_pkcs7(aes_key(password)?)?;
    key.less_safe_encrypt(&mut blocks, EncryptionContext::Iv128(iv.into()))?;
    Ok(BASE64.encode(&[&iv[..], &blocks].concat()))
}

fn decrypt_aes(password: Str, text: Str) -> Result<Vec<u8>> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let sealed = decode_base64(&text).map_err(|offset| format!("illegal base64 data at input byte {offset}"))?;
    decrypt(&password, &sealed).ok_or_else(|| "the text does not come from encryptAES with this password".into())
}

/// Like Sprig, this takes the padding's length from the last byte, and does not check the other padding bytes.
fn decrypt(password: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
    let (iv, blocks) = sealed.split_first_chunk::<BLOCK>()?;
    let mut plain = blocks.to_vec();
    DecryptingKey::cbc(aes_key(password).ok()?).ok()?.decrypt(&mut plain, DecryptionContext::Iv128(iv.into())).ok()?;
    plain.truncate(plain.len().checked_sub(usize::from(*plain.last()?))?);
    Some(plain)
}

/// The password is the key, cut or padded with zeros to 32 bytes.
fn aes_key(password: &[u8]) -> Result<UnboundCipherKey, Unspecified> {
    let key: [u8; 32] = std::array::from_fn(|index| password.get(index).copied().unwrap_or(0));
    UnboundCipherKey::new(&AES_256, &key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_helms_salt_the_hash_is_helms() {
        let recorded = [
            ("pässword", "$2a$10$CXKBC/P5vGqlxagp5GgvyuPxTQKTmVAf8xndGC14YsXE4f/d/emKe"),
            (&"a".repeat(BCRYPT_MAX_BYTES), "$2a$10$Kg1OcXAksKuxtEZr03xIjOUj/m8fKIrzWd/iBb2NXBQr914OtiikS"),
        ];
        for (password, helms) in recorded {
            let salt = helms.parse::<bcrypt::HashParts>().unwrap().get_salt_raw();
            assert_eq!(hash(password.as_bytes(), BCRYPT_COST, salt).unwrap(), helms);
        }
    }
}
