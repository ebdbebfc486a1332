//! This module finds the fields in which Kustomize names files, matching their names as Kustomize does.

use std::fmt::Write;

use serde_json::Value as Json;

use crate::source::error::{Error, Result};

pub type Fields = serde_json::Map<String, Json>;

/// This pairs the path of a field with what its strings refer to. A list on the path stands for each of its items.
pub type Reference = (&'static [&'static str], Referent);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Referent {
    /// Names a file of YAML or JSON.
    File,
    EnvFile,
    /// Names a file whose bytes are the data, as `path` or `key=path`.
    KeyedFile,
    /// Names the file or URL of a patch.
    PatchFile,
    /// Works like `PatchFile`, but the entry is dropped if the patch is a template that renders nothing.
    Patch,
    /// Works like `Patch`, or holds the patch itself.
    PatchOrText,
    /// Holds the patch itself, and names no file.
    Text,
    /// Names a file, a folder with a kustomization, or the URL of either.
    Resource,
}

/// These fields of a kustomization name files. The modules `helm` and `plugins` handle further fields.
pub const IN_KUSTOMIZATION: &[Reference] = &[
    (&["resources"], Referent::Resource),
    (&["bases"], Referent::Resource),
    (&["components"], Referent::Resource),
    (&["crds"], Referent::File),
    (&["configurations"], Referent::File),
    (&["openapi", "path"], Referent::File),
    (&["configMapGenerator", "files"], Referent::KeyedFile),
    (&["configMapGenerator", "envs"], Referent::EnvFile),
    (&["configMapGenerator", "env"], Referent::EnvFile),
    (&["secretGenerator", "files"], Referent::KeyedFile),
    (&["secretGenerator", "envs"], Referent::EnvFile),
    (&["secretGenerator", "env"], Referent::EnvFile),
    (&["patches", "path"], Referent::Patch),
    (&["patches", "patch"], Referent::Text),
    (&["patchesJson6902", "path"], Referent::Patch),
    (&["patchesStrategicMerge"], Referent::PatchOrText),
    (&["replacements", "path"], Referent::File),
];

/// Returns the fields that name files in a built-in plugin other than Helm's, or `None` for an unknown kind.
pub fn in_plugin(kind: &str) -> Option<&'static [Reference]> {
    Some(match kind {
        "ConfigMapGenerator" | "SecretGenerator" => {
            &[(&["files"], Referent::KeyedFile), (&["envs"], Referent::EnvFile), (&["env"], Referent::EnvFile)]
        }
        "PatchTransformer" => &[(&["path"], Referent::PatchFile), (&["patch"], Referent::Text)],
        "PatchJson6902Transformer" => &[(&["path"], Referent::PatchFile)],
        "PatchStrategicMergeTransformer" => &[(&["paths"], Referent::PatchOrText), (&["patches"], Referent::Text)],
        "ReplacementTransformer" => &[(&["replacements", "path"], Referent::File)],
        "ValueAddTransformer" => &[(&["targetFilePath"], Referent::File)],
        "AnnotationsTransformer"
        | "HashTransformer"
        | "IAMPolicyGenerator"
        | "ImageTagTransformer"
        | "LabelTransformer"
        | "NamespaceTransformer"
        | "PrefixSuffixTransformer"
        | "PrefixTransformer"
        | "ReplicaCountTransformer"
        | "SuffixTransformer" => &[],
        _ => return None,
    })
}

/// Replaces each string at `path`. Where `replace` returns `None`, the list item around the string is removed. Returns
/// whether `fields` itself is to stay.
pub fn rewrite(
    fields: &mut Fields,
    path: &[&str],
    replace: &mut dyn FnMut(&str) -> Result<Option<String>>,
) -> Result<bool> {
    let Some((name, rest)) = path.split_first() else { return Ok(true) };
    let Some(mut value) = take(fields, name)? else { return Ok(true) };
    let mut visit = |value: &mut Json| match value {
        Json::Object(inner) => rewrite(inner, rest, replace),
        Json::String(text) if rest.is_empty() && !text.is_empty() => {
            let Some(new) = replace(text)? else { return Ok(false) };
            *text = new;
            Ok(true)
        }
        _ => Ok(true),
    };
    let stays = if let Json::Array(items) = &mut value {
        for mut item in std::mem::take(items) {
            if visit(&mut item)? {
                items.push(item);
            }
        }
        true
    } else {
        visit(&mut value)?
    };
    fields.insert((*name).to_owned(), value);
    Ok(stays)
}

/// Removes a field, in whichever case it is written. Null counts as absent.
pub fn take(fields: &mut Fields, name: &str) -> Result<Option<Json>> {
    let spellings: Vec<String> = fields.keys().filter(|key| is_spelling_of(name, key)).cloned().collect();
    match spellings.as_slice() {
        [] => Ok(None),
        [key] => Ok(fields.remove(key).filter(|value| !value.is_null())),
        [first, second, ..] => Err(Error::new(format!("`{first}` and `{second}` are one field: keep one of them"))),
    }
}

/// Removes a field and checks its type.
pub fn take_as<T: serde::de::DeserializeOwned + Default>(fields: &mut Fields, name: &str) -> Result<T> {
    let Some(value) = take(fields, name)? else { return Ok(T::default()) };
    serde_json::from_value(value).map_err(|error| Error::at(name, error))
}

/// Compares field names as Go does, by Unicode's case folding, which also maps two other letters to `s` and `k`.
fn is_spelling_of(name: &str, key: &str) -> bool {
    let fold = |letter: char| match letter {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        other => other.to_ascii_lowercase(),
    };
    key.chars().map(fold).eq(name.chars().map(fold))
}

/// Writes the fields as one line of ASCII that every version of YAML reads alike. `/` is escaped, because Kustomize
/// treats an inline configuration that it cannot use as a path.
pub fn to_yaml(fields: Fields) -> String {
    let mut yaml = String::new();
    for character in Json::Object(fields).to_string().chars() {
        match character {
            '/' => yaml.push_str("\\x2f"),
            ' '..='~' => yaml.push(character),
            other => _ = write!(yaml, "\\U{:08x}", u32::from(other)),
        }
    }
    yaml
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rewritten(fields: Json, path: &[&str]) -> Result<Json> {
        let mut fields: Fields = serde_json::from_value(fields).unwrap();
        rewrite(&mut fields, path, &mut |text| Ok((text != "empty").then(|| text.to_uppercase())))?;
        Ok(Json::Object(fields))
    }

    #[test]
    fn fields_are_found_in_any_case() {
        for key in ["resources", "RESOURCES", "re\u{17f}ources"] {
            assert_eq!(rewritten(json!({key: ["a"]}), &["resources"]), Ok(json!({"resources": ["A"]})));
        }
    }

    #[test]
    fn two_spellings_of_a_field_are_refused() {
        assert!(rewritten(json!({"crds": ["a"], "CRDs": ["b"]}), &["crds"]).is_err());
    }

    #[test]
    fn an_entry_goes_with_its_path() {
        let patches = json!({"patches": [{"path": "empty", "target": {}}, {"path": "a"}, {"patch": "b"}]});
        assert_eq!(rewritten(patches, &["patches", "path"]), Ok(json!({"patches": [{"path": "A"}, {"patch": "b"}]})));
    }

    #[test]
    fn what_is_written_reads_back_the_same() {
        let fields = json!({"a/b": ["yes", "\\/", "\u{85}\u{7f}\u{2028}é😀\n", 1.5, 7, null]});
        let yaml = to_yaml(serde_json::from_value(fields.clone()).unwrap());
        assert!(yaml.is_ascii() && !yaml.contains('/'));
        assert_eq!(serde_yaml::from_str::<Json>(&yaml).unwrap(), fields);
    }
}
