//! This module parses and matches label selectors, in the syntax of `kubectl --selector`.

/// Matches labels that meet all of its requirements. The empty selector matches everything.
#[derive(Debug)]
pub struct Selector<'a>(Vec<(&'a str, Test<'a>)>);

#[derive(Debug)]
enum Test<'a> {
    Present,
    Absent,
    In(Vec<&'a str>),
    NotIn(Vec<&'a str>),
    Above(i64),
    Below(i64),
}

impl<'a> Selector<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self(Vec::new()));
        }
        let mut in_set = false;
        let parts = text.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        let requirements = parts.map(str::trim).map(|part| {
            requirement(part).ok_or_else(|| {
                format!("{part:?} is no label selector. Write key=value, key!=value, key in (a,b), key or !key")
            })
        });
        requirements.collect::<Result<_, _>>().map(Self)
    }

    /// Returns each label that a matching object must have: its key, and its possible values if they are named.
    pub fn needed_labels(&self) -> impl Iterator<Item = (&'a str, Option<&[&'a str]>)> {
        self.0.iter().filter_map(|(key, test)| match test {
            Test::In(values) => Some((*key, Some(values.as_slice()))),
            Test::Present | Test::Above(_) | Test::Below(_) => Some((*key, None)),
            Test::Absent | Test::NotIn(_) => None,
        })
    }

    pub fn matches<'l>(&self, label: impl Fn(&str) -> Option<&'l str>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = label(key);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::Present => value.is_some(),
                Test::Absent => value.is_none(),
                Test::In(values) => value.is_some_and(|value| values.contains(&value)),
                Test::NotIn(values) => !value.is_some_and(|value| values.contains(&value)),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

fn requirement(text: &str) -> Option<(&str, Test<'_>)> {
    if let Some(key) = text.strip_prefix('!').map(str::trim_start) {
        return is_key(key).then_some((key, Test::Absent));
    }
    let key_end = text.find(|character: char| character.is_whitespace() || "!=<>(".contains(character));
    let (key, rest) = text.split_at(key_end.unwrap_or(text.len()));
    let rest = rest.trim_start();
    let test = if rest.is_empty() {
        Test::Present
    } else if let Some(operand) = rest.strip_prefix("!=") {
        Test::NotIn(vec![value(operand)?])
    } else if let Some(operand) = rest.strip_prefix("==").or_else(|| rest.strip_prefix('=')) {
        Test::In(vec![value(operand)?])
    } else if let Some(operand) = rest.strip_prefix('>') {
        Test::Above(value(operand)?.parse().ok()?)
    } else if let Some(operand) = rest.strip_prefix('<') {
        Test::Below(value(operand)?.parse().ok()?)
    } else if let Some(operand) = rest.strip_prefix("notin") {
        Test::NotIn(set(operand)?)
    } else {
        Test::In(set(rest.strip_prefix("in")?)?)
    };
    is_key(key).then_some((key, test))
}

fn set(text: &str) -> Option<Vec<&str>> {
    text.trim_start().strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect()
}

fn value(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| text.is_empty() || is_word(text, 63))
}

fn is_key(text: &str) -> bool {
    match text.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(text, 63),
    }
}

fn is_word(text: &str, longest: usize) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|character| alphanumeric(character) || "-_.".contains(character))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(selector: &str) -> Option<bool> {
        let labels = [("app", "web"), ("example.com/tier", "3"), ("blank", "")];
        let label = |key: &str| labels.iter().find(|(name, _)| *name == key).map(|(_, value)| *value);
        Selector::parse(selector).ok().map(|selector| selector.matches(label))
    }

    #[test]
    fn selectors_match_as_in_kubernetes() {
        let matching = ["", " ", "app", "!db", "app=web", " app == web ", "db!=x", "blank=", "app in (db, web),blank"];
        let also = ["db notin(x)", "example.com/tier>2", "example.com/tier < 4", "blank in ()"];
        for selector in matching.into_iter().chain(also) {
            assert_eq!(matches(selector), Some(true), "{selector}");
        }
        for selector in ["db", "!app", "app=db", "app!=web", "app=web,db", "app notin (web)", "app>1", "db="] {
            assert_eq!(matches(selector), Some(false), "{selector}");
        }
        for selector in [",", "app,", "=web", "app=a b", "app in web", "app in (a", "app>x", "!app=web", "a/b/c", "é"]
        {
            assert_eq!(matches(selector), None, "{selector}");
        }
    }
}
