//! This module lists the kinds that a Kubernetes 1.34 API server serves out of the box.

use super::resource::Resource;

#[derive(Clone, Copy, PartialEq)]
enum Serving {
    Namespaced,
    ClusterWide,
    /// Objects of the kind can only be submitted.
    CreateOnly,
    /// The kind is that of a subresource, and is named only among the capabilities.
    Subresource,
}

use Serving::{ClusterWide, CreateOnly, Namespaced, Subresource};

#[rustfmt::skip]
const KINDS: &[(&str, Serving, &[&str])] = &[
    ("v1", Namespaced, &[
        "ConfigMap", "Endpoints", "Event", "LimitRange", "PersistentVolumeClaim", "Pod", "PodTemplate",
        "ReplicationController", "ResourceQuota", "Secret", "Service", "ServiceAccount",
    ]),
    ("v1", ClusterWide, &["ComponentStatus", "Namespace", "Node", "PersistentVolume"]),
    ("v1", CreateOnly, &["Binding"]),
    ("v1", Subresource, &[
        "Eviction", "NodeProxyOptions", "PodAttachOptions", "PodExecOptions", "PodPortForwardOptions",
        "PodProxyOptions", "Scale", "ServiceProxyOptions", "TokenRequest",
    ]),
    ("admissionregistration.k8s.io/v1", ClusterWide, &[
        "MutatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
        "ValidatingWebhookConfiguration",
    ]),
    ("apiextensions.k8s.io/v1", ClusterWide, &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io/v1", ClusterWide, &["APIService"]),
    ("apps/v1", Namespaced, &["ControllerRevision", "DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]),
    ("apps/v1", Subresource, &["Scale"]),
    ("authentication.k8s.io/v1", CreateOnly, &["SelfSubjectReview", "TokenReview"]),
    ("authorization.k8s.io/v1", CreateOnly, &[
        "LocalSubjectAccessReview", "SelfSubjectAccessReview", "SelfSubjectRulesReview", "SubjectAccessReview",
    ]),
    ("autoscaling/v1", Namespaced, &["HorizontalPodAutoscaler"]),
    ("autoscaling/v2", Namespaced, &["HorizontalPodAutoscaler"]),
    ("batch/v1", Namespaced, &["CronJob", "Job"]),
    ("certificates.k8s.io/v1", ClusterWide, &["CertificateSigningRequest"]),
    ("coordination.k8s.io/v1", Namespaced, &["Lease"]),
    ("discovery.k8s.io/v1", Namespaced, &["EndpointSlice"]),
    ("events.k8s.io/v1", Namespaced, &["Event"]),
    ("flowcontrol.apiserver.k8s.io/v1", ClusterWide, &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io/v1", Namespaced, &["Ingress", "NetworkPolicy"]),
    ("networking.k8s.io/v1", ClusterWide, &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io/v1", ClusterWide, &["RuntimeClass"]),
    ("policy/v1", Namespaced, &["PodDisruptionBudget"]),
    ("rbac.authorization.k8s.io/v1", Namespaced, &["Role", "RoleBinding"]),
    ("rbac.authorization.k8s.io/v1", ClusterWide, &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io/v1", Namespaced, &["ResourceClaim", "ResourceClaimTemplate"]),
    ("resource.k8s.io/v1", ClusterWide, &["DeviceClass", "ResourceSlice"]),
    ("scheduling.k8s.io/v1", ClusterWide, &["PriorityClass"]),
    ("storage.k8s.io/v1", Namespaced, &["CSIStorageCapacity"]),
    ("storage.k8s.io/v1", ClusterWide, &[
        "CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass",
    ]),
];

pub fn resources() -> impl Iterator<Item = Resource> {
    kinds().filter(|(_, serving, _)| *serving != Subresource).map(|(api_version, serving, kind)| Resource {
        listable: serving != CreateOnly,
        ..Resource::by_convention(api_version, kind, serving == Namespaced)
    })
}

/// Returns the `group/version/Kind` of each subresource.
pub fn subresource_kinds() -> impl Iterator<Item = String> {
    kinds().filter(|(_, serving, _)| *serving == Subresource).map(|(version, _, kind)| format!("{version}/{kind}"))
}

fn kinds() -> impl Iterator<Item = (&'static str, Serving, &'static str)> {
    KINDS.iter().flat_map(|(api_version, serving, kinds)| kinds.iter().map(|kind| (*api_version, *serving, *kind)))
}

impl Resource {
    /// Returns whether Kubernetes serves this resource without a CRD.
    pub fn is_builtin(&self) -> bool {
        resources().any(|builtin| builtin.api_version() == self.api_version() && builtin.kind == self.kind)
    }
}
