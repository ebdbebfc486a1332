//! This module writes records and Leases to the API server.

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::json;

use super::{Refresher, has_status, in_time};
use crate::cluster::describe_error;
use crate::refresh::ledger::Event;
use crate::refresh::record::{Record, RecordKey};
use crate::refresh::store::{LEASE_SELECTOR, RenderObject, SANDBOX_ANNOTATION};
use crate::refresh::timing::LEASE_RENEWAL_INTERVAL;

/// The duration is only for people and tools. Replicas count renewals instead, which comes to the same time.
const LEASE_SECONDS: u32 = 20;

impl Refresher {
    pub(super) async fn save(self, key: RecordKey, record: Record, version: Option<u64>, urgent: bool) {
        let _turn = if urgent { None } else { self.0.writes.acquire().await.ok() };
        let api = self.api::<RenderObject>();
        let object = RenderObject::new(&key, record, version);
        let written = match version {
            Some(_) => in_time(api.replace(&key.name, &PostParams::default(), &object)).await,
            None => in_time(api.create(&PostParams::default(), &object)).await,
        };
        // To a create, "not found" means that the CRD is missing.
        let conflicts: &[u16] = if version.is_some() { &[404, 409] } else { &[409] };
        self.report(key, written.map(Some), conflicts).await;
    }

    pub(super) async fn delete(self, key: RecordKey, version: u64) {
        let _turn = self.0.writes.acquire().await;
        let preconditions = Preconditions { resource_version: Some(version.to_string()), uid: None };
        let parameters = DeleteParams::default().preconditions(preconditions);
        let deleted = in_time(self.api::<RenderObject>().delete(&key.name, &parameters)).await;
        self.report(key, deleted.map(|_| None), &[404, 409]).await;
    }

    /// Tells the ledger what is stored after a write, even if another replica's write has won.
    async fn report(&self, key: RecordKey, written: kube::Result<Option<RenderObject>>, conflicts: &[u16]) {
        let api = self.api::<RenderObject>();
        let present = match written {
            Err(error) if has_status(&error, conflicts) => in_time(api.get_opt(&key.name)).await,
            written => written,
        };
        self.send(match present.map(|object| object.map(RenderObject::into_stored)) {
            Ok(Some(Some((_, stored)))) => Event::Written(key, Some(Box::new(stored))),
            Ok(None) => Event::Written(key, None),
            // An object that cannot be read occupies the record's name, so it is deleted.
            Ok(Some(None)) => match in_time(api.delete(&key.name, &DeleteParams::default())).await {
                Ok(_) => Event::Written(key, None),
                Err(_) => Event::WriteFailed(key),
            },
            Err(error) => {
                let error = describe_error(&error);
                tracing::warn!(render = key.name, error, "cannot write a Render object: is manifests/base applied?");
                Event::WriteFailed(key)
            }
        });
    }

    /// Renews this replica's Lease until it leaves, and then deletes it.
    pub(super) async fn keep_lease(self) {
        let mut is_leaving = self.0.is_leaving.subscribe();
        let name = &self.0.options.settings.replica;
        let (label, value) = LEASE_SELECTOR.split_once('=').unwrap_or_default();
        let api = self.api::<Lease>();
        let parameters = PatchParams::apply("argocd-templating").force();
        let mut last_version = 0;
        let mut has_failed = false;
        while !*is_leaving.borrow() {
            let now = format!("{:.6}", jiff::Timestamp::now());
            let mut lease = json!({
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": name, "labels": {label: value}},
                "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now},
            });
            if let Some(parts) = self.0.options.sources.sandbox_parts() {
                lease["metadata"]["annotations"] = json!({SANDBOX_ANNOTATION: parts.join(",")});
            }
            let renewed = in_time(api.patch_metadata(name, &parameters, &Patch::Apply(lease))).await;
            if let Some(version) = renewed.as_ref().ok().and_then(version_of)
                && version < std::mem::replace(&mut last_version, version)
            {
                self.start_over();
            }
            if let Err(error) = &renewed
                && !has_failed
            {
                tracing::warn!(
                    error = describe_error(error),
                    "cannot renew this replica's Lease, and will keep trying"
                );
            }
            has_failed = renewed.is_err();
            let _ = tokio::time::timeout(LEASE_RENEWAL_INTERVAL, is_leaving.changed()).await;
        }
        self.delete_lease(name).await;
    }

    /// A write's version is lower than an earlier one's only after etcd has been restored. A watch that goes on from a
    /// version in the future stays silent, so everything is listed again.
    fn start_over(&self) {
        tracing::warn!("resource versions have gone back, as after a restore of etcd, so everything is listed again");
        self.send(Event::StoreRestored);
        self.0.restores.send_replace(());
        self.0.options.cluster.restart_watches();
    }

    pub(super) async fn delete_lease(&self, replica: &str) {
        match in_time(self.api::<Lease>().delete(replica, &DeleteParams::default())).await {
            Ok(_) => tracing::info!(replica, "a replica has gone, and its records are free to adopt"),
            Err(error) if has_status(&error, &[404]) => {}
            Err(error) => tracing::warn!(replica, error = describe_error(&error), "cannot delete a Lease"),
        }
    }
}

fn version_of(object: &impl ResourceExt) -> Option<u64> {
    object.resource_version()?.parse().ok()
}
