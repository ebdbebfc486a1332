//! This module parses Helm's `--set` and related flags: `image.tag=v2,ports[0].name=web,hosts={a,b}`.

use serde_json::value::RawValue;

use crate::engine::value::{self, Depth, List, Map, Numbers, Str, TooDeep, Value};

const MAX_INDEX: usize = 65_536;
const MAX_DOTS: usize = 30;

/// The syntax says how the text after `=` is read.
pub enum Syntax<'a> {
    /// `--set` gives whole numbers, booleans and `null` their types.
    Typed,
    /// `--set-string` keeps every value a string.
    Text,
    /// `--set-json` reads each value as JSON.
    Json,
    /// `--set-file` takes the name of a file, which this function reads.
    File(&'a mut dyn FnMut(&str) -> Result<Str, String>),
    /// `--set-literal` takes all the rest as one string, with no escapes.
    Literal,
}

#[derive(Debug, thiserror::Error)]
pub enum AssignmentError {
    #[error("{0:?} has no value; write KEY=VALUE, and a comma in a value as \\,")]
    NoValue(String),
    #[error("[{0}] is no index; write a number from 0 to {MAX_INDEX}")]
    Index(String),
    #[error("{0:?} follows an index, where only `.`, `[` or `=` may")]
    AfterIndex(String),
    #[error("a key may have at most {MAX_DOTS} dots")]
    Dots,
    #[error("the list lacks its closing `}}`")]
    OpenList,
    #[error("an earlier value made {0:?} something other than a {1}")]
    Conflict(String, &'static str),
    #[error("the value is not JSON: {0}")]
    Json(String),
    #[error("{0}")]
    File(String),
    #[error(transparent)]
    TooDeep(#[from] TooDeep),
}

type Result<T, E = AssignmentError> = std::result::Result<T, E>;

/// Carries out the assignments in `text`, one after the other.
pub fn assign(values: &Map, text: &str, syntax: Syntax<'_>) -> Result<()> {
    let mut parser = Parser { rest: text, syntax };
    while !parser.rest.is_empty() {
        parser.assignment()?.apply(values)?;
    }
    Ok(())
}

/// Puts `value` at a path that is written as for `--set`.
pub fn assign_at(values: &Map, path: &str, value: Value) -> Result<()> {
    let text = format!("{path}=");
    let mut parser = Parser { rest: &text, syntax: Syntax::Text };
    match parser.path()? {
        (path, true) if parser.rest.is_empty() => Assignment { path, value: Some(value), cut_off: false }.apply(values),
        _ => Err(AssignmentError::NoValue(path.to_owned())),
    }
}

/// This says what the values hold at a path that is written as for `--set`.
pub enum Presence {
    Holds(Value),
    /// A key or a list item on the path is absent. A null item only pads its list, and counts as absent.
    Absent,
    /// A value on the path is not the map or list that the path needs.
    Blocked,
}

pub fn presence(values: &Map, path: &str) -> Result<Presence> {
    let text = format!("{path}=");
    let (steps, _) = Parser { rest: &text, syntax: Syntax::Text }.path()?;
    let mut value = Value::from(values.clone());
    for step in steps {
        let inner = match (step, &value) {
            (PathStep::Key(key), Value::Map(map)) => map.get(key),
            (PathStep::Index(index), Value::List(list)) => list.get(index).filter(|item| !item.is_nil()).cloned(),
            _ => return Ok(Presence::Blocked),
        };
        let Some(inner) = inner else { return Ok(Presence::Absent) };
        value = inner;
    }
    Ok(Presence::Holds(value))
}

enum PathStep {
    Key(String),
    Index(usize),
}

struct Assignment {
    path: Vec<PathStep>,
    value: Option<Value>,
    /// The text ended in the path, or right after a key's `=`. Helm accepts that, but then adds no item to a list.
    cut_off: bool,
}

struct Parser<'a, 'syntax> {
    rest: &'a str,
    syntax: Syntax<'syntax>,
}

impl Parser<'_, '_> {
    fn assignment(&mut self) -> Result<Assignment> {
        let (path, complete) = self.path()?;
        if !complete {
            return Ok(Assignment { path, value: None, cut_off: true });
        }
        let mut cut_off = false;
        let value = match self.syntax {
            Syntax::Literal => std::mem::take(&mut self.rest).into(),
            Syntax::Json => self.json()?,
            _ if self.rest.is_empty() => {
                cut_off = matches!(path.last(), Some(PathStep::Key(_)));
                "".into()
            }
            _ if self.rest.starts_with('{') => self.list()?,
            _ => {
                let (text, _) = self.until(",");
                self.scalar(text)?
            }
        };
        Ok(Assignment { path, value: Some(value), cut_off })
    }

    /// Parses a path, and also returns whether `=` followed it.
    fn path(&mut self) -> Result<(Vec<PathStep>, bool)> {
        let key_ends = if matches!(self.syntax, Syntax::Literal) { ".[=" } else { ".[=," };
        let mut path = Vec::new();
        let mut dots = 0;
        loop {
            let (key, mut end) = self.until(key_ends);
            match end {
                None if key.is_empty() => {}
                None | Some(',') => return Err(AssignmentError::NoValue(key)),
                Some('.') if dots == MAX_DOTS => return Err(AssignmentError::Dots),
                Some(end) => dots += usize::from(end == '.'),
            }
            path.push(PathStep::Key(key));
            while end == Some('[') {
                let (digits, Some(_)) = self.until("]") else { return Ok((path, false)) };
                let index = digits.parse::<i64>().ok().and_then(|index| usize::try_from(index).ok());
                let index = index.filter(|index| *index <= MAX_INDEX);
                path.push(PathStep::Index(index.ok_or(AssignmentError::Index(digits))?));
                let stray;
                (stray, end) = self.until(".[=");
                if !stray.is_empty() {
                    return Err(AssignmentError::AfterIndex(stray));
                }
            }
            if end != Some('.') {
                return Ok((path, end.is_some()));
            }
        }
    }

    fn list(&mut self) -> Result<Value> {
        self.skip('{');
        let mut items = Vec::new();
        loop {
            let (text, end) = self.until(",}");
            let end = end.ok_or(AssignmentError::OpenList)?;
            items.push(self.scalar(text)?);
            if end == '}' {
                self.skip(',');
                return Ok(items.into());
            }
        }
    }

    fn scalar(&mut self, text: String) -> Result<Value> {
        match &mut self.syntax {
            Syntax::Typed => Ok(typed(text)),
            Syntax::File(read) => read(&text).map(Value::from).map_err(AssignmentError::File),
            _ => Ok(text.into()),
        }
    }

    fn json(&mut self) -> Result<Value> {
        self.rest = self.rest.trim_start();
        if self.rest.is_empty() || self.skip(',') {
            return Ok(Value::Nil);
        }
        let invalid = |error: &dyn std::fmt::Display| AssignmentError::Json(error.to_string());
        let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter::<&RawValue>();
        let text = stream.next().transpose().map_err(|error| invalid(&error))?.map_or("", RawValue::get);
        self.rest = self.rest.get(stream.byte_offset()..).unwrap_or_default().trim_start();
        self.skip(',');
        value::json::read(text.as_bytes(), Numbers::Float).map_err(|error| invalid(&error))
    }

    /// Consumes the text up to the first of `ends` that is not escaped, and returns the text and that character.
    fn until(&mut self, ends: &str) -> (String, Option<char>) {
        let mut characters = self.rest.chars();
        let mut text = String::new();
        let end = loop {
            match characters.next() {
                Some('\\') if !matches!(self.syntax, Syntax::Literal) => text.extend(characters.next()),
                Some(character) if !ends.contains(character) => text.push(character),
                end => break end,
            }
        };
        self.rest = characters.as_str();
        (text, end)
    }

    fn skip(&mut self, character: char) -> bool {
        let Some(rest) = self.rest.strip_prefix(character) else { return false };
        self.rest = rest;
        true
    }
}

fn typed(text: String) -> Value {
    // A number with a leading zero stays a string, so that `007` survives.
    let number = if text == "0" || !text.starts_with('0') { text.parse().ok() } else { None };
    match (text.to_ascii_lowercase().as_str(), number) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Value::Nil,
        (_, Some(number)) => Value::Int64(number),
        _ => text.into(),
    }
}

impl Assignment {
    fn apply(&self, values: &Map) -> Result<()> {
        self.put_in_map(values, &self.path, Depth::top())
    }

    fn put_in_map(&self, map: &Map, path: &[PathStep], depth: Depth) -> Result<()> {
        let [PathStep::Key(key), rest @ ..] = path else { return Ok(()) };
        let value = match (rest.first(), map.get(key)) {
            (None, _) => self.value.clone(),
            (Some(PathStep::Key(_)), present @ (None | Some(Value::Map(_)))) => {
                let inner = present.as_ref().and_then(Value::as_map).cloned().unwrap_or_default();
                depth.descend(|depth| self.put_in_map(&inner, rest, depth))?;
                if inner.is_empty() && !self.cut_off {
                    return Err(AssignmentError::NoValue(key.clone()));
                }
                (!inner.is_empty()).then(|| inner.into())
            }
            (Some(PathStep::Index(_)), present @ (None | Some(Value::List(_)))) => {
                Some(depth.descend(|depth| self.put_in_list(key, present, rest, depth))?)
            }
            (Some(PathStep::Key(_)), Some(_)) => return Err(AssignmentError::Conflict(key.clone(), "map")),
            (Some(PathStep::Index(_)), Some(_)) => return Err(AssignmentError::Conflict(key.clone(), "list")),
        };
        if let Some(value) = value
            && !key.is_empty()
        {
            map.insert(key.as_str(), value);
        }
        Ok(())
    }

    fn put_in_list(&self, key: &str, list: Option<Value>, path: &[PathStep], depth: Depth) -> Result<Value> {
        let mut items = list.as_ref().and_then(Value::as_list).cloned().map(List::into_vec).unwrap_or_default();
        let [PathStep::Index(index), rest @ ..] = path else { return Ok(items.into()) };
        let item = match (rest.first(), items.get(*index).cloned()) {
            (None, _) => self.value.clone(),
            (Some(PathStep::Key(_)), present) => {
                let inner = present.as_ref().and_then(Value::as_map).cloned().unwrap_or_default();
                depth.descend(|depth| self.put_in_map(&inner, rest, depth))?;
                (present.is_some() || !self.cut_off).then(|| inner.into())
            }
            (Some(PathStep::Index(_)), present @ (None | Some(Value::Nil | Value::List(_)))) => {
                let was_list = matches!(present, Some(Value::List(_)));
                let inner = depth.descend(|depth| self.put_in_list(key, present, rest, depth))?;
                (was_list || !self.cut_off).then_some(inner)
            }
            (Some(PathStep::Index(_)), Some(_)) => {
                return Err(AssignmentError::Conflict(format!("{key}[{index}]"), "list"));
            }
        };
        if let Some(item) = item {
            items.resize(items.len().max(index + 1), Value::Nil);
            items[*index] = item;
        }
        Ok(items.into())
    }
}
