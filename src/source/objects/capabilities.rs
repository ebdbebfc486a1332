//! This module implements `.Capabilities`: the versions of Kubernetes, of its APIs and of Helm.

use std::cell::OnceCell;
use std::rc::Rc;

use super::string_argument;
use crate::engine::functions::lookup::ChartCrds;
use crate::engine::value::{Element, List, Method, Object, Parameter, Str, Type, Value};
use crate::source::error::{Error, Result};

/// A cluster reports this version and these APIs.
#[derive(Clone)]
pub struct ServedApis {
    pub kube_version: Option<String>,
    /// This lists each `group/version` and each `group/version/Kind`.
    pub api_versions: Vec<String>,
}

/// Asks a cluster for its version and APIs. An error is ready to print.
pub type Discover = Rc<dyn Fn() -> Result<ServedApis, String>>;

/// The cluster is asked only when a template first reads `.Capabilities`, so that other sources need no cluster.
#[derive(Clone)]
pub struct Capabilities {
    kube_version: Option<KubeVersion>,
    added_apis: Vec<String>,
    /// If set, the added APIs take the place of the cluster's.
    hides_served_apis: bool,
    definitions: Rc<ChartCrds>,
    cluster: Option<Rc<LazyDiscovery>>,
    api_versions: OnceCell<List>,
}

struct LazyDiscovery {
    discover: Discover,
    answer: OnceCell<Result<ServedApis, String>>,
}

impl Capabilities {
    /// A version that is given wins over the cluster's. APIs are added to the cluster's, or to Helm's if there is none.
    pub fn new(kube_version: Option<&str>, api_versions: &[String], discover: Option<Discover>) -> Result<Self> {
        let cluster = discover.map(|discover| Rc::new(LazyDiscovery { discover, answer: OnceCell::new() }));
        let base = Self {
            kube_version: None,
            added_apis: Vec::new(),
            hides_served_apis: false,
            definitions: Rc::default(),
            cluster,
            api_versions: OnceCell::new(),
        };
        base.with(kube_version, api_versions)
    }

    /// Returns a copy for the same cluster, with another version if one is given, and with these as its added APIs.
    pub fn with(&self, kube_version: Option<&str>, api_versions: &[String]) -> Result<Self> {
        let given = kube_version.filter(|version| !version.is_empty()).map(KubeVersion::parse).transpose()?;
        Ok(Self {
            kube_version: given.or_else(|| self.kube_version.clone()),
            added_apis: api_versions.to_vec(),
            hides_served_apis: self.hides_served_apis,
            definitions: Rc::default(),
            cluster: self.cluster.clone(),
            api_versions: OnceCell::new(),
        })
    }

    pub fn hide_served_apis(&mut self) {
        self.hides_served_apis = true;
    }

    /// Returns the capabilities that the cluster has once these CRDs have been applied.
    pub fn with_definitions(self, definitions: Rc<ChartCrds>) -> Self {
        Self { definitions, api_versions: OnceCell::new(), ..self }
    }

    pub fn to_value(&self) -> Value {
        Value::object(self.clone())
    }

    /// Returns the version without a provider's suffix, to compare with a chart's `kubeVersion`.
    pub fn plain_version(&self) -> Str {
        self.kube_version().plain
    }

    /// Fails if the cluster was asked and gave no answer, because the templates then ran with made-up capabilities.
    pub fn check(&self) -> Result<()> {
        match self.cluster.as_ref().and_then(|cluster| cluster.answer.get()) {
            Some(Err(problem)) => Err(Error::at("the source needs the cluster's version or APIs", problem)
                .help("pass --offline or --state to render without a cluster")),
            _ => Ok(()),
        }
    }

    fn member(&self, name: &str) -> Option<Value> {
        match name {
            "KubeVersion" => Some(Value::object(self.kube_version())),
            "APIVersions" => Some(self.api_versions().into()),
            "HelmVersion" => Some(Value::object(HelmVersion)),
            _ => None,
        }
    }

    fn served(&self) -> Option<&ServedApis> {
        let cluster = self.cluster.as_ref()?;
        cluster.answer.get_or_init(&*cluster.discover).as_ref().ok()
    }

    fn kube_version(&self) -> KubeVersion {
        let served = || KubeVersion::parse(self.served()?.kube_version.as_ref()?).ok();
        self.kube_version.clone().or_else(served).unwrap_or_else(|| KubeVersion::of("v1.36.0", &[1, 36, 0]))
    }

    fn api_versions(&self) -> List {
        let list = self.api_versions.get_or_init(|| {
            let defined = self.definitions.api_versions();
            let served = if self.hides_served_apis { None } else { self.served() };
            let mut known: Vec<&str> = match served {
                Some(served) => served.api_versions.iter().map(String::as_str).collect(),
                None => HELMS_APIS.split_ascii_whitespace().collect(),
            };
            known.extend(self.added_apis.iter().map(String::as_str));
            for version in &defined {
                if !known.contains(&version.as_str()) {
                    known.push(version);
                }
            }
            List::of_strings(known).with_type(&API_VERSIONS)
        });
        list.clone()
    }
}

impl Object for Capabilities {
    fn type_name(&self) -> &'static str {
        "*common.Capabilities"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let names = ["KubeVersion", "APIVersions", "HelmVersion"];
        names.into_iter().filter_map(|name| Some((name, self.member(name)?))).collect()
    }

    fn field(&self, name: &str) -> Result<Option<Value>, String> {
        Ok(self.member(name))
    }

    fn methods(&self) -> &'static [Method] {
        &[Method { name: "Copy", parameters: &[], call: |capabilities, _| Ok(capabilities.clone()) }]
    }
}

#[derive(Clone)]
struct KubeVersion {
    full: Str,
    plain: Str,
    major: Str,
    minor: Str,
}

impl KubeVersion {
    /// Parses two or more numbers, with anything after them: `1.34`, `v1.33.4-gke.1245000`, `1.30+`.
    fn parse(text: &str) -> Result<Self> {
        let bare = text.trim_start().strip_prefix('v').unwrap_or(text.trim_start());
        let end = bare.find(|character: char| !character.is_ascii_digit() && character != '.').unwrap_or(bare.len());
        let numbers = bare[..end].split('.').take_while(|digits| !digits.is_empty());
        match numbers.map(str::parse).collect::<Result<Vec<u64>, _>>() {
            Ok(numbers) if numbers.len() >= 2 => {
                Ok(Self::of(&format!("v{}", text.strip_prefix('v').unwrap_or(text)), &numbers))
            }
            _ => Err(Error::new(format_args!("{text:?} is not a version of Kubernetes")).help("write it like 1.34.3")),
        }
    }

    fn of(full: &str, numbers: &[u64]) -> Self {
        let numbers: Vec<String> = numbers.iter().map(u64::to_string).collect();
        let number = |position: usize| numbers.get(position).map(|number| number.as_str().into()).unwrap_or_default();
        Self { full: full.into(), plain: format!("v{}", numbers.join(".")).into(), major: number(0), minor: number(1) }
    }
}

impl Object for KubeVersion {
    fn type_name(&self) -> &'static str {
        "common.KubeVersion"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let mut fields = self.json_fields();
        fields.insert(1, ("normalizedVersion", self.plain.clone().into()));
        fields
    }

    fn field(&self, name: &str) -> Result<Option<Value>, String> {
        Ok(self.json_fields().into_iter().find(|field| field.0 == name).map(|field| field.1))
    }

    fn json_fields(&self) -> Vec<(&'static str, Value)> {
        let fields = [("Version", &self.full), ("Major", &self.major), ("Minor", &self.minor)];
        fields.map(|(name, text)| (name, text.clone().into())).into()
    }

    fn methods(&self) -> &'static [Method] {
        &[
            Method {
                name: "GitVersion",
                parameters: &[],
                call: |version, _| Ok(version.as_object::<Self>().map(|version| version.full.clone()).into()),
            },
            Method {
                name: "String",
                parameters: &[],
                call: |version, _| Ok(version.as_object::<Self>().map(|version| version.plain.clone()).into()),
            },
        ]
    }

    fn to_printed_string(&self) -> Option<Str> {
        Some(self.plain.clone())
    }
}

/// Templates see the version of Helm whose dialect the engine follows.
struct HelmVersion;

impl HelmVersion {
    /// Each row has a field's name in Go, its name in JSON, and its value.
    const FIELDS: [(&str, &str, &str); 5] = [
        ("Version", "version", "v4.2.0"),
        ("GitCommit", "git_commit", "3e5ed4bb52cdc2b6984150f9ae4b97fd441b52f9"),
        ("GitTreeState", "git_tree_state", "clean"),
        ("GoVersion", "go_version", "go1.26.3"),
        ("KubeClientVersion", "kube_client_version", "v1.36"),
    ];
}

impl Object for HelmVersion {
    fn type_name(&self) -> &'static str {
        "version.BuildInfo"
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        Self::FIELDS.map(|(name, _, text)| (name, text.into())).into()
    }

    fn json_fields(&self) -> Vec<(&'static str, Value)> {
        Self::FIELDS.map(|(_, name, text)| (name, text.into())).into()
    }
}

static API_VERSIONS: Type = Type {
    name: "common.VersionSet",
    element: Element::String,
    methods: &[Method { name: "Has", parameters: &[Parameter::String], call: has }],
};

fn has(versions: &Value, arguments: &[Value]) -> Result<Value, String> {
    let wanted = string_argument(arguments);
    let found = versions.as_list().is_some_and(|list| list.iter().any(|version| version.as_string() == Some(&wanted)));
    Ok(found.into())
}

/// `helm template` assumes that every cluster has these APIs, in this order.
const HELMS_APIS: &str = "
    v1
    admissionregistration.k8s.io/v1 admissionregistration.k8s.io/v1alpha1 admissionregistration.k8s.io/v1beta1
    internal.apiserver.k8s.io/v1alpha1
    apps/v1 apps/v1beta1 apps/v1beta2
    authentication.k8s.io/v1 authentication.k8s.io/v1alpha1 authentication.k8s.io/v1beta1
    authorization.k8s.io/v1 authorization.k8s.io/v1beta1
    autoscaling/v1 autoscaling/v2
    batch/v1 batch/v1beta1
    certificates.k8s.io/v1 certificates.k8s.io/v1beta1 certificates.k8s.io/v1alpha1
    coordination.k8s.io/v1alpha2 coordination.k8s.io/v1beta1 coordination.k8s.io/v1
    discovery.k8s.io/v1 discovery.k8s.io/v1beta1
    events.k8s.io/v1 events.k8s.io/v1beta1
    extensions/v1beta1
    flowcontrol.apiserver.k8s.io/v1 flowcontrol.apiserver.k8s.io/v1beta1
    flowcontrol.apiserver.k8s.io/v1beta2 flowcontrol.apiserver.k8s.io/v1beta3
    networking.k8s.io/v1 networking.k8s.io/v1beta1
    node.k8s.io/v1 node.k8s.io/v1alpha1 node.k8s.io/v1beta1
    policy/v1 policy/v1beta1
    rbac.authorization.k8s.io/v1 rbac.authorization.k8s.io/v1beta1 rbac.authorization.k8s.io/v1alpha1
    resource.k8s.io/v1 resource.k8s.io/v1beta2 resource.k8s.io/v1beta1 resource.k8s.io/v1alpha3
    scheduling.k8s.io/v1alpha2 scheduling.k8s.io/v1beta1 scheduling.k8s.io/v1
    storage.k8s.io/v1beta1 storage.k8s.io/v1 storage.k8s.io/v1alpha1
    storagemigration.k8s.io/v1beta1
    apiextensions.k8s.io/v1beta1 apiextensions.k8s.io/v1";
