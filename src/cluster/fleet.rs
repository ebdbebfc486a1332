//! The fleet is the set of other clusters that we hold credentials for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use super::handle::Cluster;
use super::mutex::lock;
use super::server::{Options, Server};
use super::{Cause, ReadError, kubeconfig};

/// Finds clusters by Argo CD's name for them or by their server's URL.
///
/// Credentials that change or go are swapped inside the same [`Cluster`], so its accounts and watches follow.
#[derive(Clone)]
pub struct Fleet(Arc<FleetState>);

struct FleetState {
    folder: Option<PathBuf>,
    options: Options,
    entries: Mutex<BTreeMap<(CredentialSource, String), Membership>>,
    /// Reloads take turns, so that an older reading never overwrites a newer one.
    reloading: tokio::sync::Mutex<()>,
}

/// Says where credentials come from. A file outranks a registration.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CredentialSource {
    File,
    Registered,
}

struct Membership {
    member: FleetMember,
    /// This is `None` while the cluster has no credentials, but is still in use.
    version: Option<String>,
}

#[derive(Clone)]
pub struct FleetMember {
    pub name: String,
    /// The URL has no final slash, and is empty if the credentials cannot be read.
    pub server: String,
    pub cluster: Cluster,
}

/// Holds the credentials for one cluster.
pub struct Registration {
    /// Identifies the registration among those from the same source, for as long as it exists.
    pub key: String,
    pub name: String,
    /// Changes whenever `config` does.
    pub version: String,
    pub config: Result<kube::Config, String>,
}

impl Fleet {
    /// `folder` holds a kubeconfig for each cluster, under that cluster's name. [`Self::reload`] reads it.
    pub fn new(folder: Option<PathBuf>, options: Options) -> Self {
        Self(Arc::new(FleetState {
            folder,
            options,
            entries: Mutex::default(),
            reloading: tokio::sync::Mutex::default(),
        }))
    }

    /// Returns the cluster, or `None` if there are no credentials for it. A kubeconfig outranks a registration.
    pub fn find(&self, name_or_server: &str) -> Result<Option<FleetMember>, ReadError> {
        let entries = lock(&self.0.entries);
        let is_wanted = |FleetMember { name, server, .. }: &FleetMember| {
            name == name_or_server || (!server.is_empty() && server == name_or_server.trim_end_matches('/'))
        };
        let mut found = entries.iter().filter(|(_, entry)| entry.version.is_some() && is_wanted(&entry.member));
        let Some(((source, _), first)) = found.next() else { return Ok(None) };
        if found.any(|((other, _), entry)| other == source && entry.member.server != first.member.server) {
            let message = format!("several clusters are named {name_or_server:?}. Give the server's URL instead.");
            return Err(ReadError::new(Cause::Refused, message));
        }
        first.member.cluster.server()?;
        Ok(Some(first.member.clone()))
    }

    /// Applies the kubeconfigs that were added, changed or removed, and returns whether there were any.
    /// A folder that cannot be read changes nothing.
    pub async fn reload(&self) -> bool {
        let Some(folder) = self.0.folder.clone() else { return false };
        let _turn = self.0.reloading.lock().await;
        let reading = tokio::task::spawn_blocking(move || digests(&folder)).await.map_err(std::io::Error::other);
        let Ok(files) = reading.flatten().inspect_err(|error| tracing::warn!(%error, "cannot read --clusters-dir"))
        else {
            return false;
        };
        let mut changed = self.retire(CredentialSource::File, |key| !files.contains_key(key));
        for (name, (path, version)) in files {
            if !self.is_current(CredentialSource::File, &name, &version) {
                let config = kubeconfig::load(&path).await;
                self.put(CredentialSource::File, Registration { key: name.clone(), name, version, config });
                changed = true;
            }
        }
        changed
    }

    /// Adds or replaces a cluster whose credentials come from elsewhere than the folder.
    pub fn register(&self, registration: Registration) {
        if !self.is_current(CredentialSource::Registered, &registration.key, &registration.version) {
            self.put(CredentialSource::Registered, registration);
        }
    }

    pub fn unregister(&self, key: &str) {
        self.retire(CredentialSource::Registered, |other| other == key);
    }

    fn is_current(&self, source: CredentialSource, key: &str, version: &str) -> bool {
        let entries = lock(&self.0.entries);
        entries.get(&(source, key.to_owned())).is_some_and(|entry| entry.version.as_deref() == Some(version))
    }

    fn put(&self, source: CredentialSource, Registration { key, name, version, config }: Registration) {
        let server_result =
            config.and_then(|config| Server::new(config).map_err(|error| error.message)).map_err(|reason| {
                tracing::warn!(cluster = name, reason, "a cluster's credentials are unusable");
                ReadError::new(
                    Cause::Unreachable,
                    format!("the credentials for the cluster {name:?} are unusable: {reason}"),
                )
            });
        let server = server_result.as_ref().map(|server| server.url.clone()).unwrap_or_default();
        let mut entries = lock(&self.0.entries);
        let key = (source, key);
        let cluster = match entries.remove(&key) {
            Some(Membership { member, .. }) => {
                member.cluster.redirect(server_result);
                member.cluster
            }
            None => Cluster::at(server_result, &self.0.options),
        };
        entries.insert(key, Membership { member: FleetMember { name, server, cluster }, version: Some(version) });
    }

    fn retire(&self, source: CredentialSource, is_gone: impl Fn(&str) -> bool) -> bool {
        let mut retired_any = false;
        lock(&self.0.entries).retain(|(entry_source, key), Membership { member, version }| {
            if *entry_source == source && is_gone(key) && version.take().is_some() {
                let message = format!("the credentials for the cluster {:?} have been removed", member.name);
                member.cluster.redirect(Err(ReadError::new(Cause::Refused, message)));
                retired_any = true;
            }
            version.is_some() || member.cluster.is_in_use()
        });
        retired_any
    }
}

/// Returns each file's path and digest, by name. Hidden entries, which a mounted Secret has, are skipped.
fn digests(folder: &Path) -> std::io::Result<BTreeMap<String, (PathBuf, String)>> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = entry.path();
        if !name.starts_with('.') && path.is_file() {
            let version = std::fs::read(&path).map(|bytes| digest(&bytes));
            files.insert(name, (path, version.unwrap_or_default()));
        }
    }
    Ok(files)
}

/// Returns a version for the credentials that does not reveal them.
pub fn digest(credentials: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(&Sha256::digest(credentials))
}
