//! This module creates scratch folders, and runs the program in them.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

/// Resolves a path in the project's checkout.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Returns a command for the program, with no access to a cluster.
pub fn program() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_argocd-templating"));
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST").env("TZ", "UTC");
    command.stdin(Stdio::null());
    command
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().expect("the program starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Outcome { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Returns a ConfigMap in four lines of YAML, with the name on the last.
pub fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: '{name}'\n")
}

/// Returns a `.tgz` of these entries, without checking their names.
pub fn packaged(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, content) in entries {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, *content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// Owns a temporary Git work tree.
pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::create_dir(folder.join(".git")).unwrap();
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Renders the whole folder with no cluster.
    pub fn offline(&self, flags: &[&str]) -> Outcome {
        self.render(".", &[&["--offline"], flags].concat())
    }

    /// Runs `render SOURCE` here, as the Application `demo` for the namespace `team-a`.
    pub fn render(&self, source: &str, flags: &[impl AsRef<OsStr>]) -> Outcome {
        run(program()
            .current_dir(self.join("."))
            .args(["render", source, "--name", "demo", "-n", "team-a"])
            .args(flags))
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// The status is `None` if a signal ended the program.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the command succeeded, and parses what it printed.
    #[track_caller]
    pub fn objects(&self) -> Vec<Value> {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        documents(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }

    /// Asserts success, and returns the objects' names in their order.
    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        self.objects().iter().map(|object| object["metadata"]["name"].as_str().unwrap_or_default().to_owned()).collect()
    }

    /// Asserts exit status 1, no output, and a message with each of these phrases.
    #[track_caller]
    pub fn fails_with(&self, phrases: &[&str]) {
        self.ends_with(1, phrases);
    }

    #[track_caller]
    pub fn ends_with(&self, status: i32, phrases: &[&str]) {
        assert_eq!((self.status, self.stdout.as_str()), (Some(status), ""), "{}", self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
    }
}

/// Parses the documents of a YAML stream, and leaves out the empty ones.
pub fn documents(stream: &str) -> Result<Vec<Value>, serde_yaml::Error> {
    let documents = serde_yaml::Deserializer::from_str(stream).map(Value::deserialize);
    documents.filter(|document| !matches!(document, Ok(Value::Null))).collect()
}

pub fn in_any_order(mut documents: Vec<Value>) -> Vec<Value> {
    documents.sort_by_cached_key(Value::to_string);
    documents
}
