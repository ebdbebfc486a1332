//! Each value stays in its place, however the source changes.

use std::collections::BTreeSet;

use serde_json::json;

use super::{INPUT, Release, deployment, input, mark, secret};

/// Asserts that the keys of the first Secret keep their values in the second, and that no two keys have the same.
#[track_caller]
fn assert_survives(before: &str, after: &str) {
    let mut release = Release::of(before);
    release.sync();
    let old = release.secret("keys");
    release.edit(after);
    release.sync();
    let new = release.secret("keys");
    for (key, value) in &old {
        assert_eq!(new.get(key), Some(value), "{key} of {before}\nin {after}");
    }
    assert_eq!(new.values().collect::<BTreeSet<_>>().len(), new.len(), "{new:?}");
}

#[test]
fn every_function_survives_a_draw_above_and_a_new_order() {
    for call in [
        "randAlphaNum 20",
        "randAlpha 6",
        "randAscii 20",
        "randBytes 20",
        "randInt 1 999999999",
        "uuidv4",
        r#"shuffle "abcdefghijklmnop""#,
        "randAlphaNum 20 | sha256sum",
        "randAlphaNum 20 | lower | trunc 12",
        "randAlphaNum 20 | b64enc | b64enc",
        r#"encryptAES "key" "text""#,
        r#"genPrivateKey "ecdsa""#,
    ] {
        // The calls look alike, so that only their places tell them apart.
        let with_keys = |keys: &[&str]| {
            let lines: Vec<_> = keys.iter().map(|key| format!("{key}:\n    {{{{ {call} | quote }}}}")).collect();
            secret(&lines.iter().map(String::as_str).collect::<Vec<_>>())
        };
        assert_survives(&with_keys(&["a", "b"]), &format!("# A comment.{}", with_keys(&["new", "b", "a"])));
    }
}

/// Asserts that a dozen keys with this call keep their values when another is added above them.
#[track_caller]
fn assert_many_survive(call: &str) {
    let keys: Vec<String> = ('a'..='l').map(String::from).collect();
    let with_keys = |keys: &[String]| {
        let line = |key| format!("{key}:\n    {{{{ {call} | quote }}}}");
        secret(&[&keys.iter().map(line).collect::<Vec<_>>().join("\n  ")])
    };
    let mut release = Release::of(&with_keys(&keys));
    release.sync();
    let before = release.secret("keys");
    release.edit(&with_keys(&[&["new".to_owned()], &keys[..]].concat()));
    release.sync();
    let mut after = release.secret("keys");
    after.remove("new");
    assert_eq!(after, before, "{call}");
}

#[test]
fn values_of_few_possibilities_survive_a_draw_above() {
    // A probe that left it to chance would draw some of these again, and find no place for them.
    for call in ["randInt 0 2", "randNumeric 1", "randAlpha 1 | lower", r#"shuffle "ab""#] {
        assert_many_survive(call);
    }
}

#[test]
fn values_that_a_transformation_only_sometimes_changes_survive_a_draw_above() {
    for call in ["randAlpha 12 | title", r#"randBytes 32 | replace "/" "_""#] {
        assert_many_survive(call);
    }
}

#[test]
fn short_values_from_a_loop_over_numbers_stay_with_their_keys() {
    let with_keys = |keys: &str| {
        let start = format!("{{{{ $keys := splitList `,` `{keys}` }}}}");
        start + &secret(&["{{ range until (len $keys) }}", "{{ index $keys . }}: x{{ randAlpha 6 }}", "{{ end }}"])
    };
    assert_survives(&with_keys("a,b,c"), &with_keys("new,c,a,b"));
}

#[test]
fn numbers_of_different_lengths_stay_on_their_lines() {
    let with_jobs = |jobs: &str| {
        let lines: String = jobs.chars().map(|job| format!("\n    job {job} {{{{\n randInt 0 20 }}}}")).collect();
        secret(&[&format!("crontab: |{lines}")])
    };
    let mut release = Release::of(&with_jobs("abcdefghijkl"));
    release.sync();
    let before = release.secret("keys")["crontab"].clone();
    release.edit(&with_jobs("nabcdefghijkl"));
    release.sync();
    assert_eq!(release.secret("keys")["crontab"].split_once('\n').unwrap().1, before);
}

#[test]
fn hashes_in_an_annotation_of_a_secret_stay_on_their_lines() {
    let with_users = |users: &[&str]| {
        let line = |user| format!("\n      {user}: {{{{\n randAlpha 20 | sha256sum }}}}");
        let lines: String = users.iter().map(line).collect();
        format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: keys\n  annotations:\n    hashes: |{lines}\n")
    };
    let hashes = |release: &mut Release| {
        release.sync();
        release.object("Secret", "keys")["metadata"]["annotations"]["hashes"].as_str().unwrap().to_owned()
    };
    let mut release = Release::of(&with_users(&["ann", "bob"]));
    let before = hashes(&mut release);
    release.edit(&with_users(&["cat", "ann", "bob"]));
    assert_eq!(hashes(&mut release).split_once('\n').unwrap().1, before);
}

#[test]
fn a_value_survives_when_its_call_is_rewritten() {
    let before = secret(&["a: x{{ randAlphaNum 20 }}", "b: x{{ randAlphaNum 20 }}"]);
    let helper = r#"{{ define "password" }}{{ randAlphaNum 32 }}{{ end }}"#;
    for after in [
        helper.to_owned() + &secret(&[r#"b: x{{ include "password" . }}"#, r#"a: x{{ include "password" . }}"#]),
        "{{ $b := randAlpha 20 }}{{ $a := uuidv4 }}".to_owned() + &secret(&["a: x{{ $a }}", "b: x{{ $b }}"]),
        secret(&[r#"{{ range list "new" "b" "a" }}"#, "{{ . }}: x{{ randAlphaNum 20 }}", "{{ end }}"]),
    ] {
        assert_survives(&before, &after);
    }
}

#[test]
fn variables_that_trade_names_do_not_trade_values() {
    let draws = "{{ $one := randAlphaNum 20 }}\n{{ $two := randAlphaNum 20 }}".to_owned();
    assert_survives(
        &(draws.clone() + &secret(&["a: x{{ $one }}", "b: x{{ $two }}"])),
        &(draws + &secret(&["a: x{{ $two }}", "b: x{{ $one }}"])),
    );
}

#[test]
fn a_password_of_many_draws_survives() {
    let helper =
        r#"{{ define "hex" }}{{ range until 24 }}{{ mod (randNumeric 4 | atoi) 16 | printf "%x" }}{{ end }}{{ end }}"#;
    let line = |key| format!("{key}:\n    x{{{{ include \"hex\" . }}}}");
    let [a, b, new] = ["a", "b", "new"].map(line);
    assert_survives(&(helper.to_owned() + &secret(&[&a, &b])), &(helper.to_owned() + &secret(&[&new, &b, &a])));
}

#[test]
fn a_new_draw_does_not_get_the_value_that_a_lookup_keeps() {
    let start = "{{ $live := lookup \"v1\" \"Secret\" \"team-a\" \"keys\" }}".to_owned();
    let line =
        |key| format!("{key}: {{{{ dig \"data\" \"{key}\" \"\" $live | b64dec | default (\n    randAlpha 20) }}}}");
    let [a, new] = ["a", "new"].map(line);
    assert_survives(&(start.clone() + &secret(&[&a])), &(start + &secret(&[&new, &a])));
}

#[test]
fn the_settings_of_a_file_keep_their_values_by_section() {
    let with_sections = |names: &[&str]| {
        let sections: String =
            names.iter().map(|name| format!("\n    [{name}]\n    key = {{{{ randAlpha 20 }}}}")).collect();
        secret(&[&format!("app.ini: |{sections}")])
    };
    let mut release = Release::of(&with_sections(&["a", "b"]));
    release.sync();
    let before = release.secret("keys")["app.ini"].clone();
    release.edit(&with_sections(&["new", "a", "b"]));
    release.sync();
    assert!(release.secret("keys")["app.ini"].ends_with(&before));
}

#[test]
fn a_value_survives_a_move_to_another_file_and_a_new_name_of_its_secret() {
    let template = secret(&["a: x{{ randAlphaNum 20 }}"]);
    let mut release = Release::of(&template);
    release.sync();
    let first = release.secret("keys");
    release.edit("");
    release.folder.write("app/templates/b.yaml", &template);
    release.sync();
    release.folder.write("app/templates/b.yaml", template.replace("keys", "renamed"));
    release.sync();
    assert_eq!(release.secret("renamed"), first);
}

#[test]
fn a_revert_brings_back_a_value_that_had_left_the_output() {
    let template = secret(&["a: x{{ randAlphaNum 20 }}"]);
    let mut release = Release::of(&template);
    release.sync();
    let first = release.secret("keys");
    for template in [&secret(&["b: fixed"]), &secret(&["a: chosen"]), &template] {
        release.edit(template);
        release.sync();
    }
    assert_eq!(release.secret("keys"), first);
}

#[test]
fn values_follow_their_users_through_a_looked_up_list() {
    let go = secret(&[
        &format!("{{{{ range splitList \",\" {INPUT}.users }}}}"),
        "{{ . }}: x{{ randAlpha 20 }}",
        "{{ end }}",
    ]);
    let users = r#"(splitList "," (fromConfigMap "team-a" "input" "users"))"#;
    let handlebars = secret(&[&format!("{{{{#each {users}}}}}"), "{{this}}: x{{randAlpha 20}}", "{{/each}}"]);
    for file in [("app/a.yaml", &*go), ("app/a.yaml.hbs", &*handlebars)] {
        let mut release = Release::with(&[file]);
        release.put(input(json!({"users": "ann,bob"})));
        release.sync();
        let before = release.secret("keys");
        release.put(input(json!({"users": "bob,cat"})));
        release.sync();
        let after = release.secret("keys");
        assert_eq!(after["bob"], before["bob"], "{}", file.0);
        assert!(!before.values().any(|value| *value == after["cat"]), "{}", file.0);
    }
}

#[test]
fn a_hash_is_made_again_only_when_its_password_changes() {
    let with = |password| secret(&[&format!("users: {{{{ htpasswd \"ann\" \"{password}\" }}}}")]);
    let mut release = Release::of(&with("first"));
    release.sync();
    let first = release.secret("keys");
    release.edit(&format!("# A comment.{}", with("first")));
    release.sync();
    assert_eq!(release.secret("keys"), first);
    release.edit(&with("second"));
    release.sync();
    assert!(bcrypt::verify("second", release.secret("keys")["users"].strip_prefix("ann:").unwrap()).unwrap());
}

#[test]
fn what_only_marks_a_pod_template_or_names_a_job_is_new_at_each_revision() {
    let job = "\n---\n{apiVersion: batch/v1, kind: Job, metadata: {name: migrate-{{ randAlpha 6 | lower }} } }";
    let job_name = |release: &Release| release.live.keys().find(|(kind, _)| kind == "Job").unwrap().1.clone();
    for call in ["randAlphaNum 5", "uuidv4", "randAlphaNum 20 | sha256sum", "now | date \"15:04:05.000000\""] {
        let template =
            deployment(&format!("{{{{ {call} | quote }}}}")) + job + &secret(&["a: x{{ randAlpha 5 | lower }}"]);
        let mut release = Release::of(&template);
        release.sync();
        let before = (mark(&mut release), job_name(&release), release.secret("keys"));
        release.folder.write("app/values.yaml", "changed: true");
        release.sync();
        assert_ne!(mark(&mut release), before.0, "{call}");
        assert_ne!(job_name(&release), before.1);
        assert_eq!(release.secret("keys"), before.2);
    }
}

#[test]
fn a_password_stays_though_it_also_marks_a_pod_template() {
    let start = "{{ $word := randAlphaNum 20 }}".to_owned() + &deployment("x{{ $word }}");
    let template = start + &secret(&["a: x{{ sha256sum $word }}"]);
    assert_survives(&template, &format!("{template}# A comment."));
}

#[test]
fn the_checksum_of_a_file_changes_only_with_that_file() {
    let mut release = Release::of(&secret(&["a: x{{ randAlphaNum 20 }}"]));
    let checksum = r#"x{{ include (print .Template.BasePath "/a.yaml") . | sha256sum }}"#;
    release.folder.write("app/templates/web.yaml", deployment(checksum));
    release.sync();
    let first = mark(&mut release);
    release.folder.write("app/values.yaml", "changed: true");
    release.sync();
    assert_eq!(mark(&mut release), first);
}

/// Returns a template that repeats `entry` for each looked-up user, with `USER` and `PASSWORD` filled in.
fn entries(start: &str, entry: &str) -> String {
    let entry = entry.replace("USER", "{{ . }}").replace("PASSWORD", "p{{ randAlphaNum 16 }}");
    format!("{start}{{{{- range splitList \",\" {INPUT}.users }}}}\n{entry}\n{{{{- end }}}}\n")
}

/// Syncs with these users, and returns their passwords in the same order.
fn passwords_for(release: &mut Release, users: &str) -> Vec<String> {
    release.put(input(json!({"users": users})));
    release.sync();
    let text = match release.object("Secret", "keys")["users"].clone() {
        serde_json::Value::Null => release.secret("keys")["file"].clone(),
        users => users.to_string(),
    };
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    words.filter(|word| word.len() == 17).map(str::to_owned).collect()
}

#[test]
fn entries_that_only_their_neighbours_name_do_not_trade_values() {
    let file = secret(&["file: |"]);
    let list = secret(&["a: b"]) + "users:\n";
    // With some forms, a new user can be told from one who was renamed, and gets no password that another has had.
    for (template, knows_names) in [
        (entries(&list, "- {username: USER, password: PASSWORD, salt: {{ randAlpha 12 }}}"), true),
        (entries(&list, "- {login: {user: USER}, auth: {password: PASSWORD}}"), true),
        (entries(&file, "    create user USER with password 'PASSWORD';"), true),
        (entries(&file, "    - password: PASSWORD\n      name: USER"), false),
        (entries(&file, "    [[users]]\n    name = \"USER\"\n    password = \"PASSWORD\""), false),
        (entries(&file, "    {\n      \"password\": \"PASSWORD\",\n      \"name\": \"USER\"\n    },"), false),
    ] {
        let mut release = Release::of(&template);
        let [ann, bob]: [String; 2] = passwords_for(&mut release, "ann,bob").try_into().unwrap();
        let three = passwords_for(&mut release, "cat,ann,bob");
        assert_eq!(three[1..], [&*ann, &bob], "{template}");
        let cat = &three[0];
        assert!(*cat != ann && *cat != bob, "{template}");
        assert_eq!(passwords_for(&mut release, "bob,cat,ann"), [&*bob, cat, &ann], "{template}");
        let replaced = passwords_for(&mut release, "dan,cat,ann");
        assert_eq!(replaced[1..], [&**cat, &ann], "{template}");
        assert!(!knows_names || replaced[0] != bob, "{template}");
    }
}

#[test]
fn entries_with_hashes_do_not_trade_values_when_their_calls_look_alike() {
    let file = secret(&["file: |"]);
    let list = secret(&["a: b"]) + "users:\n";
    for (start, entry) in [
        (&file, "    user USER p{{ $word }} {{ sha256sum $word }}"),
        (&file, "    user USER p{{ $word }} {{ print `login:` $word | b64enc }}"),
        (&file, "    p{{ sha256sum $word | trunc 16 }} USER"),
        (&file, "    - hash: p{{ lower $word }}\n      name: USER"),
        (&list, "- {username: USER, password: p{{ $word }}, hash: x{{ sha1sum $word }}}"),
        (&list, "- {username: USER, hash: p{{ sha256sum $word | trunc 16 }}}"),
    ] {
        let written_out = |users: &str| -> String {
            let draw = "{{- $word := randAlphaNum 16 }}";
            users.split(',').map(|user| format!("{draw}\n{}\n", entry.replace("USER", user))).collect()
        };
        let by_number = |users: &str| {
            let entry = entry.replace("USER", &format!("{{{{ index (splitList `,` `{users}`) . }}}}"));
            let count = users.split(',').count();
            format!("{{{{- range until {count} }}}}{{{{ $word := randAlphaNum 16 }}}}\n{entry}\n{{{{- end }}}}\n")
        };
        for entries in [&written_out as &dyn Fn(&str) -> String, &by_number] {
            let mut release = Release::of("");
            let mut passwords = |users: &str| {
                release.edit(&format!("{start}{}", entries(users)));
                passwords_for(&mut release, "")
            };
            let [ann, bob]: [String; 2] = passwords("ann,bob").try_into().unwrap();
            let three = passwords("cat,ann,bob");
            assert_eq!(three[1..], [&*ann, &bob], "{}", entries("ann"));
            assert_eq!(passwords("bob,cat"), [&*bob, &three[0]], "{}", entries("ann"));
        }
    }
}

#[test]
fn a_named_entry_keeps_its_password_when_all_else_about_it_changes() {
    let mut release = Release::of(&secret(&[
        "first: {{ $passwords := list }}{{ range .Values.users }}",
        "  {{- $passwords = append $passwords (print `p` (randAlphaNum 16)) }}{{ end }}{{ first $passwords }}",
        "file: |",
        "{{- range $index, $user := .Values.users }}",
        "  user {{ .name }} on >{{ index $passwords $index }} {{ .rights }}",
        "{{- end }}",
    ]));
    let mut passwords = |users: &str| {
        release.folder.write("app/values.yaml", format!("users: [{users}]"));
        passwords_for(&mut release, "")
    };
    let before = passwords("{name: ann, rights: get set}, {name: bob, rights: all}");
    assert_eq!(passwords("{name: ann, rights: all}, {name: bob, rights: get set}"), before);
    let after = passwords("{name: cat, rights: all}, {name: ann, rights: none}, {name: bob, rights: get set}");
    assert_eq!(after[1..], before);
}

#[test]
fn like_entries_keep_their_passwords_when_they_are_edited_in_place() {
    let password = "password: p{{ randAlphaNum 16 }}";
    let url = "postgres://app:p{{ randAlphaNum 16 }}";
    for [before, after] in [
        ["9090", "80"].map(|port| format!("- url: http://a:{port}\n  {password}\n- url: http://b\n  {password}")),
        ["one", "three"].map(|host| format!("- {url}@{host}\n- {url}@two")),
        ["db:\n  {}\ncache:\n  {}", "all:\n  db:\n    {}\n  cache:\n    {}"].map(|file| file.replace("{}", password)),
    ] {
        let template = |file: String| secret(&["file: |", &format!("  {}", file.replace('\n', "\n    "))]);
        let mut release = Release::of(&template(before));
        let passwords = passwords_for(&mut release, "");
        assert_eq!(passwords.len(), 2);
        release.edit(&template(after.clone()));
        assert_eq!(passwords_for(&mut release, ""), passwords, "{after}");
    }
}

#[test]
fn transformed_values_in_one_tpl_string_stay_with_their_keys() {
    for draw in ["randAlphaNum 10 | lower", "include `password` ."] {
        let template = |keys: &[&str]| {
            let lines: String = keys.iter().map(|key| format!("{key}: x{{{{ {draw} }}}}\n")).collect();
            let helper = "{{ define `password` }}{{ randAlpha 1 }}{{ randAlphaNum 9 | lower }}{{ end }}".to_owned();
            helper + &secret(&[&format!("{{{{- tpl {lines:?} . | nindent 2 }}}}")])
        };
        assert_survives(&template(&["db", "redis"]), &template(&["admin", "db", "redis"]));
    }
}

#[test]
fn a_new_secret_does_not_get_the_value_of_a_guarded_one_with_the_same_line() {
    let line = secret(&["a: x{{ randAlphaNum 20 }}"]);
    let guarded = format!(r#"{{{{ if not (lookup "v1" "Secret" "team-a" "keys") }}}}{line}{{{{ end }}}}"#);
    let mut release = Release::of(&guarded);
    release.sync();
    let first = release.secret("keys");
    release.edit(&(guarded + &line.replace("keys", "guest")));
    release.sync();
    assert_eq!(release.secret("keys"), first);
    assert_ne!(release.secret("guest"), first);
}
