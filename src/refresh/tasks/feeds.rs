//! This module follows Argo CD's objects and ours in the local cluster, and feeds the view and the ledger.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::runtime::watcher::Config;
use kube::{Api, ResourceExt};

use super::mirror::MirrorChange;
use super::{ArgoView, Refresher};
use crate::argocd::{
    AppProject, Application, ApplicationName, ArgoSettings, ArgoState, ClusterSecret, RepositorySecrets,
};
use crate::refresh::ledger::Event;
use crate::refresh::record::RecordKey;
use crate::refresh::snapshot::ApplicationSnapshot;
use crate::refresh::store::{LEASE_SELECTOR, PAUSE_CONFIG_MAP, RenderObject, is_paused};
use crate::refresh::timing::FLEET_INTERVAL;

/// These constants name what admission must know, in the words that errors use.
pub const PROJECTS: &str = "the AppProjects";
pub const SETTINGS: &str = "the ConfigMap argocd-cm";
pub const CLUSTER_SECRETS: &str = "Argo CD's cluster Secrets";
pub const REPOSITORY_SECRETS: &str = "Argo CD's repository Secrets";

impl Refresher {
    pub(super) fn start_feeds(&self) {
        let options = &self.0.options;
        let client = options.cluster.client();
        let mut namespaces = options.application_namespaces.clone();
        namespaces.push(options.namespace.clone());
        namespaces.sort();
        namespaces.dedup();
        let apis: Vec<_> = match options.application_namespaces[..] {
            [] => vec![Api::all(client)],
            _ => namespaces.iter().map(|namespace| Api::namespaced(client.clone(), namespace)).collect(),
        };
        let unlisted = Arc::new(AtomicUsize::new(apis.len()));
        for api in apis {
            tokio::spawn(self.clone().applications(api, Arc::clone(&unlisted)));
        }
        tokio::spawn(self.clone().projects());
        tokio::spawn(self.clone().settings());
        if options.uses_cluster_secrets {
            tokio::spawn(self.clone().cluster_secrets());
        }
        if options.uses_repository_secrets {
            tokio::spawn(self.clone().repository_secrets());
        }
        tokio::spawn(self.clone().fleet());
        tokio::spawn(self.clone().records());
        tokio::spawn(self.clone().leases());
        tokio::spawn(self.clone().pause());
    }

    async fn applications(self, api: Api<Application>, unlisted: Arc<AtomicUsize>) {
        let own_namespace = &self.0.options.namespace;
        let mut is_listed = false;
        self.follow(api, Config::default(), |change| {
            let (name, application) = match change {
                MirrorChange::Put(application) => {
                    let name = ApplicationName::new(application.namespace(), application.name(), own_namespace);
                    // Another Argo CD may look after Applications in other namespaces.
                    let controller = application.status.controller_namespace.as_str();
                    let is_ours = ["", own_namespace].contains(&controller);
                    (name, is_ours.then_some(application))
                }
                MirrorChange::Gone { namespace, name } => {
                    (ApplicationName::new(&namespace, &name, own_namespace), None)
                }
                MirrorChange::Listed if !std::mem::replace(&mut is_listed, true) => {
                    if unlisted.fetch_sub(1, Ordering::Relaxed) == 1 {
                        self.send(Event::ApplicationsListed);
                    }
                    return;
                }
                MirrorChange::Listed | MirrorChange::Forbidden => return,
            };
            let snapshot = application.as_ref().map(ApplicationSnapshot::of);
            self.0.view.send_if_modified(|ArgoView { argo, .. }| {
                match application {
                    Some(application) => argo.applications.insert(name.clone(), application),
                    None => argo.applications.remove(&name),
                };
                // Nobody is woken, because receivers wait only for changes of the policy.
                false
            });
            self.send(Event::Application(name, snapshot));
        })
        .await;
    }

    async fn projects(self) {
        self.follow(self.api::<AppProject>(), Config::default(), |change| {
            self.change_policy(PROJECTS, change, |argo, name, project| match project {
                Some(project) => drop(argo.projects.insert(name, project)),
                None => drop(argo.projects.remove(&name)),
            });
        })
        .await;
    }

    async fn settings(self) {
        self.follow(self.api::<ConfigMap>(), named(ArgoSettings::CONFIG_MAP), |change| {
            self.change_policy(SETTINGS, change, |argo, _, config_map| {
                argo.settings = ArgoSettings::from_data(&config_map.and_then(|it| it.data).unwrap_or_default());
            });
        })
        .await;
    }

    async fn cluster_secrets(self) {
        self.follow(self.api::<Secret>(), Config::default().labels(ClusterSecret::SELECTOR), |change| {
            self.change_policy(CLUSTER_SECRETS, change, |argo, name, secret| {
                argo.put_cluster_secret(name, secret.as_ref().map(ClusterSecret::new));
            });
        })
        .await;
    }

    async fn repository_secrets(self) {
        self.follow(self.api::<Secret>(), Config::default().labels(RepositorySecrets::SELECTOR), |change| {
            self.change_policy(REPOSITORY_SECRETS, change, |argo, name, secret| {
                argo.repository_secrets.put(name, secret.as_ref());
            });
        })
        .await;
    }

    /// Applies a change to the view. `put` gets an object's name, and the object unless it is gone.
    fn change_policy<K: ResourceExt>(
        &self,
        feed: &'static str,
        change: MirrorChange<K>,
        put: impl FnOnce(&mut ArgoState, String, Option<K>),
    ) {
        self.0.view.send_modify(|view| match change {
            MirrorChange::Put(object) => put(&mut view.argo, object.name_any(), Some(object)),
            MirrorChange::Gone { name, .. } => put(&mut view.argo, name, None),
            MirrorChange::Listed => drop(view.unknown.remove(feed)),
            MirrorChange::Forbidden => drop(view.unknown.insert(feed)),
        });
        self.send(Event::PolicyChanged);
    }

    async fn fleet(self) {
        loop {
            tokio::time::sleep(FLEET_INTERVAL).await;
            self.reload_fleet().await;
        }
    }

    /// Reads the kubeconfigs of other clusters again.
    pub async fn reload_fleet(&self) {
        let fleet = self.0.view.borrow().argo.fleet.clone();
        if fleet.reload().await {
            self.send(Event::PolicyChanged);
        }
    }

    async fn records(self) {
        let mut applications = HashMap::new();
        self.follow(self.api::<RenderObject>(), Config::default(), |change| match change {
            MirrorChange::Put(object) => {
                let name = object.name_any();
                let Some((key, stored)) = object.into_stored() else {
                    return tracing::warn!(name, "a Render object cannot be read, and is ignored");
                };
                applications.insert(name, key.application.clone());
                self.send(Event::Stored(key, Some(Box::new(stored))));
            }
            MirrorChange::Gone { name, .. } => {
                if let Some(application) = applications.remove(&name) {
                    self.send(Event::Stored(RecordKey { application, name }, None));
                }
            }
            MirrorChange::Listed => self.send(Event::RecordsListed),
            MirrorChange::Forbidden => {}
        })
        .await;
    }

    async fn leases(self) {
        // A replica judges the others once it sees its own Lease, so its own must be reported after theirs.
        let me = &self.0.options.settings.replica;
        let mut is_listed = false;
        let mut has_own = false;
        self.follow(self.api::<Lease>(), Config::default().labels(LEASE_SELECTOR), |change| match change {
            MirrorChange::Put(lease) if !is_listed && lease.name_any() == *me => has_own = true,
            MirrorChange::Put(lease) => self.send(Event::LeaseRenewed(lease.name_any())),
            MirrorChange::Gone { name, .. } => self.send(Event::LeaseGone(name)),
            MirrorChange::Listed => {
                is_listed = true;
                if std::mem::take(&mut has_own) {
                    self.send(Event::LeaseRenewed(me.clone()));
                }
            }
            MirrorChange::Forbidden => {}
        })
        .await;
    }

    async fn pause(self) {
        let mut paused = false;
        self.follow(self.api::<ConfigMap>(), named(PAUSE_CONFIG_MAP), |change| {
            match change {
                MirrorChange::Put(config_map) => paused = is_paused(&config_map),
                MirrorChange::Gone { .. } => paused = false,
                MirrorChange::Listed | MirrorChange::Forbidden => {}
            }
            self.send(Event::Paused(paused));
        })
        .await;
    }
}

fn named(name: &str) -> Config {
    Config::default().fields(&format!("metadata.name={name}"))
}
