//! Compiles, caches and runs Go regular expressions.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use regex::{Regex, RegexBuilder};

use super::cursor::SyntaxError;
use super::subject::Subject;
use super::syntax::{self, Alphabet, TranslatedPattern};
use crate::engine::value::Str;

/// Go puts the same limit on a compiled pattern.
const MAX_COMPILED_BYTES: usize = 128 << 20;
/// The translation turns each level of a Go pattern into at most a group, an alternation, a sequence and a repetition.
const MAX_ENGINE_NESTING: u32 = 5 * syntax::MAX_NESTING as u32;
const MAX_CACHED: usize = 256;

type Compiled = Result<Rc<Pattern>, SyntaxError>;

thread_local! {
    static CACHE: RefCell<HashMap<(Str, Captures, Alphabet), Compiled>> = RefCell::default();
}

/// Says whether a match reports its groups. That takes time, and memory that grows with the square of their number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Captures {
    Kept,
    Dropped,
}

pub struct Pattern {
    translation: TranslatedPattern,
    engine: Regex,
}

/// Holds the byte range of a whole match, then that of each group. A group that took no part is `None`.
pub type Groups = [Option<Range<usize>>];

impl Pattern {
    /// Compiles a pattern or takes it from the cache. It may be matched only against subjects of this alphabet.
    pub fn cached(source: &Str, captures: Captures, alphabet: Alphabet) -> Compiled {
        CACHE.with_borrow_mut(|cache| {
            let key = (source.clone(), captures, alphabet);
            if let Some(known) = cache.get(&key) {
                return known.clone();
            }
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.entry(key).or_insert(Self::compile(source, captures, alphabet)).clone()
        })
    }

    fn compile(source: &[u8], captures: Captures, alphabet: Alphabet) -> Compiled {
        let translation = match captures {
            Captures::Kept => syntax::translate_for(alphabet, source)?,
            Captures::Dropped => syntax::translate_for(alphabet, source)?.without_captures(),
        };
        let engine = RegexBuilder::new(&translation.pattern)
            .size_limit(MAX_COMPILED_BYTES)
            .nest_limit(MAX_ENGINE_NESTING)
            .build()
            .map_err(|_| SyntaxError::new("expression too large", &String::from_utf8_lossy(source)))?;
        Ok(Rc::new(Self { translation, engine }))
    }

    pub fn is_match(&self, bytes: &[u8]) -> bool {
        self.engine.is_match(Subject::new(bytes).text())
    }

    /// Returns the first `limit` matches. As in Go, an empty match that touches the one before does not count.
    pub fn find(&self, bytes: &[u8], limit: usize) -> Vec<Range<usize>> {
        let subject = Subject::new(bytes);
        self.engine.find_iter(subject.text()).take(limit).map(|found| subject.locate(found.range())).collect()
    }

    /// Calls `visit` with the groups of each match, until it fails.
    pub fn try_each_match<E>(&self, bytes: &[u8], mut visit: impl FnMut(&Groups) -> Result<(), E>) -> Result<(), E> {
        let subject = Subject::new(bytes);
        let mut groups = Vec::new();
        self.engine.captures_iter(subject.text()).try_for_each(|captures| {
            groups.clear();
            groups.extend(captures.iter().map(|group| Some(subject.locate(group?.range()))));
            visit(&groups)
        })
    }

    /// Returns the numbers of the groups with this name.
    pub fn groups_named(&self, name: &[u8]) -> Vec<usize> {
        self.translation.names.iter().filter(|(known, _)| known.as_bytes() == name).map(|&(_, number)| number).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PATTERN: &str =
        r"(a|k|é|\.|\(\?s\)|\(\?i\)|\[\^a\]|\[é-ü\]|\\W|\\pL|\\b|\(a\|\)|\(\[é\]\)|\(\.\)|\*|\?|\||\$){1,6}";

    fn matches(source: &str, subject: &str, alphabet: Alphabet) -> Option<Vec<(usize, Range<usize>)>> {
        let mut found = Vec::new();
        let visit = |groups: &Groups| -> Result<(), ()> {
            found.extend(groups.iter().enumerate().filter_map(|(number, group)| Some((number, group.clone()?))));
            Ok(())
        };
        Pattern::compile(source.as_bytes(), Captures::Kept, alphabet)
            .ok()?
            .try_each_match(subject.as_bytes(), visit)
            .ok()?;
        Some(found)
    }

    proptest! {
        #[test]
        fn ascii_text_is_matched_alike_in_both_alphabets(source in PATTERN, subject in "[aK.\n ]{0,6}") {
            prop_assert_eq!(matches(&source, &subject, Alphabet::Ascii), matches(&source, &subject, Alphabet::Unicode));
        }
    }
}
