//! Reads the Secrets in which Argo CD keeps its clusters.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use k8s_openapi::api::core::v1::Secret;
use kube::config::{AuthInfo, ExecAuthCluster};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{LOCAL_SERVER, from_json};
use crate::cluster::Registration;

#[derive(Clone, Debug)]
pub struct ClusterSecret {
    pub name: String,
    /// The URL has no final slash.
    pub server: String,
    /// The cluster is scoped to this project, if any.
    pub project: Option<String>,
    /// If this is empty, all namespaces may be used.
    pub namespaces: Vec<String>,
    secret_name: String,
    config: SecretString,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClusterConfig {
    username: String,
    password: String,
    bearer_token: String,
    tls_client_config: TlsClientConfig,
    aws_auth_config: Option<Aws>,
    exec_provider_config: Option<Exec>,
    proxy_url: String,
}

/// Certificates and keys are PEM in base64, as in a kubeconfig.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TlsClientConfig {
    insecure: bool,
    server_name: String,
    cert_data: String,
    key_data: String,
    ca_data: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Aws {
    cluster_name: String,
    #[serde(rename = "roleARN", alias = "roleArn")]
    role_arn: String,
    profile: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Exec {
    api_version: String,
    command: String,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    provide_cluster_info: bool,
    /// The command gets this JSON, which may have any shape, with the cluster's details.
    config: Option<Json>,
}

impl ClusterSecret {
    /// Selects the cluster Secrets in Argo CD's namespace.
    pub const SELECTOR: &str = "argocd.argoproj.io/secret-type=cluster";

    pub fn new(secret: &Secret) -> Self {
        let field = |key: &str| {
            let bytes = secret.data.as_ref().and_then(|data| data.get(key));
            bytes.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
        };
        Self {
            name: field("name"),
            server: field("server").trim_end_matches('/').to_owned(),
            project: non_empty(field("project")),
            namespaces: field("namespaces").split(',').filter_map(|name| non_empty(name.trim().to_owned())).collect(),
            secret_name: secret.metadata.name.clone().unwrap_or_default(),
            config: field("config").into(),
        }
    }

    /// Returns the credentials for a `Fleet`, or `None` if the Secret only gives the local cluster a name or a project.
    pub(super) fn registration(&self) -> Option<Registration> {
        if self.server == LOCAL_SERVER {
            return None;
        }
        Some(Registration {
            key: self.secret_name.clone(),
            name: self.name.clone(),
            version: crate::cluster::digest(
                [&self.name, &self.server, self.config.expose_secret()].join("\0").as_bytes(),
            ),
            config: self.kube_config().map_err(|problem| format!("in the Secret {}, {problem}", self.secret_name)),
        })
    }

    /// The errors quote nothing, since they are shown to tenants.
    fn kube_config(&self) -> Result<kube::Config, &'static str> {
        let stored: ClusterConfig = match self.config.expose_secret() {
            "" => ClusterConfig::default(),
            text => ClusterConfig::parse(text).map_err(|_| "config is not valid")?,
        };
        let mut config = kube::Config::new(self.server.parse().map_err(|_| "server is no URL")?);
        let tls = &stored.tls_client_config;
        config.accept_invalid_certs = tls.insecure;
        config.tls_server_name = non_empty(tls.server_name.clone());
        if !tls.ca_data.is_empty() {
            config.root_cert = Some(certificates(&tls.ca_data).ok_or("caData is not PEM in base64")?);
        }
        config.proxy_url = match stored.proxy_url.as_str() {
            "" => crate::cluster::proxy_from_environment(&config.cluster_url),
            url => Some(url.parse().map_err(|_| "proxyUrl is no URL")?),
        };
        let cluster_info = stored.cluster_info(&self.server);
        config.auth_info = from_json::<AuthInfo>(stored.into_user()).map_err(|_| "config is not valid")?;
        if let Some(exec) = &mut config.auth_info.exec {
            exec.cluster = Some(cluster_info);
        }
        Ok(config)
    }

    #[cfg(test)]
    pub(super) fn with_fields(fields: &[(&str, &str)]) -> Self {
        let data = fields.iter().map(|&(key, value)| (key.into(), k8s_openapi::ByteString(value.into())));
        Self::new(&Secret { data: Some(data.collect()), ..Secret::default() })
    }
}

impl ClusterConfig {
    fn parse(text: &str) -> serde_json::Result<Self> {
        let json: Json = serde_json::from_str(text)?;
        // `from_json` drops nulls, but what is meant for the command must reach it as it is.
        let for_command = json.pointer("/execProviderConfig/config").cloned();
        let mut config: Self = from_json(json)?;
        if let Some(exec) = &mut config.exec_provider_config {
            exec.config = for_command;
        }
        Ok(config)
    }

    /// Returns what an exec provider with `provideClusterInfo` is told of its cluster.
    fn cluster_info(&self, server: &str) -> ExecAuthCluster {
        let tls = &self.tls_client_config;
        ExecAuthCluster {
            server: Some(server.to_owned()),
            insecure_skip_tls_verify: tls.insecure.then_some(true),
            certificate_authority_data: decode(&tls.ca_data).filter(|pem| !pem.is_empty()),
            proxy_url: non_empty(self.proxy_url.clone()),
            tls_server_name: non_empty(tls.server_name.clone()),
            config: self.exec_provider_config.as_ref().and_then(|exec| exec.config.clone()),
        }
    }

    /// Builds the `user` of an equivalent kubeconfig.
    fn into_user(self) -> Json {
        let mut user = match self.aws_auth_config.map(Exec::from).or(self.exec_provider_config) {
            Some(Exec { api_version, command, args, env, provide_cluster_info, config: _ }) => {
                let env: Json = env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
                json!({"exec": {
                    "apiVersion": api_version,
                    "command": command,
                    "args": args,
                    "env": env,
                    "provideClusterInfo": provide_cluster_info,
                    "interactiveMode": "Never",
                }})
            }
            None => json!({
                "username": non_empty(self.username),
                "password": non_empty(self.password),
                "token": non_empty(self.bearer_token),
            }),
        };
        user["client-certificate-data"] = non_empty(self.tls_client_config.cert_data).into();
        user["client-key-data"] = non_empty(self.tls_client_config.key_data).into();
        user
    }
}

impl From<Aws> for Exec {
    fn from(aws: Aws) -> Self {
        let flags = [("--cluster-name", aws.cluster_name), ("--role-arn", aws.role_arn), ("--profile", aws.profile)];
        let flags =
            flags.into_iter().filter(|(_, value)| !value.is_empty()).flat_map(|(flag, value)| [flag.into(), value]);
        Self {
            api_version: "client.authentication.k8s.io/v1beta1".into(),
            command: "argocd-k8s-auth".into(),
            args: std::iter::once("aws".into()).chain(flags).collect(),
            ..Self::default()
        }
    }
}

fn certificates(encoded: &str) -> Option<Vec<Vec<u8>>> {
    let blocks = pem::parse_many(decode(encoded)?).ok()?;
    let certificates = blocks.into_iter().filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents);
    Some(certificates.collect::<Vec<_>>()).filter(|certificates| !certificates.is_empty())
}

fn decode(base64: &str) -> Option<Vec<u8>> {
    BASE64.decode(base64.replace(['\r', '\n'], "").as_bytes()).ok()
}

fn non_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(stored: &Json) -> Result<kube::Config, String> {
        let fields = [("name", "east"), ("server", "https://east.example/"), ("config", &stored.to_string())];
        ClusterSecret::with_fields(&fields).registration().unwrap().config
    }

    #[test]
    fn a_token_and_tls_settings_carry_over() {
        let authority = BASE64.encode(pem::encode(&pem::Pem::new("CERTIFICATE", *b"der")).as_bytes());
        let tls = json!({"caData": authority, "serverName": "api.internal", "certData": null});
        let stored = json!({"bearerToken": "abc", "tlsClientConfig": tls, "proxyUrl": "http://proxy.example:3128"});
        let config = config(&stored).unwrap();
        assert_eq!(config.auth_info.token.unwrap().expose_secret(), "abc");
        assert_eq!((config.auth_info.username, config.auth_info.client_certificate_data), (None, None));
        assert_eq!(config.root_cert, Some(vec![b"der".to_vec()]));
        assert_eq!(config.tls_server_name.as_deref(), Some("api.internal"));
        assert_eq!(config.proxy_url.unwrap().port_u16(), Some(3128));
    }

    #[test]
    fn providers_become_commands() {
        let command = |stored| {
            let user = config(&stored).unwrap().auth_info;
            assert!(user.token.is_none());
            let exec = user.exec.unwrap();
            format!("{} {}", exec.command.unwrap(), exec.args.unwrap().join(" "))
        };
        let aws = json!({"bearerToken": "unused", "awsAuthConfig": {"clusterName": "east", "roleARN": "arn:role"}});
        assert_eq!(command(aws), "argocd-k8s-auth aws --cluster-name east --role-arn arn:role");
        let exec = json!({"execProviderConfig": {"command": "argocd-k8s-auth", "args": ["gcp"], "env": {"A": "b"}}});
        assert_eq!(command(exec), "argocd-k8s-auth gcp");
    }

    #[tokio::test]
    async fn a_provider_is_told_of_its_cluster_if_it_asks() {
        let told = |provide_cluster_info: bool| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let script = r#"printf %s "$KUBERNETES_EXEC_INFO" >"$0"; echo '{"status": {"token": "t"}}'"#;
            let exec = json!({
                "apiVersion": "client.authentication.k8s.io/v1",
                "command": "sh",
                "args": ["-c", script, file.path()],
                "provideClusterInfo": provide_cluster_info,
                "config": {"clusterName": "east", "zone": null},
            });
            let stored = json!({"execProviderConfig": exec, "tlsClientConfig": {"serverName": "api.internal"}});
            kube::client::ConfigExt::auth_layer(&config(&stored).unwrap()).unwrap();
            serde_json::from_reader::<_, Json>(file).unwrap()["spec"]["cluster"].take()
        };
        let expected = json!({
            "server": "https://east.example",
            "tls-server-name": "api.internal",
            "config": {"clusterName": "east", "zone": null},
        });
        assert_eq!(told(true), expected);
        assert_eq!(told(false), Json::Null);
    }

    #[test]
    fn an_error_quotes_nothing() {
        let error = config(&json!({"tlsClientConfig": "hunter2"})).unwrap_err();
        assert!(error.contains("config is not valid") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn the_local_cluster_needs_no_credentials() {
        assert!(ClusterSecret::with_fields(&[("name", "hub"), ("server", LOCAL_SERVER)]).registration().is_none());
    }
}
