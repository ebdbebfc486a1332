//! Asks the API server what a service account may do.

use std::fmt;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;

use crate::cluster::{self, ACCOUNT_NAME, Cluster};

const REVIEW_TIMEOUT: Duration = Duration::from_secs(15);

pub struct ServiceAccount<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub name: &'a str,
}

/// Describes a request that an account may or may not make. An empty namespace or name stands for all.
#[derive(Clone, Copy)]
pub struct ApiAction<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// A subresource follows after a slash.
    pub resource: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> ApiAction<'a> {
    /// Describes minting a token for the account that lookups run as.
    pub fn minting_in(namespace: &'a str) -> Self {
        Self { verb: "create", group: "", resource: "serviceaccounts/token", namespace, name: ACCOUNT_NAME }
    }
}

impl ServiceAccount<'_> {
    pub async fn may(&self, action: ApiAction<'_>) -> Result<bool, String> {
        let Self { cluster, namespace, name } = self;
        let (resource, subresource) = action.resource.split_once('/').unwrap_or((action.resource, ""));
        let attributes = ResourceAttributes {
            verb: Some(action.verb.into()),
            group: Some(action.group.into()),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            namespace: Some(action.namespace.into()),
            name: Some(action.name.into()),
            ..Default::default()
        };
        let groups = ["system:authenticated", "system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{namespace}:{name}")),
            groups: Some(groups.map(str::to_owned).into()),
            resource_attributes: Some(attributes),
            ..Default::default()
        };
        let api = Api::all(cluster.client());
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer = tokio::time::timeout(REVIEW_TIMEOUT, api.create(&PostParams::default(), &review)).await;
        let answer = answer.map_err(|_| "timed out")?.map_err(|error| cluster::describe_error(&error))?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}

impl fmt::Display for ServiceAccount<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
