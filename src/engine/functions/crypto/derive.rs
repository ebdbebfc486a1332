//! Implements `derivePassword` by the Master Password algorithm, which gives the same password for the same inputs.

use aws_lc_rs::hmac;

use crate::engine::functions::Result;
use crate::engine::value::Str;

const SCOPE: &[u8] = b"com.lyndir.masterpassword";

pub fn password(counter: u32, kind: Str, master_password: Str, user: Str, site: Str) -> Result<Vec<u8>> {
    let Some(patterns) = patterns(&kind) else { return Ok([b"cannot find password template ", &*kind].concat()) };
    let scoped = |name: &[u8]| [SCOPE, &(name.len() as u32).to_be_bytes(), name].concat();

    let mut master_key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(|error| error.to_string())?;
    scrypt::scrypt(&master_password, &scoped(&user), &cost, &mut master_key).map_err(|error| error.to_string())?;
    let message = [&scoped(&site)[..], &counter.to_be_bytes()].concat();
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &master_key), &message);

    let mut choices = seed.as_ref().iter().map(|&byte| usize::from(byte));
    let patterns: Vec<_> = patterns.split_whitespace().collect();
    let pattern = patterns[choices.next().unwrap_or_default() % patterns.len()];
    Ok(pattern.bytes().map(characters).zip(choices).map(|(class, choice)| class[choice % class.len()]).collect())
}

/// Returns the algorithm's patterns for a kind of password. Each letter names a class of [`characters`].
fn patterns(kind: &[u8]) -> Option<&'static str> {
    Some(match kind {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno
             CvccnoCvcvCvcv CvccCvcvnoCvcv CvccCvcvCvcvno
             CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno
             CvcvnoCvcvCvcc CvcvCvcvnoCvcc CvcvCvcvCvccno
             CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno
             CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno
             CvccnoCvcvCvcc CvccCvcvnoCvcc CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return None,
    })
}

fn characters(class: u8) -> &'static [u8] {
    match class {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'v' => b"aeiou",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}
