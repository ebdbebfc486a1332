//! This program as Kustomize's `--helm-command`: it hands each call to the render that started Kustomize.
//!
//! So Kustomize itself merges `valuesInline` and passes namespaces down, as its version does, while charts are
//! rendered with the render's own lookups and entropy.

use std::env;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

pub const ROLE: &str = "helm";

/// In the scratch folder, which is Kustomize's working directory.
pub const SOCKET: &str = "helm.sock";

/// What Kustomize adds to an entry of `helmCharts`.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct TemplateCall {
    pub chart_folder: PathBuf,
    pub namespace: Option<String>,
    pub values_file: PathBuf,
}

pub fn run() -> io::Result<()> {
    let arguments: Vec<String> = env::args_os().skip(1).map(|text| text.to_string_lossy().into_owned()).collect();
    if arguments.first().is_some_and(|command| command == "version") {
        // Kustomize looks only at the major version, and before 5.8 accepts no other.
        return io::stdout().write_all(b"v3.0.0\n");
    }
    let mut render = UnixStream::connect(SOCKET)?;
    render.write_all(&serde_json::to_vec(&arguments)?)?;
    render.shutdown(Shutdown::Write)?;
    let mut manifests = Vec::new();
    render.read_to_end(&mut manifests)?;
    io::stdout().write_all(&manifests)
}

impl TemplateCall {
    /// `None` for a call that a staged entry should not have led to.
    pub fn parse(request: &[u8]) -> Option<Self> {
        let arguments: Vec<String> = serde_json::from_slice(request).ok()?;
        let mut arguments = arguments.into_iter();
        arguments.next().filter(|command| command == "template")?;
        let mut call = Self::default();
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--generate-name" => {}
                "--namespace" => call.namespace = Some(arguments.next()?),
                "-f" | "--values" => call.values_file = arguments.next()?.into(),
                flag if flag.starts_with('-') => return None,
                _ => call.chart_folder = argument.into(),
            }
        }
        Some(call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_never_taken_for_a_flag() {
        let call = TemplateCall::parse(br#"["template", "--generate-name", "/c", "--namespace", "-f", "-f", "/v"]"#);
        let expected =
            TemplateCall { chart_folder: "/c".into(), namespace: Some("-f".into()), values_file: "/v".into() };
        assert_eq!(call, Some(expected));
    }

    #[test]
    fn a_flag_that_would_be_ignored_is_refused() {
        assert_eq!(TemplateCall::parse(br#"["template", "/c", "--post-renderer", "x"]"#), None);
    }
}
