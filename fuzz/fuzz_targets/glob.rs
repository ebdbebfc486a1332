//! No pattern (the first line) or name (the rest) makes a glob panic or take long, in either dialect.
#![no_main]

#[path = "../../src/source/glob.rs"]
mod glob;

use glob::Glob;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (pattern, name) = text.split_once('\n').unwrap_or((&text, "a/b.txt"));
    for glob in [Glob::for_files(pattern), Glob::for_ignoring(pattern)].into_iter().flatten() {
        let matches = glob.matches(name);
        if !pattern.contains(['*', '?', '[', '{', '\\']) {
            assert_eq!(matches, pattern == name);
        }
    }
});
