//! The fields in which Kustomize names files, found as it finds them.

use std::fmt::Write;

use serde_json::Value as Json;

use crate::source::error::{Error, Result};

pub type Fields = serde_json::Map<String, Json>;

/// The way to some strings, where a list on the way stands for each of its items, and what the strings name.
pub type Reference = (&'static [&'static str], Names);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Names {
    /// A file of YAML or JSON.
    File,
    EnvFile,
    /// `path` or `key=path`, of a file whose bytes are the data.
    KeyedFile,
    /// The file or URL of a patch.
    PatchFile,
    /// The same, but its entry is dropped if it is a template that gives nothing.
    Patch,
    /// The same, or the patch itself.
    PatchOrText,
    /// No file, but the patch itself.
    Text,
    /// A file, a folder with a kustomization, or the URL of either.
    Resource,
}

/// Besides these, `helm` and `plugins` have fields of their own.
pub const IN_KUSTOMIZATION: &[Reference] = &[
    (&["resources"], Names::Resource),
    (&["bases"], Names::Resource),
    (&["components"], Names::Resource),
    (&["crds"], Names::File),
    (&["configurations"], Names::File),
    (&["openapi", "path"], Names::File),
    (&["configMapGenerator", "files"], Names::KeyedFile),
    (&["configMapGenerator", "envs"], Names::EnvFile),
    (&["configMapGenerator", "env"], Names::EnvFile),
    (&["secretGenerator", "files"], Names::KeyedFile),
    (&["secretGenerator", "envs"], Names::EnvFile),
    (&["secretGenerator", "env"], Names::EnvFile),
    (&["patches", "path"], Names::Patch),
    (&["patches", "patch"], Names::Text),
    (&["patchesJson6902", "path"], Names::Patch),
    (&["patchesStrategicMerge"], Names::PatchOrText),
    (&["replacements", "path"], Names::File),
];

/// The references of a built-in plugin other than Helm's, or `None` for a kind that we cannot vouch for.
pub fn in_plugin(kind: &str) -> Option<&'static [Reference]> {
    Some(match kind {
        "ConfigMapGenerator" | "SecretGenerator" => {
            &[(&["files"], Names::KeyedFile), (&["envs"], Names::EnvFile), (&["env"], Names::EnvFile)]
        }
        "PatchTransformer" => &[(&["path"], Names::PatchFile), (&["patch"], Names::Text)],
        "PatchJson6902Transformer" => &[(&["path"], Names::PatchFile)],
        "PatchStrategicMergeTransformer" => &[(&["paths"], Names::PatchOrText), (&["patches"], Names::Text)],
        "ReplacementTransformer" => &[(&["replacements", "path"], Names::File)],
        "ValueAddTransformer" => &[(&["targetFilePath"], Names::File)],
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

/// Replaces each string at the end of `way`. Where `replace` gives `None`, the list item around the string goes.
/// Returns whether `fields` itself is to stay.
pub fn rewrite(
    fields: &mut Fields,
    way: &[&str],
    replace: &mut dyn FnMut(&str) -> Result<Option<String>>,
) -> Result<bool> {
    let Some((name, rest)) = way.split_first() else { return Ok(true) };
    let Some(mut value) = take(fields, name)? else { return Ok(true) };
    let mut visit = |value: &mut Json| match value {
        Json::Object(inner) => rewrite(inner, rest, replace),
        Json::String(text) if rest.is_empty() && !text.is_empty() => {
            Ok(replace(text)?.map(|new| *text = new).is_some())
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

/// Go matches field names by Unicode's case folding, which also joins two other letters to `s` and `k`.
fn is_spelling_of(name: &str, key: &str) -> bool {
    let fold = |letter: char| match letter {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        other => other.to_ascii_lowercase(),
    };
    key.chars().map(fold).eq(name.chars().map(fold))
}

/// One line of ASCII that every version of YAML reads alike. It has no `/`, because Kustomize tries an inline
/// configuration that it cannot use as a path.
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

    fn rewritten(fields: Json, way: &[&str]) -> Result<Json> {
        let mut fields: Fields = serde_json::from_value(fields).unwrap();
        rewrite(&mut fields, way, &mut |text| Ok((text != "empty").then(|| text.to_uppercase())))?;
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
