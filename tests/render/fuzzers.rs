//! The fuzzers in `fuzz/` are not built here. Each is one call of the library, so this test makes the same calls.

use std::fs;
use std::path::Path;

use argocd_templating::fuzz;

type Check = fn(&[u8]);

#[test]
fn each_target_calls_a_check_that_passes_on_its_dictionary() {
    let checks: [(&str, Check); _] = [
        ("constraint", fuzz::constraint),
        ("glob", fuzz::glob),
        ("handlebars", fuzz::handlebars),
        ("set", fuzz::set),
        ("template", fuzz::template),
        ("yaml", fuzz::yaml),
    ];
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz");
    assert_eq!(fs::read_dir(folder.join("fuzz_targets")).unwrap().count(), checks.len());
    for (name, check) in checks {
        let target = fs::read_to_string(folder.join(format!("fuzz_targets/{name}.rs"))).unwrap();
        assert!(target.contains(&format!("argocd_templating::fuzz::{name}(bytes)")), "{target}");

        let dictionary = fs::read_to_string(folder.join(format!("dictionaries/{name}.dict"))).unwrap();
        let words: Vec<_> = dictionary.lines().filter_map(|line| line.strip_prefix('"')?.strip_suffix('"')).collect();
        assert!(!words.is_empty(), "{name}");
        for pair in words.windows(2) {
            check(pair.concat().as_bytes());
        }
    }
}
