//! Runs a tree's statements. Their expressions are in `evaluate`, and the calls of other templates in `include`.

mod evaluate;
mod include;
mod strict;

use std::rc::Rc;

use super::error::ExecError;
use super::trail::{StepKind, TrailStep};
use super::tree::{Branches, Expression, ExpressionForm, IdRange, Statement, Variable};
use super::{ErrorKind, HashMap, Host, ParsedFile, Template, TemplateLimits, Templates};
use crate::engine::value::{self, LEVELS_PER_STACK_CHECK, Map, Str, Value, fmt, with_stack};

use strict::UndefinedField;

type Result<T> = std::result::Result<T, Box<ExecError>>;

/// Go has two kinds of nil. A missing key gives `Some(Value::Nil)`, whose fields are an error. The end of a pipeline
/// turns that into `None`, "no value", whose fields are no value again.
type Datum = Option<Value>;

const NO_VALUE: &[u8] = b"<no value>";

pub fn render(templates: &Templates, template: &Template, dot: &Value, host: &mut dyn Host) -> Result<Vec<u8>> {
    let limits = host.limits();
    let mut executor = Executor {
        templates,
        top_dot: dot.as_map(),
        trail: host.wants_trail().then(Vec::new),
        host,
        limits,
        strict_context: if templates.is_strict { dot.as_map() } else { None },
        undefined: None,
        output: Vec::new(),
        variables: Vec::with_capacity(32),
        first_variable: 0,
        arguments: Vec::with_capacity(32),
        tpl_definitions: Vec::new(),
        open_includes: HashMap::default(),
        open_templates: 0,
        nesting: 0,
        max_nesting: limits
            .template_depth
            .saturating_add(limits.include_depth)
            .saturating_add(value::max_depth())
            .saturating_mul(8),
    };
    executor.run(template, Some(dot.clone()))?;
    executor.remove_no_value(0);
    Ok(executor.output)
}

struct Executor<'a> {
    templates: &'a Templates,
    host: &'a mut dyn Host,
    limits: TemplateLimits,
    /// Holds the top-level context, if its missing fields are errors.
    strict_context: Option<&'a Map>,
    /// Holds the first missing field of the strict context that the current expression has read and not tested.
    undefined: Option<Box<UndefinedField>>,
    /// An included template writes here too, and its part is cut off again if a function needs it.
    output: Vec<u8>,
    /// Holds the variables of every running template, innermost last.
    variables: Vec<(Variable, Datum)>,
    /// The innermost template's variables begin at this index in `variables`.
    first_variable: usize,
    /// Evaluated arguments wait on this stack until their call is made.
    arguments: Vec<Value>,
    /// Lists the running `tpl` strings that define templates, innermost last.
    tpl_definitions: Vec<Rc<ParsedFile>>,
    open_includes: HashMap<Str, usize>,
    open_templates: usize,
    /// The file was started with this dot.
    top_dot: Option<&'a Map>,
    /// Lists the running template calls and loop iterations, outermost first, if the host wants them.
    trail: Option<Vec<TrailStep>>,
    /// Counts open blocks, templates and parentheses together. Their own limits multiply, so this bounds the stack.
    nesting: usize,
    max_nesting: usize,
}

/// A frame pairs the file that is running with the current dot.
#[derive(Clone, Copy)]
struct Frame<'a> {
    file: &'a Rc<ParsedFile>,
    dot: &'a Datum,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Next,
    Break,
    Continue,
}

impl Executor<'_> {
    fn run(&mut self, template: &Template, dot: Datum) -> Result<()> {
        let callers_first = std::mem::replace(&mut self.first_variable, self.variables.len());
        self.variables.push((Variable::ROOT, dot.clone()));
        self.statements(Frame { file: &template.file, dot: &dot }, template.body.statements)?;
        self.variables.truncate(self.first_variable);
        self.first_variable = callers_first;
        Ok(())
    }

    fn statements(&mut self, frame: Frame, statements: IdRange<Statement>) -> Result<Flow> {
        let tree = &*frame.file.tree;
        for statement in statements.of(&tree.statements) {
            let flow = match statement {
                Statement::Text(text) => {
                    self.output.extend_from_slice(text.of(&tree.source));
                    self.check_output(frame, text.start()).map(|()| Flow::Next)
                }
                Statement::Print(pipeline) => self.print(frame, pipeline.of(&tree.expressions)).map(|()| Flow::Next),
                Statement::Evaluate(pipeline) => {
                    self.used_value(frame, pipeline.of(&tree.expressions)).map(|_| Flow::Next)
                }
                Statement::If(branches) => self.branch(frame, branches, false),
                Statement::With(branches) => self.branch(frame, branches, true),
                Statement::Range(branches) => self.range(frame, branches),
                Statement::Break => Ok(Flow::Break),
                Statement::Continue => Ok(Flow::Continue),
                Statement::Template { name, argument, offset } => {
                    let argument = argument.map(|argument| argument.of(&tree.expressions));
                    self.template(frame, name.of(&tree.strings), argument, *offset).map(|()| Flow::Next)
                }
            }?;
            if flow != Flow::Next {
                return Ok(flow);
            }
        }
        Ok(Flow::Next)
    }

    /// Evaluates a pipeline whose value is printed or passed on.
    #[inline]
    fn used_value(&mut self, frame: Frame, pipeline: &Expression) -> Result<Datum> {
        let datum = self.pipeline(frame, pipeline)?;
        self.refuse_undefined(frame)?;
        Ok(datum)
    }

    /// Evaluates a pipeline that chooses a branch, and so may ask for fields that are not defined.
    #[inline]
    fn tested_value(&mut self, frame: Frame, pipeline: &Expression) -> Result<Datum> {
        let datum = self.pipeline(frame, pipeline)?;
        self.undefined = None;
        Ok(datum)
    }

    #[inline(never)]
    fn print(&mut self, frame: Frame, pipeline: &Expression) -> Result<()> {
        let datum = self.used_value(frame, pipeline)?;
        self.write(datum.as_ref())
            .map_err(|error| frame.error(ErrorKind::Limit, pipeline.offset, error.to_string()))?;
        self.check_output(frame, pipeline.offset)
    }

    fn write(&mut self, value: Option<&Value>) -> std::result::Result<(), fmt::FormatError> {
        match value {
            None => self.output.extend_from_slice(NO_VALUE),
            Some(value @ Value::Object(object)) => match object.to_printed_string() {
                Some(text) => self.output.extend_from_slice(&text),
                None => {
                    // An action prints what a pointer points to, whereas `print` puts a `&` before it.
                    let text = fmt::to_string(value)?;
                    self.output.extend_from_slice(text.strip_prefix(b"&").unwrap_or(&text));
                }
            },
            Some(value) => fmt::write_value_within(&mut self.output, value, self.limits.output_bytes)?,
        }
        Ok(())
    }

    #[inline]
    fn check_output(&self, frame: Frame, offset: u32) -> Result<()> {
        self.limits.check_size(self.output.len()).map_err(|message| frame.error(ErrorKind::Limit, offset, message))
    }

    /// Runs an `if`, or a `with`, which also moves the dot.
    #[inline(never)]
    fn branch(&mut self, frame: Frame, branches: &Branches, moves_dot: bool) -> Result<Flow> {
        let outer = self.variables.len();
        let subject = branches.subject.of(&frame.file.tree.expressions);
        let datum = self.tested_value(frame, subject)?;
        let (frame, statements) = match datum.as_ref().is_some_and(Value::is_true) {
            true if moves_dot => (Frame { dot: &datum, ..frame }, branches.then),
            true => (frame, branches.then),
            false => (frame, branches.otherwise),
        };
        let flow = self.nested(frame, subject.offset, |executor| executor.statements(frame, statements))?;
        self.variables.truncate(outer);
        Ok(flow)
    }

    #[inline(never)]
    fn range(&mut self, frame: Frame, branches: &Branches) -> Result<Flow> {
        let outer = self.variables.len();
        let subject = branches.subject.of(&frame.file.tree.expressions);
        let has_else = !branches.otherwise.of(&frame.file.tree.statements).is_empty();
        let datum = if has_else { self.tested_value(frame, subject)? } else { self.used_value(frame, subject)? };
        let element_variable = subject.binding();
        let key_variable = element_variable.and_then(|(_, inner)| inner.of(&frame.file.tree.expressions).binding());
        let mut elements = elements(datum, key_variable.is_some())
            .map_err(|message| frame.error(ErrorKind::Other, subject.offset, message))?
            .peekable();
        let flow = self.nested(frame, subject.offset, |executor| {
            if elements.peek().is_none() {
                // In Go, a `break` in this branch ends this range and not the one around it.
                let flow = executor.statements(frame, branches.otherwise)?;
                return Ok(if flow == Flow::Break { Flow::Next } else { flow });
            }
            let before_body = executor.variables.len();
            for (key, element) in elements {
                executor.enter(|| StepKind::Element { key: key.clone(), element: element.clone() });
                let element = Some(element);
                for (binding, datum) in [(key_variable, &Some(key)), (element_variable, &element)] {
                    if let Some((variable, _)) = binding {
                        *executor.variable(frame, variable, subject.offset)? = datum.clone();
                    }
                }
                let flow = executor.statements(Frame { dot: &element, ..frame }, branches.then)?;
                executor.leave();
                if flow == Flow::Break {
                    break;
                }
                executor.variables.truncate(before_body);
            }
            Ok(Flow::Next)
        })?;
        self.variables.truncate(outer);
        Ok(flow)
    }

    #[inline]
    fn enter(&mut self, kind: impl FnOnce() -> StepKind) {
        if let Some(trail) = &mut self.trail {
            trail.push(TrailStep(kind()));
        }
    }

    #[inline]
    fn leave(&mut self) {
        if let Some(trail) = &mut self.trail {
            trail.pop();
        }
    }

    /// Finds the innermost variable of that name. It may be missing though it parsed, if its declaration was never run.
    #[inline]
    fn variable(&mut self, frame: Frame, variable: Variable, offset: u32) -> Result<&mut Datum> {
        let found = self.variables[self.first_variable..].iter_mut().rfind(|(name, _)| *name == variable);
        found.map(|(_, datum)| datum).ok_or_else(|| frame.undefined_variable(offset))
    }

    #[inline]
    fn nested<T>(&mut self, frame: Frame, offset: u32, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.nesting += 1;
        let result = if self.nesting.is_multiple_of(LEVELS_PER_STACK_CHECK) {
            self.deeply_nested(frame, offset, step)
        } else {
            step(self)
        };
        self.nesting -= 1;
        result
    }

    #[cold]
    #[inline(never)]
    fn deeply_nested<T>(&mut self, frame: Frame, offset: u32, step: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting > self.max_nesting {
            let message = "templates, blocks and parentheses are nested too deeply (the limit is --max-template-depth)";
            return Err(frame.error(ErrorKind::Limit, offset, message));
        }
        with_stack(|| step(self))
    }

    /// Removes each `<no value>` from the output after `start`.
    fn remove_no_value(&mut self, start: usize) {
        let text = &self.output[start..];
        if memchr::memchr_iter(b'<', text).any(|position| text[position..].starts_with(NO_VALUE)) {
            let cleaned = bstr::ByteSlice::replace(text, NO_VALUE, b"");
            self.output.truncate(start);
            self.output.extend(cleaned);
        }
    }
}

/// Yields the keys and elements that `range` goes through. Those of a map are a snapshot.
fn elements(subject: Datum, needs_keys: bool) -> std::result::Result<Box<dyn Iterator<Item = (Value, Value)>>, String> {
    let indexes = (0..).map(Value::Int);
    let count = |end: i128, number: fn(i128) -> Value| -> Box<dyn Iterator<Item = _>> {
        Box::new((0..end).map(move |index| (Value::Nil, number(index))))
    };
    Ok(match subject {
        None => Box::new(std::iter::empty()),
        Some(Value::List(list)) => Box::new(indexes.zip((0..list.len()).map(move |index| list[index].clone()))),
        Some(Value::Bytes(bytes)) => {
            Box::new(indexes.zip((0..bytes.len()).map(move |index| Value::Byte(bytes[index]))))
        }
        Some(Value::Map(map)) => Box::new(map.entries().into_iter().map(|(key, value)| (key.into(), value))),
        Some(other) => match (other.as_integer(), other.kind()) {
            (None, _) => return Err(format!("range can't iterate over a value of type {}", other.type_name())),
            _ if needs_keys => return Err("can't use an integer to iterate over more than one variable".into()),
            (Some(end), "int") => count(end, |index| Value::Int(index as i64)),
            (Some(end), "uint64") => count(end, |index| Value::Uint64(index as u64)),
            (Some(end), "uint8") => count(end, |index| Value::Byte(index as u8)),
            (Some(end), _) => count(end, |index| Value::Int64(index as i64)),
        },
    })
}

impl Frame<'_> {
    #[cold]
    fn error(self, kind: ErrorKind, offset: u32, message: impl Into<String>) -> Box<ExecError> {
        ExecError::new(kind, self.file.clone(), offset, message.into())
    }

    #[cold]
    fn undefined_variable(self, offset: u32) -> Box<ExecError> {
        self.error(ErrorKind::Other, offset, "undefined variable").with_help("declare it with := before this point")
    }
}

impl Expression {
    /// Returns the variable that the expression itself declares or assigns, and its value.
    fn binding(&self) -> Option<(Variable, super::tree::Id<Self>)> {
        match self.form {
            ExpressionForm::Declare(variable, value) | ExpressionForm::Assign(variable, value)
                if !self.parenthesized =>
            {
                Some((variable, value))
            }
            _ => None,
        }
    }
}
