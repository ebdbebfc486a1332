//! This module reads `plugin.yaml`, which gives the plugin its name, its version and its parameters.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::Deserialize;

use super::messages::Announcement;

pub const PLUGIN_YAML: &str = include_str!("../../../plugin.yaml");

#[derive(Deserialize)]
pub struct Config {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct Spec {
    version: Option<String>,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    r#static: Vec<Announcement>,
}

impl Config {
    /// Reads the file in `folder`, or else the one that is built in.
    pub fn read(folder: Option<&Path>) -> io::Result<Self> {
        let Some(path) = folder.map(|folder| folder.join("plugin.yaml")) else { return Self::parse(PLUGIN_YAML) };
        fs::read_to_string(&path).and_then(|text| Self::parse(&text)).map_err(|error| {
            let fix = "Give --config-dir the folder of a plugin.yaml, or leave the flag out.";
            io::Error::new(error.kind(), format!("cannot read {}: {error}\n{fix}", path.display()))
        })
    }

    fn parse(text: &str) -> io::Result<Self> {
        serde_yaml::from_str(text).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }

    /// Returns the name by which an Application asks for the plugin.
    pub fn full_name(&self) -> String {
        match &self.spec.version {
            Some(version) => format!("{}-{version}", self.metadata.name),
            None => self.metadata.name.clone(),
        }
    }

    pub fn parameters(&self) -> &[Announcement] {
        &self.spec.parameters.r#static
    }
}
