//! Routing tags through our helpers must change no white space or scope, so these tests compare with the plain crate.

use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::*;
use crate::cluster::Offline;
use crate::engine::functions::lookup::{Lookups, NoOwner};
use crate::engine::functions::{Context, Entropy};
use crate::engine::value::{Numbers, json};

const TEXTS: &[&str] =
    &["", "", "a", " ", "  ", "\t", "\n", "\n", "\n  ", "b\n", " c ", "\u{a0}", "\\{{x}}", "\\\\", "}}", "\\{{{{"];

/// Each `?` marks where a tilde may go.
const TAGS: &[&str] = &[
    "{{?@root.word?}}",
    "{{ ? @root.lines ? }}",
    "{{{?@root.none?}}}",
    "{{?{@root.list.[1]}?}}",
    "{{?& @root/map.[it's]?}}",
    "{{#if word}}{{this.word}}{{/if}}",
    "{{#if ../word}}{{../word}}{{/if}}",
    "{{#if item}}{{len item}}{{/if}}",
    "{{#if @first}}{{@index}}{{else if @last}}{{@key}}{{/if}}",
    "{{#if @../last}}{{@../index}}{{/if}}",
    "{{?len '}}\\''?}}",
    "{{?lookup {\"a\": {\"b\": \"]}}\"}, \"c\": 1.0} \"c\"?}}",
    "={{?gt @root.zero '-1.5'?}}{{lte 'a' 'b'}}{{gte true 1}}{{eq @root.list [\"x\", 2]}}.",
    "{{! short }}",
    "{{!-- {{long}} --}}",
    "{{!-- half }}",
    "{{?> part?}}",
    "{{?> part @root.map item='i'?}}",
    "{{?> (lookup @root 'word')?}}",
    "{{?#> own?}}fallback{{/own}}",
    "{{?> empty?}}",
    "{{?#*inline 'part'?}}\nin\n{{#if true}}\nline\n{{/if}}\n{{?/inline?}}",
    "{{{{?raw?}}}} {{x}} \\{{{{ {{{{?/raw?}}}}",
];

const BLOCKS: &[&[&str]] = &[
    &["{{?#if true?}}", "{{?/if?}}"],
    &["{{?#if @root.zero includeZero=true?}}", "{{?else?}}", "{{? / if ?}}"],
    &["{{?#unless @root.word?}}", "{{?^?}}", "{{?/unless?}}"],
    &["{{?#if gone?}}", "{{?else if (not (or 0 gone))?}}", "{{?else?}}", "{{?/if?}}"],
    &["{{?#eq 1 2?}}", "{{?else if (and 1 0)?}}", "{{?else with @root.map?}}", "{{?/eq?}}"],
    &["{{?#each @root.map as |item key|?}}{{key}}", "{{?/each?}}"],
    &["{{?#each @root.none?}}", "{{?else?}}", "{{?/each?}}"],
    &["{{?#each [1, 2]?}}", "{{?/each?}}"],
    &["{{?#with @root.map as |item|?}}", "{{?/with?}}"],
    &["{{?#> frame word='w'?}}", "{{?/frame?}}"],
];

const PARTIALS: [(&str, &str); 3] = [
    ("part", "{{#if word}}\n{{word}}\n{{/if}}\n{{@root.lines}}\n"),
    ("frame", "<\n  {{> @partial-block}}\n>"),
    ("empty", ""),
];

fn values() -> Json {
    let map = json!({"it's": "quoted", "word": "inner"});
    json!({"word": "frame", "lines": "one\ntwo", "none": null, "zero": 0, "list": ["x", 2], "map": map})
}

fn ours(partials: &[(&str, &str)], main: &str) -> Option<String> {
    ours_with(&mut Entropy::fresh(), partials, main)
}

fn ours_with(entropy: &mut Entropy, partials: &[(&str, &str)], main: &str) -> Option<String> {
    let file = |name: String, text: &str| TemplateFile { name, text: text.into() };
    let mut handlebars = Handlebars::new(PartialScope::Anywhere);
    for (name, text) in partials {
        handlebars.add_partial(&file(format!("_{name}.hbs"), text)).ok()?;
    }
    let mut reader = Offline;
    let mut state = Context::new(entropy, Lookups::new(&mut reader, &NoOwner, 0), &Json::Null, Default::default());
    let context = json::from_serde(&values(), Numbers::Float);
    let output = handlebars.run(&mut state, &file("main".into(), main), context.as_map()?).ok()?;
    String::from_utf8(output).ok()
}

fn the_crates(partials: &[(&str, &str)], main: &str) -> Option<String> {
    let mut registry = ::handlebars::Handlebars::new();
    registry.set_strict_mode(true);
    registry.register_escape_fn(::handlebars::no_escape);
    for (name, text) in partials {
        registry.register_template(name, Template::compile(text).ok()?);
    }
    registry.render_template(main, &values()).ok()
}

fn template() -> impl Strategy<Value = String> {
    use prop::collection::vec;
    use prop::sample::select;
    let text = || vec(select(TEXTS), 0..3).prop_map(|texts| texts.concat());
    let flat = (text(), select(TAGS), text()).prop_map(|(before, tag, after)| before + tag + &after);
    let nested = flat.prop_recursive(3, 12, 3, move |inner| {
        let content = prop_oneof![text(), vec(inner, 1..3).prop_map(|parts| parts.concat())];
        (select(BLOCKS), vec(content, 5)).prop_map(|(tags, contents)| {
            let tags = tags.iter().chain([&""]);
            contents.iter().zip(tags).flat_map(|(content, tag)| [content.as_str(), tag]).collect()
        })
    });
    (nested, vec(prop::bool::weighted(0.15), 50)).prop_map(|(template, tildes)| {
        let mut tildes = tildes.into_iter().cycle().map(|is_set| if is_set { "~" } else { "" });
        template.split('?').map(String::from).reduce(|all, next| all + tildes.next().unwrap() + &next).unwrap()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        failure_persistence: None,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_template_renders_as_under_the_crate_alone(template in template()) {
        let partials = [&PARTIALS[..], &[("tried", &template)]].concat();
        for main in [&template, "a:\n  {{> tried}}\nb"] {
            prop_assert_eq!(ours(&partials, main), the_crates(&partials, main));
        }
    }
}

#[test]
fn named_arguments_draw_the_same_values_in_a_replay() {
    let main = "{{> three a=(randAlpha 9) b=(randAlpha 9) c=(randAlpha 9)}}";
    let entropy = Entropy::fresh();
    let replay = || ours_with(&mut entropy.clone(), &[("three", "{{a}} {{b}} {{c}}")], main).unwrap();
    let first = replay();
    assert!((0..20).all(|_| replay() == first));
}

#[test]
fn every_part_of_those_templates_renders() {
    let blocks = BLOCKS.iter().map(|tags| tags.join("x"));
    for template in TAGS.iter().map(ToString::to_string).chain(blocks) {
        let partials = [PARTIALS[0], ("frame", "f"), PARTIALS[2]];
        assert!(ours(&partials, &template.replace('?', "")).is_some(), "{template}");
    }
}
