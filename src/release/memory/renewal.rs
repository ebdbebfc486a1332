//! Renewing remembered certificates. It works on the memory alone, because a chart that keeps a certificate by lookup
//! may never call for it again.

use jiff::Timestamp;

use super::format::{Memory, Remembered, Standing};
use crate::engine::functions::certificates::Issued;
use crate::engine::functions::{Entropy, Kind};
use crate::release::Notice;
use crate::source::{Error, Result};

/// A remembered certificate, by its index among the values.
struct Link {
    index: usize,
    issued: Issued,
    signer: Signer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Signer {
    Itself,
    /// By its index among the values.
    Remembered(usize),
    /// Only the template has this authority, so only its call can renew the certificate.
    Other,
}

/// Renews each key pair that is due and all that it has signed, also in the pinned objects. Says whether any was due.
pub fn renew(memory: &mut Memory, entropy: &Entropy) -> Result<bool> {
    if !in_use(&memory.values).any(|issued| issued.is_due(entropy.time())) {
        return Ok(false);
    }
    let links = links(&memory.values);
    let mut due = vec![false; memory.values.len()];
    for link in links.iter().rev() {
        due[link.index] |= link.issued.is_due(entropy.time()) && memory.values[link.index].standing.is_in_use();
        // An authority that was taken over without its key can sign only as a new one.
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
        if !due[link.index] || old.kind != Kind::KeyPair || authority.is_some_and(|it| it.key.is_none()) {
            continue;
        }
        let renewed = link.issued.renew(&entropy.draw_for(old.value.as_bytes()), old, authority);
        let renewed = renewed.map_err(|error| Error::at("cannot renew a remembered certificate", error))?;
        memory.pins.replace(&old.value, &renewed.value);
        memory.values[link.index].generated = renewed;
    }
    Ok(true)
}

/// When the next certificate is due, and when the first expires.
pub fn deadlines(values: &[Remembered], now: Timestamp) -> (Option<Timestamp>, Option<Timestamp>) {
    let certificates: Vec<Issued> = in_use(values).collect();
    let renew_at = certificates.iter().filter_map(Issued::renew_at).filter(|time| *time > now).min();
    (renew_at, certificates.iter().map(|issued| issued.not_after).min())
}

/// A notice for each certificate that is due, though this render has renewed all that it can.
pub fn overdue(values: &[Remembered], now: Timestamp) -> impl Iterator<Item = Notice> {
    values.iter().filter(|value| value.standing.is_in_use()).filter_map(move |value| {
        let issued = parse(value)?;
        let place = value.places.first()?;
        let message = format!(
            "the certificate in {place} expires at {}, and cannot be renewed: the templates keep it by lookup, and the \
             memory lacks its key or its authority. Make it anew with `argocd-templating rotate`.",
            issued.not_after
        );
        issued.is_due(now).then(|| Notice::new("NotRenewed", message))
    })
}

/// An authority is in use for as long as a certificate that it has signed is, whether or not the output holds it.
pub fn keep_authorities(values: &mut [Remembered]) {
    if !values.iter().any(|value| value.generated.kind.is_certificate() && !value.standing.is_in_use()) {
        return;
    }
    for link in links(values).iter().rev() {
        if let Signer::Remembered(signer) = link.signer
            && values[link.index].standing.is_in_use()
            && !values[signer].standing.is_in_use()
        {
            values[signer].standing = Standing::LookedUp;
        }
    }
}

fn parse(value: &Remembered) -> Option<Issued> {
    if !value.generated.kind.is_certificate() {
        return None;
    }
    Issued::from_pem(value.generated.value.as_bytes()).ok()
}

fn in_use(values: &[Remembered]) -> impl Iterator<Item = Issued> {
    values.iter().filter(|value| value.standing.is_in_use()).filter_map(parse)
}

/// The certificates, each after the one that has signed it.
fn links(values: &[Remembered]) -> Vec<Link> {
    let mut pending: Vec<_> =
        values.iter().enumerate().filter_map(|(index, value)| Some((index, parse(value)?))).collect();
    let signer_of = |issued: &Issued| match pending.iter().find(|(_, authority)| issued.is_signed_by(authority)) {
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
    pending
        .sort_by_cached_key(|(index, _)| std::iter::successors(Some(*index), signer_index).take(values.len()).count());
    pending.into_iter().map(|(index, issued)| Link { index, issued, signer: signers[index] }).collect()
}
