//! A request is what Argo CD tells a plugin about a render.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::source::Parameter;
use super::{Application, Source, from_json};
use crate::source::{Error, Inputs, Parameters, SourceLimits, Variables};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RenderRequest {
    /// Has the form `namespace_name`. It is the bare name in Argo CD's own namespace, and when Argo CD validates any
    /// Application.
    pub instance: String,
    /// This is the destination namespace, which may be empty.
    pub namespace: String,
    pub project: String,
    pub revision: String,
    pub repository: String,
    pub path: String,
    pub target_revision: String,
    pub parameters: Vec<Parameter>,
    /// Holds `plugin.env`, without the prefix that Argo CD adds.
    pub env: BTreeMap<String, String>,
    pub kube_version: String,
    pub api_versions: Vec<String>,
}

impl RenderRequest {
    /// Reads the environment that `generate` is started with.
    pub fn from_environment() -> Result<Self, Error> {
        let variables = std::env::vars_os();
        Self::from_variables(
            variables.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())),
        )
    }

    pub fn from_variables(variables: impl Iterator<Item = (String, String)>) -> Result<Self, Error> {
        let variables: BTreeMap<_, _> = variables.collect();
        let variable = |name: &str| variables.get(name).cloned().unwrap_or_default();
        let instance = variable("ARGOCD_APP_NAME");
        if instance.is_empty() {
            return Err(Error::new("ARGOCD_APP_NAME is not set: this command is for Argo CD to run")
                .help("to render a folder yourself, use `argocd-templating render DIR`"));
        }
        let parameters = match variable("ARGOCD_APP_PARAMETERS").trim() {
            "" | "null" => Ok(Vec::new()),
            text => serde_json::from_str(text).and_then(from_json),
        };
        let env = variables.iter().filter_map(|(name, value)| Some((name.strip_prefix("ARGOCD_ENV_")?, value)));
        Ok(Self {
            instance,
            namespace: variable("ARGOCD_APP_NAMESPACE"),
            project: variable("ARGOCD_APP_PROJECT_NAME"),
            revision: variable("ARGOCD_APP_REVISION"),
            repository: variable("ARGOCD_APP_SOURCE_REPO_URL"),
            path: variable("ARGOCD_APP_SOURCE_PATH"),
            target_revision: variable("ARGOCD_APP_SOURCE_TARGET_REVISION"),
            parameters: parameters.map_err(|error| Error::at("ARGOCD_APP_PARAMETERS", error))?,
            env: env.map(|(name, value)| (name.to_owned(), value.clone())).collect(),
            kube_version: variable("KUBE_VERSION"),
            api_versions: variable("KUBE_API_VERSIONS").split_terminator(',').map(str::to_owned).collect(),
        })
    }

    /// Builds the request that Argo CD would make, as far as the Application alone tells.
    pub fn for_source(application: &Application, source: &Source) -> Self {
        let request = Self {
            instance: application.name().to_owned(),
            namespace: application.destination.namespace.clone(),
            project: application.project.clone(),
            revision: source.target_revision.clone(),
            repository: source.repository.clone(),
            path: source.path.clone(),
            target_revision: source.target_revision.clone(),
            parameters: source.plugin.parameters.clone(),
            ..Self::default()
        };
        Self { env: request.env_of(source), ..request }
    }

    /// Returns the request for `source` once its target revision is known to be the commit `revision`.
    pub fn at_revision(self, revision: &str, source: &Source) -> Self {
        let request = Self { revision: revision.to_owned(), ..self };
        Self { env: request.env_of(source), ..request }
    }

    /// Returns the Application's name, without its namespace.
    pub fn name(&self) -> &str {
        self.instance.split_once('_').map_or(&self.instance, |(_, name)| name)
    }

    /// Returns the parameter `cluster` without parsing the other parameters.
    pub fn cluster_parameter(&self) -> Option<&str> {
        Parameter::cluster(&self.parameters)
    }

    pub fn parameters(&self) -> Result<Parameters, Error> {
        let given = self.parameters.iter().map(|parameter @ Parameter { name, .. }| {
            let ambiguous =
                || Error::new(format_args!("the parameter {name} has more than one of string, array and map"));
            Ok((name, parameter.value().ok_or_else(ambiguous)?))
        });
        Parameters::from_given(given.collect::<Result<Vec<_>, Error>>()?)
    }

    /// Builds the value that the template function `argocd` returns.
    pub fn to_value(&self) -> Json {
        json!({"name": self.name(), "project": self.project, "revision": self.revision, "env": self.env})
    }

    pub fn inputs(&self, repository: PathBuf, folder: PathBuf, limits: SourceLimits) -> Result<Inputs, Error> {
        Ok(Inputs {
            repository,
            folder,
            name: self.name().to_owned(),
            namespace: self.namespace.clone(),
            kube_version: Some(self.kube_version.clone()).filter(|version| !version.is_empty()),
            api_versions: self.api_versions.clone(),
            parameters: self.parameters()?,
            variables: self.variables(),
            request: self.to_value(),
            limits,
            ..Inputs::default()
        })
    }

    fn env_of(&self, source: &Source) -> BTreeMap<String, String> {
        let mut variables = self.variables();
        variables.0.insert("KUBE_VERSION".into(), self.kube_version.clone());
        variables.0.insert("KUBE_API_VERSIONS".into(), self.api_versions.join(","));
        source.plugin.env.iter().map(|variable| (variable.name.clone(), variables.expand(&variable.value))).collect()
    }

    /// Returns the variables that Argo CD expands in the fields of a native source.
    fn variables(&self) -> Variables {
        let variables = [
            ("ARGOCD_APP_NAME", self.instance.clone()),
            ("ARGOCD_APP_NAMESPACE", self.namespace.clone()),
            ("ARGOCD_APP_PROJECT_NAME", self.project.clone()),
            ("ARGOCD_APP_REVISION", self.revision.clone()),
            ("ARGOCD_APP_REVISION_SHORT", self.revision.chars().take(7).collect()),
            ("ARGOCD_APP_REVISION_SHORT_8", self.revision.chars().take(8).collect()),
            ("ARGOCD_APP_SOURCE_REPO_URL", self.repository.clone()),
            ("ARGOCD_APP_SOURCE_PATH", self.path.clone()),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", self.target_revision.clone()),
        ];
        Variables(variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

/// Cuts a version of Kubernetes such as `v1.30.2-eks-1` to `v1.30.2`, as Argo CD does before any tool sees it.
pub fn without_vendor_suffix(version: &str) -> &str {
    version.split(['-', '+']).next().unwrap_or(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(parameters: &str) -> Result<RenderRequest, Error> {
        let variables = [
            ("ARGOCD_APP_NAME", "shop_web"),
            ("ARGOCD_APP_PROJECT_NAME", "retail"),
            ("ARGOCD_APP_REVISION", "0123456789"),
            ("ARGOCD_APP_SOURCE_REPO_URL", "https://git.example/Web.git"),
            ("ARGOCD_APP_PARAMETERS", parameters),
            ("ARGOCD_ENV_TAG", "v-0123456"),
            ("KUBE_API_VERSIONS", ""),
            ("HOME", "/home/argocd"),
        ];
        RenderRequest::from_variables(variables.into_iter().map(|(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn templates_see_the_request_and_no_other_variable() {
        let request = request("null").unwrap();
        let expected =
            json!({"name": "web", "project": "retail", "revision": "0123456789", "env": {"TAG": "v-0123456"}});
        assert_eq!(request.to_value(), expected);
        assert_eq!(request.api_versions.len(), 0);
    }

    #[test]
    fn an_application_gives_the_request_that_argo_cd_would_make() {
        let plugin = json!({
            "env": [{"name": "TAG", "value": "v-$ARGOCD_APP_REVISION_SHORT"}],
            "parameters": [{"name": "cluster", "string": "east"}, {"name": "set", "map": {}}],
        });
        let source: Source = from_json(json!({"targetRevision": "0123456789", "plugin": plugin})).unwrap();
        let ours = RenderRequest::for_source(&Application::default(), &source);
        let sent = request(r#"[{"name":"cluster","string":"east"},{"name":"set"}]"#).unwrap();
        assert_eq!((&ours.parameters, &ours.env), (&sent.parameters, &sent.env));
        assert_eq!(sent.parameters().unwrap().cluster.as_deref(), source.cluster_parameter());
    }

    #[test]
    fn malformed_parameters_are_errors() {
        assert!(request("[{").unwrap_err().message().starts_with("ARGOCD_APP_PARAMETERS"));
        let both = request(r#"[{"name":"set","string":"a","map":{"b":"c"}}]"#).unwrap();
        assert!(both.parameters().unwrap_err().message().contains("more than one"));
    }

    #[test]
    fn variables_expand_as_in_go() {
        let request = request("").unwrap();
        for (text, expanded) in [
            ("${ARGOCD_APP_NAME}s $ARGOCD_APP_PROJECT_NAME.", "shop_webs retail."),
            ("$$HOME $HOME|$1a", "$HOME |a"),
            ("5$ $é$", "5$ $é$"),
            ("a${}b${c", "abc"),
        ] {
            assert_eq!(request.variables().expand(text), expanded);
        }
    }
}
