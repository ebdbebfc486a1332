//! This module defines the messages of Argo CD's plugin protocol, with only the fields that the plugin uses.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::{Message, Oneof};
use serde::Deserialize;

/// A call streams one header, and then a gzipped tar archive in chunks.
#[derive(Message)]
pub struct AppStreamRequest {
    #[prost(oneof = "Part", tags = "1, 2")]
    pub part: Option<Part>,
}

#[derive(Oneof)]
pub enum Part {
    #[prost(message, tag = "1")]
    Header(Header),
    #[prost(message, tag = "2")]
    File(File),
}

#[derive(Message)]
pub struct Header {
    /// This is the source's folder within the archive.
    #[prost(string, tag = "2")]
    pub app_rel_path: String,
    /// This is the SHA-256 of the archive, in hexadecimal.
    #[prost(string, tag = "3")]
    pub checksum: String,
    #[prost(message, repeated, tag = "5")]
    pub env: Vec<Variable>,
}

#[derive(Message)]
pub struct Variable {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub struct File {
    #[prost(bytes = "bytes", tag = "1")]
    pub chunk: Bytes,
}

#[derive(Message)]
pub struct ManifestResponse {
    /// Each manifest is one object as JSON.
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub manifests: Vec<Bytes>,
}

#[derive(Message)]
pub struct ParametersAnnouncementResponse {
    #[prost(message, repeated, tag = "1")]
    pub announcements: Vec<Announcement>,
}

/// Describes a parameter, as `plugin.yaml` declares it and Argo CD's web interface shows it.
#[derive(Clone, Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Announcement {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub title: String,
    #[prost(string, tag = "3")]
    pub tooltip: String,
    #[prost(bool, tag = "4")]
    pub required: bool,
    #[prost(string, tag = "5")]
    pub item_type: String,
    #[prost(string, tag = "6")]
    pub collection_type: String,
    #[prost(string, tag = "7")]
    pub string: String,
    #[prost(string, repeated, tag = "8")]
    pub array: Vec<String>,
    #[prost(btree_map = "string, string", tag = "9")]
    pub map: BTreeMap<String, String>,
}
