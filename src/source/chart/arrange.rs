//! This module puts a chart's output in Helm's order: CRDs, objects by kind, then hooks by kind.

use bstr::ByteSlice;

use super::Options;
use super::execute::ChartOutput;
use crate::engine::value::Str;
use crate::source::error::Result;
use crate::source::manifests::{Manifest, Manifests};
use crate::source::text;

/// Helm installs kinds in this order. Kinds that are not listed come last, by name.
const KINDS: &str = "
    PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy PodDisruptionBudget ServiceAccount
    Secret SecretList ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition
    ClusterRole ClusterRoleList ClusterRoleBinding ClusterRoleBindingList Role RoleList RoleBinding RoleBindingList
    Service DaemonSet Pod ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob
    IngressClass Ingress APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration";

pub fn arrange(output: ChartOutput, options: &Options, warn: &mut dyn FnMut(String)) -> Result<Manifests> {
    let mut manifests = Manifests::default();
    if options.include_crds {
        for (name, content) in output.crds {
            if text::is_utf16(&content) {
                return Err(text::utf16_error(name));
            }
            manifests.push(Manifest::unread(&name, content));
        }
    }

    let mut objects = Vec::new();
    let mut hooks = Vec::new();
    for (name, rendered) in &output.rendered {
        for piece in split(rendered) {
            let document = Manifest::read(name, rendered, piece)?;
            match document.head().and_then(|head| head.annotation("helm.sh/hook")) {
                None => objects.push(document),
                Some(events) if options.include_hooks && events.split(',').all(|event| wants(options, event)) => {
                    hooks.push(document);
                }
                Some(_)
                    if options.include_hooks && !options.include_tests && is_more_than_a_test(&document, options) =>
                {
                    warn(format!(
                        "{name} has a hook that is left out, as all test hooks are: remove test from its events"
                    ));
                }
                Some(_) => {}
            }
        }
    }

    manifests.extend(by_kind(objects));
    manifests.trim_end();
    manifests.extend(by_kind(hooks));
    Ok(manifests)
}

/// Returns whether hooks for this event are kept. Helm drops a hook for an event that it does not know.
fn wants(options: &Options, event: &str) -> bool {
    let event = event.trim().to_lowercase();
    match event.strip_prefix("pre-").or_else(|| event.strip_prefix("post-")) {
        Some(step) => matches!(step, "install" | "upgrade" | "rollback" | "delete"),
        None => options.include_tests && matches!(event.as_str(), "test" | "test-success"),
    }
}

/// Returns whether a hook is a test that Argo CD would also run during a sync.
fn is_more_than_a_test(hook: &Manifest, options: &Options) -> bool {
    let annotation = |name| hook.head().and_then(|head| head.annotation(name));
    let events = || annotation("helm.sh/hook").unwrap_or_default().split(',');
    let runs_in_sync = events().any(|event| wants(options, event))
        || annotation("argocd.argoproj.io/hook").is_some_and(|phase| phase != "Skip");
    runs_in_sync && events().any(|event| event.trim().starts_with("test"))
}

fn by_kind(mut documents: Vec<Manifest>) -> Vec<Manifest> {
    let kinds: Vec<&str> = KINDS.split_ascii_whitespace().collect();
    documents.sort_by_cached_key(|document| {
        let kind = document.head().map_or("", |head| &head.kind);
        kinds.iter().position(|known| *known == kind).ok_or_else(|| kind.to_owned())
    });
    documents
}

/// Splits at each `---` that starts a line, whatever follows it, and drops the white space around that separator.
fn split(rendered: &Str) -> impl Iterator<Item = &[u8]> {
    let is_space = |character: char| matches!(character, ' ' | '\t' | '\n' | '\r' | '\x0C');
    let text = rendered.trim_start_with(char::is_whitespace);
    let mut rest = Some(text.strip_prefix(b"---").map_or(text, |after| after.trim_start_with(is_space)));
    let pieces = std::iter::from_fn(move || {
        let text = rest.take()?;
        let Some((before, after)) = text.split_once_str("\n---") else { return Some(text) };
        rest = Some(after.trim_start_with(is_space));
        Some(before.trim_end_with(is_space))
    });
    pieces.map(|piece| piece.trim_start_with(char::is_whitespace)).filter(|piece| !piece.is_empty())
}
