//! Globs as Argo CD's library reads them: `*`, `**`, `?`, `[a-z]`, `[!abc]`, `{a,b}` and `\`.

use regex_lite::{Regex, escape};

/// `*` and `?` match no separator. An invalid pattern matches nothing.
pub fn matches(pattern: &str, text: &str, separator: Option<char>) -> bool {
    to_regex(pattern, separator).is_some_and(|regex| regex.is_match(text))
}

fn to_regex(pattern: &str, separator: Option<char>) -> Option<Regex> {
    let literal = |character: char| escape(character.encode_utf8(&mut [0; 4]));
    let any = separator.map_or(".".to_owned(), |separator| format!("[^{}]", literal(separator)));
    let (mut regex, mut open_braces) = (String::new(), 0usize);
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        regex += &match character {
            '*' if characters.next_if_eq(&'*').is_some() => ".*".into(),
            '*' => format!("{any}*"),
            '?' => any.clone(),
            '\\' => literal(characters.next()?),
            '[' => {
                let negation = if characters.next_if_eq(&'!').is_some() { "^" } else { "" };
                let members: Vec<_> = std::iter::from_fn(|| characters.next_if(|next| *next != ']')).collect();
                characters.next()?;
                match members[..] {
                    [] => return None,
                    [low, '-', high] => format!("[{negation}{}-{}]", literal(low), literal(high)),
                    [_, '-', ..] => return None,
                    _ => format!("[{negation}{}]", members.into_iter().map(literal).collect::<String>()),
                }
            }
            '{' => {
                open_braces += 1;
                "(?:".into()
            }
            ',' if open_braces > 0 => "|".into(),
            '}' if open_braces > 0 => {
                open_braces -= 1;
                ")".into()
            }
            _ => literal(character),
        };
    }
    Regex::new(&format!("(?s)^(?:{regex})$")).ok()
}
