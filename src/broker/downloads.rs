//! This module downloads for a render, within its project's `sourceRepos` and with that project's credentials.

use bytes::Bytes;

use super::Broker;
use crate::argocd::{CacheEntry, Permissions};
use crate::cluster::{Cause, ReadError};
use crate::registry::Requester;
use crate::source::Download;

pub async fn fetch(
    broker: &Broker,
    entry: &CacheEntry,
    permissions: &Permissions,
    wanted: &Download,
) -> Result<Bytes, ReadError> {
    let secrets = broker.refresher.view().borrow().argo.repository_secrets.of_project(&entry.project);
    let mut wanted = wanted.clone();
    if let Download::Chart(chart) = &mut wanted
        && let Some(url) = secrets.resolve_alias(&chart.repository)
    {
        chart.repository = url;
    }
    let may_use_sources_login =
        matches!(wanted, Download::Base { .. }) && permissions.permits_repository(&entry.repository);
    let requester = Requester {
        project: &entry.project,
        permits: &|url| permissions.permits_repository(url),
        login_for: &|url| {
            if may_use_sources_login { secrets.login_for_base(url, &entry.repository) } else { secrets.login(url) }
        },
    };
    let fetched = broker.downloader.fetch(&wanted, requester).await;
    tracing::info!(application = %entry.application, fetched = fetched.is_ok(), "download");
    fetched.map_err(|error| {
        let cause = if error.is_refusal() { Cause::Refused } else { Cause::Unreachable };
        ReadError::new(cause, error.to_string())
    })
}
