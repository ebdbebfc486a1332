//! This module renews remembered certificates. It works on the memory alone, because a chart that keeps a certificate
//! by lookup may never call the generating function again.

use jiff::Timestamp;

use super::format::{Memory, Remembered, ValueState};
use crate::engine::functions::certificates::IssuedCertificate;
use crate::engine::functions::{Entropy, GeneratedKind};
use crate::release::Notice;
use crate::source::{Error, Result};

/// Describes a remembered certificate and its signer. `index` is its position among the memory's values.
struct ChainLink {
    index: usize,
    issued: IssuedCertificate,
    signer: Signer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Signer {
    Itself,
    /// The signer is the remembered value at this index.
    Remembered(usize),
    /// Only the template has this authority, so only its call can renew the certificate.
    Other,
}

/// Renews each key pair that is due and all that it has signed, in the pinned objects too. Returns whether any was due.
pub fn renew(memory: &mut Memory, entropy: &Entropy) -> Result<bool> {
    if !in_use(&memory.values).any(|issued| issued.is_due(entropy.time())) {
        return Ok(false);
    }
    let links = links(&memory.values);
    let mut due = vec![false; memory.values.len()];
    for link in links.iter().rev() {
        due[link.index] |= link.issued.is_due(entropy.time()) && memory.values[link.index].standing.is_in_use();
        // An authority that was taken over without its key cannot sign, so it must be renewed too.
        if let Signer::Remembered(signer) = link.signer {
            due[signer] |= due[link.index] && memory.values[signer].generated.key.is_none();
        }
    }
    for link in &links {
        let authority = match link.signer {
            Signer::Itself => None,
            Signer::Remembered(signer) => {
                due[link.index] |= due[signer];
                Some(&memory.values[signer].generated)
            }
            Signer::Other => continue,
        };
        let old = &memory.values[link.index].generated;
        if !due[link.index] || old.kind != GeneratedKind::KeyPair || authority.is_some_and(|it| it.key.is_none()) {
            continue;
        }
        let renewed = link.issued.renew(&entropy.draw_for(old.value.as_bytes()), old, authority);
        let renewed = renewed.map_err(|error| Error::at("cannot renew a remembered certificate", error))?;
        memory.pins.replace(&old.value, &renewed.value);
        memory.values[link.index].generated = renewed;
    }
    Ok(true)
}

/// Returns when the next certificate is due for renewal, and when the first one expires.
pub fn deadlines(values: &[Remembered], now: Timestamp) -> (Option<Timestamp>, Option<Timestamp>) {
    let certificates: Vec<IssuedCertificate> = in_use(values).collect();
    let renew_at = certificates.iter().filter_map(IssuedCertificate::renew_at).filter(|time| *time > now).min();
    (renew_at, certificates.iter().map(|issued| issued.not_after).min())
}

/// Returns a notice for each certificate that is still due after this render has renewed all that it can.
pub fn overdue(values: &[Remembered], now: Timestamp) -> impl Iterator<Item = Notice> {
    values.iter().filter(|value| value.standing.is_in_use()).filter_map(move |value| {
        let issued = parse(value)?;
        let place = value.places.first()?;
        if !issued.is_due(now) {
            return None;
        }
        let message = format!(
            "the certificate in {place} expires at {}, and cannot be renewed: the templates keep it by lookup, and the \
             memory lacks its key or its authority. Make it anew with `argocd-templating rotate`.",
            issued.not_after
        );
        Some(Notice::new("NotRenewed", message))
    })
}

/// Marks an authority as in use while a certificate that it has signed is, even if the output lacks the authority.
pub fn keep_authorities(values: &mut [Remembered]) {
    if !values.iter().any(|value| value.generated.kind.is_certificate() && !value.standing.is_in_use()) {
        return;
    }
    for link in links(values).iter().rev() {
        if let Signer::Remembered(signer) = link.signer
            && values[link.index].standing.is_in_use()
            && !values[signer].standing.is_in_use()
        {
            values[signer].standing = ValueState::LookedUp;
        }
    }
}

fn parse(value: &Remembered) -> Option<IssuedCertificate> {
    if !value.generated.kind.is_certificate() {
        return None;
    }
    IssuedCertificate::from_pem(value.generated.value.as_bytes()).ok()
}

fn in_use(values: &[Remembered]) -> impl Iterator<Item = IssuedCertificate> {
    values.iter().filter(|value| value.standing.is_in_use()).filter_map(parse)
}

/// Returns the certificates, ordered so that each comes after its signer.
fn links(values: &[Remembered]) -> Vec<ChainLink> {
    let mut pending: Vec<_> =
        values.iter().enumerate().filter_map(|(index, value)| Some((index, parse(value)?))).collect();
    let signer_of =
        |issued: &IssuedCertificate| match pending.iter().find(|(_, authority)| issued.is_signed_by(authority)) {
            _ if issued.is_signed_by(issued) => Signer::Itself,
            Some((index, _)) => Signer::Remembered(*index),
            None => Signer::Other,
        };
    let mut signers = vec![Signer::Other; values.len()];
    for (index, issued) in &pending {
        signers[*index] = signer_of(issued);
    }
    let signer_index =
        |index: &usize| if let Signer::Remembered(signer) = signers[*index] { Some(signer) } else { None };
    let chain_length = |index: usize| std::iter::successors(Some(index), signer_index).take(values.len()).count();
    pending.sort_by_cached_key(|(index, _)| chain_length(*index));
    pending.into_iter().map(|(index, issued)| ChainLink { index, issued, signer: signers[index] }).collect()
}
