//! A compiled Go regular expression, and the cache of them.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::cursor::SyntaxError;
use super::subject::Subject;
use super::syntax::{self, Translation};
use crate::engine::value::Str;

/// Why there are two engines: `regex-lite` compiles a chart's usual pattern in 2 to 12 µs, where `regex` takes 30 µs to
/// several milliseconds, but it searches many times more slowly. A pattern changes over once it has been given this
/// many bytes, which take about as long to search as the second compilation does.
const BYTES_WORTH_OPTIMISING: usize = 8 * 1024;
/// Go's bound on a compiled pattern.
const MAX_COMPILED_BYTES: usize = 128 << 20;
/// Each of Go's levels becomes a group, an alternation, a sequence and a repetition at most.
const MAX_ENGINE_NESTING: u32 = 5 * syntax::MAX_NESTING as u32;
const MAX_CACHED: usize = 256;

type Compiled = Result<Rc<Pattern>, SyntaxError>;

thread_local! {
    static CACHE: RefCell<HashMap<(Str, Captures), Compiled>> = RefCell::default();
}

/// Whether a match tells where its groups stand. That takes time, and memory in the square of their number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Captures {
    Kept,
    Dropped,
}

pub struct Pattern {
    translation: Translation,
    simple: regex_lite::Regex,
    /// Holds `None` if the pattern is too large to optimise.
    optimised: OnceCell<Option<regex::Regex>>,
    bytes_given: Cell<usize>,
}

/// Where a match stands in the subject's bytes, then each of its groups that took part.
pub type Groups = [Option<Range<usize>>];

/// Evaluates `$search` with whichever engine suits; the two have the same methods and no common trait.
macro_rules! with_engine {
    ($pattern:expr, $subject:expr, |$engine:ident| $search:expr) => {
        match ($pattern.optimised_for($subject), &$pattern.simple) {
            (Some($engine), _) => $search,
            (None, $engine) => $search,
        }
    };
}

impl Pattern {
    pub fn cached(source: &Str, captures: Captures) -> Compiled {
        CACHE.with_borrow_mut(|cache| {
            let key = (source.clone(), captures);
            if let Some(known) = cache.get(&key) {
                return known.clone();
            }
            if cache.len() >= MAX_CACHED {
                cache.clear();
            }
            cache.entry(key).or_insert(Self::compile(source, captures)).clone()
        })
    }

    fn compile(source: &[u8], captures: Captures) -> Compiled {
        let translation = match captures {
            Captures::Kept => syntax::translate(source)?,
            Captures::Dropped => syntax::translate(source)?.without_captures(),
        };
        let simple = regex_lite::RegexBuilder::new(&translation.pattern)
            .size_limit(MAX_COMPILED_BYTES)
            .nest_limit(MAX_ENGINE_NESTING)
            .build()
            .map_err(|_| SyntaxError::new("expression too large", &String::from_utf8_lossy(source)))?;
        Ok(Rc::new(Self { translation, simple, optimised: OnceCell::new(), bytes_given: Cell::new(0) }))
    }

    pub fn is_match(&self, bytes: &[u8]) -> bool {
        let subject = Subject::new(bytes);
        with_engine!(self, &subject, |engine| engine.is_match(subject.text()))
    }

    /// The first `limit` matches. As in Go, an empty match that touches the one before does not count.
    pub fn find(&self, bytes: &[u8], limit: usize) -> Vec<Range<usize>> {
        let subject = Subject::new(bytes);
        with_engine!(self, &subject, |engine| {
            engine.find_iter(subject.text()).take(limit).map(|found| subject.locate(found.range())).collect()
        })
    }

    /// Calls `visit` with the groups of each match, until it fails.
    pub fn try_each_match<E>(&self, bytes: &[u8], mut visit: impl FnMut(&Groups) -> Result<(), E>) -> Result<(), E> {
        let subject = Subject::new(bytes);
        let mut groups = Vec::new();
        with_engine!(self, &subject, |engine| {
            engine.captures_iter(subject.text()).try_for_each(|captures| {
                groups.clear();
                groups.extend(captures.iter().map(|group| Some(subject.locate(group?.range()))));
                visit(&groups)
            })
        })
    }

    /// The numbers of the groups with this name.
    pub fn groups_named(&self, name: &[u8]) -> Vec<usize> {
        self.translation.names.iter().filter(|(known, _)| known.as_bytes() == name).map(|&(_, number)| number).collect()
    }

    fn optimised_for(&self, subject: &Subject<'_>) -> Option<&regex::Regex> {
        self.bytes_given.set(self.bytes_given.get().saturating_add(subject.text().len()));
        if self.bytes_given.get() < BYTES_WORTH_OPTIMISING {
            return None;
        }
        self.optimised.get_or_init(|| regex::Regex::new(&self.translation.pattern).ok()).as_ref()
    }
}
