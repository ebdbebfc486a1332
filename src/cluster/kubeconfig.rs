//! This module reads kubeconfigs: the user's, and those in `--clusters-dir`.

use std::path::Path;

use kube::config::{ExecInteractiveMode, KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::exchange::describe;
use super::{Cause, ReadError};

/// Finds a cluster as kubectl does: in the kubeconfig, or if there is none, the one that this pod runs in.
pub async fn find_config(context: Option<&str>) -> Result<kube::Config, ReadError> {
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let found = async { kube::Config::from_custom_kubeconfig(read_user_kubeconfig()?, &options).await };
    found.await.or_else(|error| {
        if context.is_none()
            && names_no_cluster(&error)
            && let Ok(of_pod) = kube::Config::incluster()
        {
            return Ok(of_pod);
        }
        let message = format!("no cluster to read from: the kubeconfig is unusable ({}).", explain(error));
        Err(ReadError::new(Cause::Unreachable, message))
    })
}

/// Loads the kubeconfig of one of the fleet's clusters.
pub async fn load(path: &Path) -> Result<kube::Config, String> {
    let mut kubeconfig = Kubeconfig::read_from(path).map_err(explain)?;
    if let [only] = kubeconfig.contexts.as_slice() {
        kubeconfig.current_context = Some(only.name.clone());
    }
    let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(explain)?;
    if let Some(exec) = &mut config.auth_info.exec {
        exec.interactive_mode = Some(ExecInteractiveMode::Never);
    }
    Ok(config)
}

/// Reads the user's kubeconfig. Like kubectl, and unlike kube, it skips the files in `KUBECONFIG` that do not exist.
fn read_user_kubeconfig() -> Result<Kubeconfig, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let files: Vec<_> = std::env::split_paths(&listed).filter(|file| file.exists()).collect();
    if files.is_empty() {
        return Kubeconfig::read();
    }
    files.iter().try_fold(Kubeconfig::default(), |merged, file| merged.merge(Kubeconfig::read_from(file)?))
}

/// Returns whether the kubeconfig is missing, cannot be opened, or sets no current context. Any other faulty one was
/// meant for some cluster, and the pod's cluster must not take that one's place.
fn names_no_cluster(error: &KubeconfigError) -> bool {
    matches!(error, KubeconfigError::FindPath | KubeconfigError::ReadConfig(..) | KubeconfigError::CurrentContextNotSet)
}

/// Returns the error's first line only. A syntax error goes on to quote nearby lines, which may hold a token.
fn explain(error: KubeconfigError) -> String {
    if let KubeconfigError::ParseNoProxy(_) = error {
        return "NO_PROXY must list only hosts, addresses and whole CIDR ranges, with no comma at its end".to_owned();
    }
    describe(&error).lines().next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_missing_or_empty_kubeconfig_leaves_the_choice_to_the_pod() {
        let folder = tempfile::tempdir().unwrap();
        let cases = [(None, true), (Some(""), true), (Some("clusters: ["), false), (Some("current-context: a"), false)];
        for (text, expected) in cases {
            let file = folder.path().join("config");
            text.inspect(|text| std::fs::write(&file, text).unwrap());
            let options = KubeConfigOptions::default();
            let found = async { kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(&file)?, &options).await };
            assert_eq!(names_no_cluster(&found.await.unwrap_err()), expected, "{text:?}");
        }
    }
}
