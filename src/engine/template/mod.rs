//! Implements Go's text/template with `missingkey=zero`, and the two functions by which Helm's templates call each
//! other: `include` and `tpl`.

mod actions;
mod builtins;
mod error;
mod execute;
mod host;
mod parse;
mod trail;
mod tree;

use std::cell::RefCell;
use std::rc::Rc;

pub use actions::actions;
pub use builtins::{Builtin, query_escaped};
pub use error::{Error, ErrorKind};
pub use host::{Host, Library, LineBreaks, Signature, Site, TemplateLimits};
use tree::{Body, Callee, TemplateTree};

use crate::engine::value::{Str, Value};

type HashMap<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;

/// Holds a set of files whose templates can call each other by name.
#[derive(Clone)]
pub struct Templates {
    /// The index of a library function in this list is the one that [`Host::call`] takes.
    signatures: Vec<&'static Signature>,
    functions: HashMap<&'static [u8], Callee>,
    named: HashMap<Str, Template>,
    /// Caches every parsed text. Subcharts vendor the same library, and charts often give the same string to `tpl`.
    trees: RefCell<HashMap<Str, Rc<TemplateTree>>>,
    is_strict: bool,
}

/// A template is a whole file, or a `define` in one.
#[derive(Clone)]
struct Template {
    file: Rc<ParsedFile>,
    body: Body,
}

/// Pairs a parsed text with where it came from.
struct ParsedFile {
    tree: Rc<TemplateTree>,
    origin: FileOrigin,
}

enum FileOrigin {
    Named(String),
    /// The text was given to `tpl`, directly or not, by the call at this offset of a named file.
    Tpl(Rc<ParsedFile>, u32),
}

impl Templates {
    pub fn new(library: &dyn Library) -> Self {
        let signatures = library.signatures();
        let mut functions = HashMap::with_capacity_and_hasher(signatures.len() + 32, Default::default());
        functions.extend(Builtin::ALL.iter().map(|builtin| (builtin.name().as_bytes(), Callee::Builtin(*builtin))));
        functions.extend(signatures.iter().zip(0..).map(|(it, index)| (it.name.as_bytes(), Callee::Library(index))));
        Self { signatures, functions, named: HashMap::default(), trees: RefCell::default(), is_strict: false }
    }

    /// Makes it an error to print or pass on a top-level field that the context lacks. Helm gives nil for it.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Parses a file. Its `define`s replace earlier ones of the same name, unless they are blank.
    pub fn add(&mut self, name: &str, source: Str) -> Result<(), Error> {
        let failure = |offset, message| Error::new(ErrorKind::Parse, Site::new(name, &source, offset), message);
        let tree = self.parse(&source).map_err(|error| error.into_error(name, &source))?;
        if !tree.root.is_blank && tree.definition(name.as_bytes()).is_some_and(|body| !body.is_blank) {
            return Err(failure(0, format!("multiple definition of template {name:?}")));
        }
        let file = Rc::new(ParsedFile { tree, origin: FileOrigin::Named(name.into()) });
        for (name, body) in file.tree.definitions.iter().cloned().chain([(name.into(), file.tree.root)]) {
            if !body.is_blank || !self.named.contains_key(&name) {
                self.named.insert(name, Template { file: file.clone(), body });
            }
        }
        Ok(())
    }

    /// Runs a file or a `define`. As in Helm, `<no value>` is removed from the result.
    pub fn render(&self, name: &str, dot: &Value, host: &mut dyn Host) -> Result<Vec<u8>, Error> {
        let Some(template) = self.named.get(name.as_bytes()) else {
            return Err(Error::new(ErrorKind::Other, Site::new(name, b"", 0), format!("no template {name:?}")));
        };
        execute::render(self, template, dot, host).map_err(|error| error.into_error())
    }

    fn parse(&self, source: &Str) -> Result<Rc<TemplateTree>, Box<parse::ParseError>> {
        use std::collections::hash_map::Entry;
        Ok(match self.trees.borrow_mut().entry(source.clone()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => unknown.insert(Rc::new(parse::parse(source, &self.functions)?)).clone(),
        })
    }
}

impl ParsedFile {
    fn site(&self, offset: u32) -> Site<'_> {
        match &self.origin {
            FileOrigin::Named(name) => {
                Site::new(name, &self.tree.source, offset as usize).sharing(&self.tree.line_breaks)
            }
            FileOrigin::Tpl(caller, tpl_offset) => caller.site(*tpl_offset).in_tpl(offset),
        }
    }
}

/// Returns the candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &[u8], candidates: impl Iterator<Item = &'a [u8]>) -> Option<String> {
    let name = str::from_utf8(name).ok().filter(|name| name.len() < 200)?.to_lowercase();
    let distances = candidates.filter_map(|candidate| {
        let candidate = str::from_utf8(candidate).ok().filter(|text| text.len().abs_diff(name.len()) < 4)?;
        Some((strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
    });
    distances.min().filter(|(distance, _)| *distance <= (name.len() / 3).min(3)).map(|(_, nearest)| nearest.into())
}

#[cfg(test)]
mod tests;
