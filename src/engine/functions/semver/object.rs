//! Defines the object that `semver` returns to a template.

use std::cmp::Ordering;

use super::Version;
use super::version::{is_metadata, is_prerelease};
use crate::engine::value::{Method, Object, Parameter, Str, Value};

const POINTER: &str = "*semver.Version";
const OTHER: &[Parameter] = &[Parameter::Object(POINTER)];

pub struct VersionObject {
    version: Version,
    original: Str,
    /// `semver` returns a pointer, and the methods that derive a version return a struct with fewer methods.
    is_pointer: bool,
}

impl VersionObject {
    pub fn new(version: Version, original: Str) -> Self {
        Self { version, original, is_pointer: true }
    }
}

impl Object for VersionObject {
    fn type_name(&self) -> &'static str {
        if self.is_pointer { POINTER } else { "semver.Version" }
    }

    fn methods(&self) -> &'static [Method] {
        if self.is_pointer { METHODS } else { &METHODS[POINTER_METHODS..] }
    }

    fn to_go_string(&self) -> Option<Str> {
        Some(self.version.to_string().into())
    }

    fn json_value(&self) -> Option<Value> {
        self.to_go_string().map(Value::String)
    }
}

/// This many of [`METHODS`], from the start, exist only on the pointer.
const POINTER_METHODS: usize = 7;

#[rustfmt::skip]
static METHODS: &[Method] = &[
    Method { name: "Original", parameters: &[], call: |this, _| Ok(object(this)?.original.clone().into()) },
    Method { name: "Compare", parameters: OTHER, call: |this, other| Ok(Value::Int(order(this, other)? as i64)) },
    Method { name: "Equal", parameters: OTHER, call: |this, other| Ok(order(this, other)?.is_eq().into()) },
    Method { name: "LessThan", parameters: OTHER, call: |this, other| Ok(order(this, other)?.is_lt().into()) },
    Method { name: "LessThanEqual", parameters: OTHER, call: |this, other| Ok(order(this, other)?.is_le().into()) },
    Method { name: "GreaterThan", parameters: OTHER, call: |this, other| Ok(order(this, other)?.is_gt().into()) },
    Method { name: "GreaterThanEqual", parameters: OTHER, call: |this, other| Ok(order(this, other)?.is_ge().into()) },
    Method { name: "Major", parameters: &[], call: |this, _| Ok(Value::Uint64(version(this)?.major)) },
    Method { name: "Minor", parameters: &[], call: |this, _| Ok(Value::Uint64(version(this)?.minor)) },
    Method { name: "Patch", parameters: &[], call: |this, _| Ok(Value::Uint64(version(this)?.patch)) },
    Method { name: "Prerelease", parameters: &[], call: |this, _| Ok(version(this)?.prerelease.as_str().into()) },
    Method { name: "Metadata", parameters: &[], call: |this, _| Ok(version(this)?.metadata.as_str().into()) },
    Method { name: "String", parameters: &[], call: |this, _| Ok(version(this)?.to_string().into()) },
    Method {
        name: "IncMajor",
        parameters: &[],
        call: |this, _| release(this, |v| Some([v.major.checked_add(1)?, 0, 0])),
    },
    Method {
        name: "IncMinor",
        parameters: &[],
        call: |this, _| release(this, |v| Some([v.major, v.minor.checked_add(1)?, 0])),
    },
    Method { name: "IncPatch", parameters: &[], call: |this, _| release(this, next_patch) },
    Method { name: "SetPrerelease", parameters: &[Parameter::String], call: set_prerelease },
    Method { name: "SetMetadata", parameters: &[Parameter::String], call: set_metadata },
];

fn object(value: &Value) -> Result<&VersionObject, String> {
    value.as_object().ok_or_else(|| format!("expected {POINTER}; got {}", value.type_name()))
}

fn version(value: &Value) -> Result<&Version, String> {
    Ok(&object(value)?.version)
}

fn order(this: &Value, arguments: &[Value]) -> Result<Ordering, String> {
    Ok(version(this)?.cmp(version(&arguments[0])?))
}

fn derived(version: Version) -> Value {
    Value::object(VersionObject { version, original: Str::default(), is_pointer: false })
}

fn release(this: &Value, numbers: fn(&Version) -> Option<[u64; 3]>) -> Result<Value, String> {
    let [major, minor, patch] = numbers(version(this)?).ok_or("version increment would overflow uint64")?;
    Ok(derived(Version { major, minor, patch, ..Version::default() }))
}

/// Returns the numbers of the next patch version. For a pre-release, that is its own release.
fn next_patch(version: &Version) -> Option<[u64; 3]> {
    Some([version.major, version.minor, version.patch.checked_add(version.prerelease.is_empty().into())?])
}

fn set_prerelease(this: &Value, arguments: &[Value]) -> Result<Value, String> {
    let text = arguments[0].as_str().filter(|text| is_prerelease(text)).ok_or("invalid prerelease string")?;
    Ok(derived(Version { prerelease: text.to_owned(), ..version(this)?.clone() }))
}

fn set_metadata(this: &Value, arguments: &[Value]) -> Result<Value, String> {
    let text = arguments[0].as_str().filter(|text| is_metadata(text)).ok_or("invalid metadata string")?;
    Ok(derived(Version { metadata: text.to_owned(), ..version(this)?.clone() }))
}
