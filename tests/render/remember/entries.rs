//! Entries whose calls look alike keep their values when they move.

use std::collections::BTreeMap;

use serde_json::json;

use super::{INPUT, Release, input, secret};

/// Syncs, and returns each user's value: the word that starts with `x` and is `offset` words after the user's name.
fn values_of(release: &mut Release, users: &str, offset: isize) -> BTreeMap<String, String> {
    release.put(input(json!({"users": users})));
    release.sync();
    let text =
        format!("{:?} {}", release.secret("keys"), release.object("Secret", "keys")["users"]).replace("\\n", " ");
    let names = Vec::from_iter(users.split(','));
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    let words = Vec::from_iter(words.filter(|word| word.starts_with('x') || names.contains(word)));
    let value_of = |name: &str| {
        let position = words.iter().position(|word| *word == name).unwrap_or_else(|| panic!("no {name} in {text}"));
        words[position.checked_add_signed(offset).unwrap()].to_owned()
    };
    names.iter().map(|name| (name.to_string(), value_of(name))).collect()
}

/// Asserts that each user keeps a value while the others come, go and move. `template` gets the users.
#[track_caller]
fn assert_values_follow(template: &dyn Fn(&str) -> String, offset: isize) {
    let mut release = Release::of("");
    let mut before = BTreeMap::new();
    for users in ["ann,bob", "bob,ann", "cat,ann,bob", "ann,bob,cat", "cat,bob", "dan,eve,bob,cat"] {
        release.edit(&template(users));
        let after = values_of(&mut release, users, offset);
        before.retain(|user, _| after.contains_key(user));
        for (user, value) in &before {
            assert_eq!(after[user], *value, "{user} of {users} in {}", template(users));
        }
        before = after;
    }
}

/// Returns the start of a template, an entry with `USER` and `VALUE`, and how far the value is from the user.
fn layouts() -> [(String, &'static str, isize); 5] {
    let file = secret(&["file: |"]);
    [
        (secret(&["a: b"]), "  USER: VALUE", 1),
        (secret(&["a: b"]) + "users:\n", "- {login: USER, password: VALUE}", 1),
        (file.clone(), "    user USER VALUE", 1),
        (file.clone(), "    - password: VALUE\n      name: USER", -1),
        (file, "    [[users]]\n    name = USER\n    password = VALUE", 1),
    ]
}

#[test]
fn a_value_that_is_joined_to_a_word_and_only_sometimes_transformed_follows_its_entry() {
    for call in ["randAlpha 12 | title", "randAlpha 36 | replace `a` `00`"] {
        for (start, entry, offset) in layouts() {
            let entry = entry.replace("VALUE", "x{{ $word }}y");
            let written_out = |user: &str| format!("{{{{- $word := {call} }}}}\n{}\n", entry.replace("USER", user));
            assert_values_follow(
                &|users| start.clone() + &String::from_iter(users.split(',').map(written_out)),
                offset,
            );
        }
    }
}

#[test]
fn hashed_and_short_values_follow_a_looked_up_list_in_a_loop_over_numbers() {
    for call in ["randAlphaNum 16 | sha256sum", "randAlpha 6", "randInt 0 3"] {
        for (start, entry, offset) in layouts() {
            let entry = entry.replace("USER", "{{ index $users . }}").replace("VALUE", &format!("x{{{{ {call} }}}}"));
            let users = format!("{{{{- $users := splitList `,` {INPUT}.users }}}}");
            let template = format!("{start}{users}{{{{ range until (len $users) }}}}\n{entry}\n{{{{- end }}}}\n");
            assert_values_follow(&|_| template.clone(), offset);
        }
    }
}
