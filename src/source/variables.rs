//! This module expands the variables that parameters can name, such as `$ARGOCD_APP_NAME`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The variables are given with the render, and never come from the process's environment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Variables(pub BTreeMap<String, String>);

impl Variables {
    /// Fills in `$NAME` and `${NAME}` as Go's `os.Expand` does. An unknown name gives nothing, and `$$` a dollar sign.
    pub fn expand(&self, text: &str) -> String {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('$') {
            let (name, after) = split_name(after);
            expanded += before;
            expanded += match name {
                None | Some("$") => "$",
                Some(name) => self.0.get(name).map_or("", String::as_str),
            };
            rest = after;
        }
        expanded + rest
    }

    /// Returns whether the text names one of the variables.
    pub fn occur_in(&self, text: &str) -> bool {
        text.split('$').skip(1).any(|after| split_name(after).0.is_some_and(|name| self.0.contains_key(name)))
    }
}

/// Returns the name that follows a dollar sign, if one does, and the text after it.
fn split_name(text: &str) -> (Option<&str>, &str) {
    if let Some(braced) = text.strip_prefix('{') {
        let (name, rest) = braced.split_once('}').unwrap_or(("", braced));
        return (Some(name), rest);
    }
    let is_special = text.starts_with(|first: char| first.is_ascii_digit() || "*#$@!?-".contains(first));
    let word_end = text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_');
    let (name, rest) = text.split_at(if is_special { 1 } else { word_end.unwrap_or(text.len()) });
    ((!name.is_empty()).then_some(name), rest)
}
