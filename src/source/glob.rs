//! This module implements Helm's two dialects of glob: that of `.Files.Glob`, and that of `.helmignore`.
//!
//! Both compile to a small automaton, so that no pattern takes more time than its length times the name's.

use std::iter::Peekable;
use std::str::Chars;

#[derive(Debug)]
pub struct Glob {
    steps: Vec<GlobStep>,
    /// This is the longest text that every match contains. Most names lack it, and need no run of the automaton.
    required: String,
}

#[derive(Debug)]
enum GlobStep {
    Character(char),
    /// `?` matches any one character but `/`.
    One,
    Class {
        negated: bool,
        ranges: Vec<(char, char)>,
    },
    /// `*` matches any characters but `/`.
    Segment,
    /// `**` matches any characters.
    Anything,
    /// Continues both with the next step and with the step at this position.
    Fork(usize),
    Jump(usize),
}

type Pattern<'a> = Peekable<Chars<'a>>;

impl Glob {
    /// Compiles a pattern of `.Files.Glob`, which has `**`, `{a,b}`, and classes of one range or a list: `[a-z]`,
    /// `[!abc]`.
    pub fn for_files(pattern: &str) -> Option<Self> {
        let mut pattern = pattern.chars().peekable();
        let mut steps = Vec::new();
        let mut open: Vec<Alternatives> = Vec::new();
        while let Some(character) = pattern.next() {
            match (character, open.last_mut()) {
                ('{', _) => open.push(Alternatives::open(&mut steps)),
                (',', Some(alternatives)) => alternatives.add(&mut steps),
                ('}', Some(_)) => open.pop()?.close(&mut steps),
                ('*', _) if pattern.next_if_eq(&'*').is_some() => steps.push(GlobStep::Anything),
                ('*', _) => steps.push(GlobStep::Segment),
                ('?', _) => steps.push(GlobStep::One),
                ('[', _) => steps.push(files_class(&mut pattern)?),
                ('\\', _) => steps.extend(pattern.next().map(GlobStep::Character)),
                _ => steps.push(GlobStep::Character(character)),
            }
        }
        while let Some(alternatives) = open.pop() {
            alternatives.close(&mut steps);
        }
        Some(Self::new(steps))
    }

    /// Compiles a pattern of `.helmignore`, which is that of Go's `filepath.Match`, with classes such as `[a-cx]` and
    /// `[^0-9]`.
    pub fn for_ignoring(pattern: &str) -> Option<Self> {
        let mut pattern = pattern.chars().peekable();
        let mut steps = Vec::new();
        while let Some(character) = pattern.next() {
            steps.push(match character {
                '*' => GlobStep::Segment,
                '?' => GlobStep::One,
                '[' => ignoring_class(&mut pattern)?,
                '\\' => GlobStep::Character(pattern.next()?),
                _ => GlobStep::Character(character),
            });
        }
        Some(Self::new(steps))
    }

    fn new(steps: Vec<GlobStep>) -> Self {
        let mut runs = vec![String::new()];
        // The steps before this position belong to alternatives, of which a match needs only one.
        let mut optional_until = 0;
        for (position, step) in steps.iter().enumerate() {
            if let GlobStep::Fork(target) | GlobStep::Jump(target) = step {
                optional_until = optional_until.max(*target);
            }
            match (step, runs.last_mut()) {
                (GlobStep::Character(character), Some(run)) if position >= optional_until => run.push(*character),
                _ => runs.push(String::new()),
            }
        }
        Self { steps, required: runs.into_iter().max_by_key(String::len).unwrap_or_default() }
    }

    /// Returns the text that every match starts with.
    pub fn prefix(&self) -> String {
        let literal = |step: &GlobStep| if let GlobStep::Character(character) = step { Some(*character) } else { None };
        self.steps.iter().map_while(literal).collect()
    }

    pub fn matches(&self, name: &str) -> bool {
        if !name.contains(&self.required) {
            return false;
        }
        let mut reached = vec![false; self.steps.len() + 1];
        let mut next = reached.clone();
        reached[0] = true;
        self.follow_empty_steps(&mut reached);
        for character in name.chars() {
            next.fill(false);
            for (position, step) in self.steps.iter().enumerate().filter(|(position, _)| reached[*position]) {
                if step.accepts(character) {
                    let repeats = matches!(step, GlobStep::Segment | GlobStep::Anything);
                    next[if repeats { position } else { position + 1 }] = true;
                }
            }
            self.follow_empty_steps(&mut next);
            std::mem::swap(&mut reached, &mut next);
        }
        reached[self.steps.len()]
    }

    /// Marks the steps that are reached without a character. One pass is enough, as forks and jumps only lead forward.
    fn follow_empty_steps(&self, reached: &mut [bool]) {
        for (position, step) in self.steps.iter().enumerate() {
            match step {
                _ if !reached[position] => {}
                GlobStep::Segment | GlobStep::Anything => reached[position + 1] = true,
                GlobStep::Fork(other) => {
                    reached[position + 1] = true;
                    reached[*other] = true;
                }
                GlobStep::Jump(target) => reached[*target] = true,
                _ => {}
            }
        }
    }
}

impl GlobStep {
    fn accepts(&self, character: char) -> bool {
        match self {
            Self::Character(wanted) => character == *wanted,
            Self::One | Self::Segment => character != '/',
            Self::Class { negated, ranges } => {
                ranges.iter().any(|(low, high)| (*low..=*high).contains(&character)) != *negated
            }
            Self::Anything => true,
            Self::Fork(_) | Self::Jump(_) => false,
        }
    }
}

/// This tracks a `{…}` that is not yet closed.
struct Alternatives {
    /// This is the step before the latest alternative. It becomes a fork if another alternative follows.
    latest: usize,
    /// These steps follow the earlier alternatives, and will jump to the end.
    exits: Vec<usize>,
}

impl Alternatives {
    fn open(steps: &mut Vec<GlobStep>) -> Self {
        steps.push(GlobStep::Jump(steps.len() + 1));
        Self { latest: steps.len() - 1, exits: Vec::new() }
    }

    fn add(&mut self, steps: &mut Vec<GlobStep>) {
        self.exits.push(steps.len());
        steps.push(GlobStep::Jump(0));
        steps[self.latest] = GlobStep::Fork(steps.len());
        self.latest = Self::open(steps).latest;
    }

    fn close(self, steps: &mut [GlobStep]) {
        for exit in self.exits {
            steps[exit] = GlobStep::Jump(steps.len());
        }
    }
}

fn files_class(pattern: &mut Pattern<'_>) -> Option<GlobStep> {
    let negated = pattern.next_if_eq(&'!').is_some();
    let mut ranges = Vec::new();
    if pattern.clone().nth(1) == Some('-') {
        let low = pattern.next()?;
        let high = pattern.nth(1)?;
        if pattern.next() != Some(']') || low > high {
            return None;
        }
        ranges.push((low, high));
    } else {
        while pattern.next_if_eq(&']').is_none() {
            pattern.next_if_eq(&'\\');
            ranges.push(pattern.next().map(|character| (character, character))?);
        }
    }
    if ranges.is_empty() { None } else { Some(GlobStep::Class { negated, ranges }) }
}

fn ignoring_class(pattern: &mut Pattern<'_>) -> Option<GlobStep> {
    let member = |pattern: &mut Pattern<'_>| match pattern.next()? {
        '-' | ']' => None,
        '\\' => pattern.next(),
        character => Some(character),
    };
    let negated = pattern.next_if_eq(&'^').is_some();
    let mut ranges = Vec::new();
    loop {
        let low = member(pattern)?;
        ranges.push((low, if pattern.next_if_eq(&'-').is_some() { member(pattern)? } else { low }));
        if pattern.next_if_eq(&']').is_some() {
            return Some(GlobStep::Class { negated, ranges });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_nest_and_may_be_empty() {
        let glob = Glob::for_files("a{,b,{c,d}*}.x").unwrap();
        for (name, expected) in [("a.x", true), ("ab.x", true), ("adzz.x", true), ("abz.x", false), ("ac/.x", false)] {
            assert_eq!(glob.matches(name), expected, "{name}");
        }
    }

    #[test]
    fn many_stars_take_no_exponential_time() {
        let glob = Glob::for_files(&("**a".repeat(200) + "?b*")).unwrap();
        assert!(!glob.matches(&"a".repeat(1000)));
    }

    #[test]
    fn each_dialect_has_its_own_classes() {
        assert!(Glob::for_files("[a-cx]").is_none());
        assert!(Glob::for_ignoring("[a-cx]").unwrap().matches("x"));
        assert!(Glob::for_files("[!a]").unwrap().matches("b"));
        assert!(!Glob::for_ignoring("[!a]").unwrap().matches("b"));
    }
}
