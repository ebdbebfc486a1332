//! These tests render `*.hbs` files in a plain folder.

use serde_json::{Value, json};

use crate::support::{Folder, Outcome, config_map};

const STATE: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: blue, labels: {team: a}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: green}}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys, namespace: team-a}, data: {token: czNjcjN0LW1hcmtlcg==, binary: /w==}}
";

const VALUES: &str = "
size: 1000000
ratio: 0.5
markup: <a href='b'>&</a>
nothing: null
none: []
books: [{title: Emma, tags: [old]}]
tree: {name: a, children: [{name: b, children: [{name: c, children: []}]}]}
";

/// Renders an object whose field `result` is `template`, from line 5 on.
fn render(template: &str, partials: &[(&str, &str)], flags: &[&str]) -> Outcome {
    let manifest = format!("apiVersion: v1\nkind: Probe\nmetadata: {{name: probe}}\nresult:\n  {template}\n");
    let folder = Folder::with(&[("state.yaml", STATE), ("app/values.yaml", VALUES), ("app/in/a.yaml.hbs", &manifest)]);
    for (name, text) in partials {
        folder.write(&format!("app/{name}"), text);
    }
    folder.render("app", &[&["--state", "state.yaml", "--kube-version", "1.33.1"], flags].concat())
}

#[track_caller]
fn result(template: &str, partials: &[(&str, &str)]) -> Value {
    render(template, partials, &[]).objects()[0]["result"].take()
}

#[test]
fn values_and_helpers() {
    for (template, expected) in [
        ("{{Release.Name}} in {{Release.Namespace}}", json!("demo in team-a")),
        ("{{Capabilities.KubeVersion.Minor}} {{has 'apps/v1' Capabilities.APIVersions}}", json!("33 true")),
        (
            "'{{Values.size}} {{Values.ratio}} [{{Values.nothing}}] {{quote Values.size}}'",
            json!("1000000 0.5 [] \"1000000\""),
        ),
        ("{{Values.markup}}", json!("<a href='b'>&</a>")),
        ("{{Values.books}}", json!([{"title": "Emma", "tags": ["old"]}])),
        ("{{nindent 2 (toYaml Values.books.[0].tags)}}", json!(["old"])),
        ("{{#each Values.books}}{{title}} {{title 'of'}} {{@root.Release.Name}}{{/each}}", json!("Emma Of demo")),
        ("{{#each (splitList ',' 'a,b') as |item|}}{{upper item}}{{/each}}", json!("AB")),
        ("{{#with (dict 'a' (add 1 2))}}{{a}}{{/with}}", json!(3)),
        ("{{#if (eq Values.size 1000000)}}equal{{/if}}", json!("equal")),
        ("{{#if Values.gone}}a{{else if (hasKey Values 'size')}}{{lower 'B'}}{{else}}c{{/if}}", json!("b")),
        ("{{default 'fallback' Values.gone}}", json!("fallback")),
        ("a{{#with Values.none}}b{{/with}}{{#each Values.nothing}}c{{/each}}", json!("a")),
        ("{{printf '%s-%03d' (lookup Release 'Name') 7}}", json!("demo-007")),
        ("{{dateInZone '2006' (dateModify '24h' (toDate '2006-01-02' '1999-12-31')) 'UTC'}}", json!(2000)),
        ("{{len (uuidv4)}} {{#with (argocd)}}{{name}}{{/with}}", json!("36 demo")),
        ("a{{#if Values.gone}}{{*unknown}}{{#*unknown 1}}b{{/unknown}}{{/if}}", json!("a")),
        ("'\\{{ theirs }}'", json!("{{ theirs }}")),
    ] {
        assert_eq!(result(template, &[]), expected, "{template}");
    }
}

#[test]
fn a_function_leaves_the_context_as_it_is() {
    for (change, expected) in [
        ("set Values.tree 'name' 'z'", "z"),
        ("mergeOverwrite Values.tree (dict 'name' 'z')", "z"),
        ("get (mergeOverwrite (dict) Values (dict 'tree' (dict 'name' 'z'))) 'tree'", "z"),
        ("get (mergeOverwrite Values (fromYaml 'tree: {name: 1000000}')) 'tree'", "1000000"),
    ] {
        let template = ["{{#with (", change, ")}}{{toString name}}{{/with}}-{{Values.tree.name}}"].concat();
        assert_eq!(result(&template, &[]), format!("{expected}-a"), "{change}");
    }
    assert_eq!(result("{{len (unset Values.tree 'name')}}-{{len Values.tree}}", &[]), "1-2");
}

#[test]
fn values_may_nest_as_deep_as_in_a_helm_template() {
    let values = format!("--param=values=deep: {}{}", "[".repeat(200), "]".repeat(200));
    assert_eq!(render("{{len Values.deep}}", &[], &[&values]).objects()[0]["result"], 1);
}

#[test]
fn lookups_read_the_cluster() {
    for (template, expected) in [
        ("{{#with (lookup 'v1' 'Namespace' '' '')}}{{#each items}}{{metadata.name}} {{/each}}{{/with}}", "blue green"),
        ("{{#each (lookup (lookup 'v1' 'Namespace' '' '' 'team=a') 'items')}}{{metadata.name}}{{/each}}", "blue"),
        ("none{{#with (lookup 'v1' 'Secret' 'team-a' 'gone')}}{{data.token}}{{/with}}", "none"),
        ("{{b64dec (fromSecret Release.Namespace 'keys' 'token')}}", "s3cr3t-marker"),
        ("{{b64enc (b64dec (fromSecret 'team-a' 'keys' 'binary'))}}", "/w=="),
        (
            "'{{dig 'metadata' 'name' '' (lookup 'v1' 'Namespace' '' 'blue')}} {{toString (list '{{a}}')}}'",
            "blue [{{a}}]",
        ),
    ] {
        assert_eq!(result(template, &[]), expected, "{template}");
    }
}

#[test]
fn each_call_draws_its_own_random_value() {
    let drawn =
        result("[{{#each (until 2)}}a{{randAlpha 16}}, {{/each}} a{{randAlpha 16}}, {{uuidv4}}, {{uuidv4}}]", &[]);
    let distinct: std::collections::BTreeSet<_> = drawn.as_array().unwrap().iter().map(Value::to_string).collect();
    assert_eq!(distinct.len(), 5, "{drawn}");
}

#[test]
fn a_file_with_carriage_returns_renders_like_one_without() {
    let partial = "{{! it's }}\r\n|\r\n  a\r\n  {{! isn't }}\r\n  b\r\n";
    let outcome = render("{{> text}}", &[("_text.hbs", partial)], &[]);
    assert_eq!(outcome.objects()[0]["result"], "a\nb\n");
    assert!(!outcome.stdout.contains('\r'));
}

#[test]
fn partials() {
    let partials = [
        ("_pair.hbs", "a: {{upper 'x'}}\n{{#if true}}\nb: {{Release.Name}}\n{{/if}}\n{{lower 'C'}}: 1\n"),
        ("_release.hbs", "{{Release.Name}}"),
        ("_where.hbs", "top"),
        ("in/_where.hbs", "beside"),
        ("far/_where.hbs", "far"),
        ("_tree.hbs", "{{name}}{{#each children}}{{> tree}}{{/each}}"),
        ("_frame.hbs", "<{{> @partial-block}}{{suffix}}>"),
    ];
    for (template, expected) in [
        ("{{> pair}}", json!({"a": "X", "b": "demo", "c": 1})),
        ("{{> where}},{{> _where}},{{> far/where}},{{> (lower 'WHERE')}}", json!("beside,beside,far,beside")),
        ("{{> tree Values.tree}}", json!("abc")),
        ("{{#with Values}}{{> release @root}}{{/with}}", json!("demo")),
        ("{{#> frame suffix=(upper 'b')}}{{upper 'a'}}{{/frame}}", json!("<AB>")),
        ("{{#*inline 'own'}}{{upper 'a'}}{{/inline}}{{> own}}", json!("A")),
    ] {
        assert_eq!(result(template, &partials), expected, "{template}");
    }
}

#[test]
fn a_partial_whose_missing_final_newline_joins_two_lines_is_named() {
    let partials = [("_item.hbs", "- a"), ("_line.hbs", "- a\n")];
    for (template, is_joined) in [
        ("{{> item}}\n  - b", true),
        ("{{#each (until 2)}}\n  {{> item}}\n{{/each}}", true),
        ("{{> line}}\n  - b", false),
        ("{{> item}}\n\n  - b", false),
        ("{{> item}} b\n  - b", false),
    ] {
        let outcome = render(template, &partials, &[]);
        assert_eq!(outcome.stderr.contains(".hbs has no final newline"), is_joined, "{template}: {}", outcome.stderr);
    }
}

#[test]
fn errors_have_a_position_and_a_cause() {
    let partials = [("_broken.hbs", "\n{{#if true}} {{gone}}{{/if}}"), ("_loop.hbs", "{{> loop}}")];
    let cases: &[(&str, &[&str])] = &[
        ("é {{Values.gone}}", &["Values.gone is not defined", "in/a.yaml.hbs:5:5", "é {{Values.gone}}"]),
        ("{{title}}", &["title is not defined"]),
        ("{{upper Values.gone}}", &["Values.gone is not defined"]),
        ("{{#each Values.gone}}{{/each}}", &["Values.gone is not defined", ":5:3"]),
        ("{{required 'set a size' Values.gone}}", &["set a size"]),
        ("{{#if false}}{{uper 'a'}}{{/if}}", &["no helper \"uper\"", "did you mean upper?"]),
        ("{{upper 'a' 'b'}}", &["error calling upper", "wrong number of args"]),
        ("{{lookup 'v1' 'Secret' 'a'}}", &["lookup takes"]),
        ("{{lookup (lookup 'v1' 'Secret' 'a' 'b') 'data'}}", &["no such key", "Secret a/b"]),
        ("{{#hasKey Values 'a'}}{{/hasKey}}", &["hasKey cannot open a block"]),
        ("{{fail (b64dec (fromSecret 'team-a' 'keys' 'token'))}}", &["error calling fail: ***"]),
        ("{{b64dec (fromSecret 'team-a' 'keys' 'binary')}}", &["not UTF-8"]),
        ("{{> broken}}", &["_broken.hbs:2:14", "included from in/a.yaml.hbs:5:3"]),
        ("{{> gone}}", &["no partial \"gone\"", ":5:3"]),
        ("{{> loop}}", &["--max-include-depth"]),
        ("{{#if true}}", &["ends inside", ":5:3"]),
        ("{{upper 'a}}", &["not valid Handlebars", ":5:11"]),
        ("{{else}}", &["not valid Handlebars", ":5:"]),
        ("{{/if}}", &["not valid Handlebars", ":5:"]),
        ("{{eq Values.gone 1}}", &["argument of eq is missing or not defined"]),
        ("{{Values.books.title}}", &["the key \"title\" in a list"]),
        ("{{#if true}}{{/each}}", &["\"if\" was opened"]),
        ("{{ .Values.size }}", &["not valid Handlebars", ":5:"]),
    ];
    for (template, phrases) in cases {
        render(template, &partials, &[]).fails_with(phrases);
    }
}

#[test]
fn each_file_has_its_own_name_and_what_it_mentions() {
    let first = "{{Template.Name}}";
    let second = "{{Template.Name}}-{{Capabilities.KubeVersion.Major}}";
    let folder = Folder::with(&[("a.hbs", &config_map(first)), ("b.hbs", &config_map(second))]);
    assert_eq!(folder.offline(&[]).names(), ["a.hbs", "b.hbs-1"]);
}

#[test]
fn positions_hold_far_into_a_file() {
    let padding = "# {{Release.Name}}\n".repeat(1000);
    for (tag, position) in [
        ("{{gone}}", ":1005:1"),
        ("{{#if true}}\n {{gone}}{{/if}}", ":1006:2"),
        ("{{uper 1}}", ":1005:1"),
        ("{{#if true}}{{/each}}", ":1005:13"),
    ] {
        render(&[&padding, tag].concat(), &[], &[]).fails_with(&[position]);
    }
}

#[test]
fn nesting_and_output_are_bounded() {
    let nested =
        |open: &str, middle: &str, close: &str, times| [&open.repeat(times), middle, &close.repeat(times)].concat();
    assert_eq!(result(&nested("{{#if true}}", "deep", "{{/if}}", 300), &[]), "deep");
    for template in [
        format!("{{{{not {}}}}}", nested("(not ", "true", ")", 200_000)),
        format!("{{{{not {}}}}}", nested("(not ", "true", ")", 11_000)),
        nested("{{#if true}}", "deep", "{{/if}}", 200_000),
        format!("{{{{not {}}}}}", nested("[", "", "]", 200_000)),
    ] {
        render(&template, &[], &[]).fails_with(&["--max-depth"]);
    }
    let deep_loop = nested("{{#if true}}", "{{> loop}}", "{{/if}}", 900);
    render("{{> loop}}", &[("_loop.hbs", &deep_loop)], &[]).fails_with(&["--max-template-depth"]);
    render("{{#each (until 9999)}}{{repeat 999 'a'}}{{/each}}", &[], &["--max-output=1Mi"])
        .fails_with(&["--max-output"]);
}
