//! Evaluates expressions: fields, variables, and calls with Go's rules for their arguments.

use super::{Datum, Executor, Frame, Result};
use crate::engine::template::error::ExecError;
use crate::engine::template::tree::{Callee, Expression, ExpressionForm, IdRange, Receiver};
use crate::engine::template::{Builtin, ErrorKind, Signature};
use crate::engine::value::{Method, Parameter, Str, Value};

/// A command gets its operands, and then the result of the command before it in the pipeline.
pub(super) struct CommandArguments<'a> {
    operands: &'a [Expression],
    piped: Option<Datum>,
}

impl CommandArguments<'_> {
    const NONE: Self = Self { operands: &[], piped: None };

    fn len(&self) -> usize {
        self.operands.len() + usize::from(self.piped.is_some())
    }
}

impl Executor<'_> {
    /// Evaluates a whole pipeline. A nil result becomes "no value": see [`Datum`].
    #[inline]
    pub(super) fn pipeline(&mut self, frame: Frame, expression: &Expression) -> Result<Datum> {
        Ok(self.evaluate(frame, expression, None)?.filter(|value| !value.is_nil()))
    }

    #[inline]
    fn operand(&mut self, frame: Frame, expression: &Expression) -> Result<Datum> {
        match expression.form {
            _ if expression.parenthesized => {
                self.nested(frame, expression.offset, |executor| executor.pipeline(frame, expression))
            }
            _ => self.evaluate(frame, expression, None),
        }
    }

    fn evaluate(&mut self, frame: Frame, expression: &Expression, piped: Option<Datum>) -> Result<Datum> {
        let tree = &*frame.file.tree;
        let offset = expression.offset;
        let arguments =
            |operands: IdRange<Expression>| CommandArguments { operands: operands.of(&tree.expressions), piped };
        match expression.form {
            ExpressionForm::Dot => Ok(frame.dot.clone()),
            ExpressionForm::Bool(boolean) => Ok(Some(Value::Bool(boolean))),
            ExpressionForm::String(string) => Ok(Some(string.of(&tree.strings).clone().into())),
            ExpressionForm::Number(number) => match &number.of(&tree.numbers).untyped {
                None => Err(frame.error(ErrorKind::Other, offset, "the number overflows int")),
                number => Ok(number.clone()),
            },
            ExpressionForm::Variable(variable) => self.variable(frame, variable, offset).cloned(),
            ExpressionForm::Fields(..) => self.fields(frame, expression, CommandArguments::NONE),
            ExpressionForm::Method(fields, operands) => {
                self.fields(frame, fields.of(&tree.expressions), arguments(operands))
            }
            ExpressionForm::Call(Callee::Library(index), operands) => {
                self.call(frame, index, arguments(operands), offset)
            }
            ExpressionForm::Call(Callee::Builtin(builtin), operands) => {
                self.builtin(frame, builtin, arguments(operands), offset)
            }
            ExpressionForm::Pipeline(commands) => self.commands(frame, commands.of(&tree.expressions)),
            ExpressionForm::Declare(variable, value) => {
                let datum = self.bound(frame, value.of(&tree.expressions))?;
                self.variables.push((variable, datum.clone()));
                Ok(datum)
            }
            ExpressionForm::Assign(variable, value) => {
                let datum = self.bound(frame, value.of(&tree.expressions))?;
                self.variable(frame, variable, offset)?.clone_from(&datum);
                Ok(datum)
            }
            ExpressionForm::Nil => Err(frame.error(ErrorKind::Other, offset, "nil is not a command")),
            ExpressionForm::NotAFunction => {
                Err(frame.error(ErrorKind::Other, offset, "can't give argument to non-function"))
            }
        }
    }

    fn bound(&mut self, frame: Frame, value: &Expression) -> Result<Datum> {
        self.nested(frame, value.offset, |executor| executor.pipeline(frame, value))
    }

    #[inline(never)]
    fn commands(&mut self, frame: Frame, commands: &[Expression]) -> Result<Datum> {
        let Some((first, rest)) = commands.split_first() else { return Ok(None) };
        let mut datum = self.operand(frame, first)?;
        for command in rest {
            datum = self.evaluate(frame, command, Some(datum.filter(|value| !value.is_nil())))?;
        }
        Ok(datum)
    }

    /// Follows a chain of keys, fields and methods. The last of them gets the arguments.
    #[inline(never)]
    fn fields(&mut self, frame: Frame, expression: &Expression, arguments: CommandArguments) -> Result<Datum> {
        let tree = &*frame.file.tree;
        let offset = expression.offset;
        let ExpressionForm::Fields(receiver, names) = expression.form else { return Ok(None) };
        let Some((last, path)) = names.of(&tree.strings).split_last() else { return Ok(None) };
        let start = match receiver {
            Receiver::Dot => frame.dot.clone(),
            Receiver::Variable(variable) => self.variable(frame, variable, offset)?.clone(),
            Receiver::Expression(inner) => self.operand(frame, inner.of(&tree.expressions))?,
        };
        let Some(mut value) = start else { return Ok(None) };
        self.note_if_undefined(&value, path.first().unwrap_or(last), offset);
        for name in path {
            value = match key(&value, name) {
                Some(inner) => inner,
                None => self.member(frame, &value, name, CommandArguments::NONE, offset)?,
            };
        }
        if arguments.len() == 0
            && let Some(inner) = key(&value, last)
        {
            return Ok(Some(inner));
        }
        self.member(frame, &value, last, arguments, offset).map(Some)
    }

    /// Calls a method, or reads a struct's field.
    #[inline(never)]
    fn member(
        &mut self,
        frame: Frame,
        receiver: &Value,
        name: &Str,
        arguments: CommandArguments,
        offset: u32,
    ) -> Result<Value> {
        if let Some(method) = method(receiver, name) {
            let signature = Signature { name: method.name, parameters: method.parameters, variadic: false };
            let start = self.push_arguments(frame, &signature, arguments, offset)?;
            let result = (method.call)(receiver, &self.arguments[start..]);
            self.arguments.truncate(start);
            return result.map_err(|message| frame.call_failed(method.name, offset, message));
        }
        let field = match receiver {
            Value::Nil => return Err(frame.field_of_nil(name, offset)),
            Value::Map(_) => Some(Value::Nil),
            Value::Object(object) => object
                .field(&name.to_string_lossy())
                .map_err(|message| frame.error(ErrorKind::Function, offset, message))?,
            _ => None,
        };
        let message = match field {
            Some(field) if arguments.len() == 0 => return Ok(field),
            Some(_) => format!("{name} is not a method but has arguments"),
            None => format!("can't evaluate field {name} in type {}", receiver.type_name()),
        };
        Err(frame.error(ErrorKind::Other, offset, message).with_hint_on_root(name))
    }

    #[inline(never)]
    fn call(&mut self, frame: Frame, index: u16, arguments: CommandArguments, offset: u32) -> Result<Datum> {
        let signature = self.templates.signatures[usize::from(index)];
        let start = self.push_arguments(frame, signature, arguments, offset)?;
        if self.strict_context.is_some() && signature.name == "get" {
            self.note_if_key_is_undefined(start, offset);
        }
        let site = frame.file.site(offset).along(self.trail.as_deref().unwrap_or_default());
        let result = self.host.call(index.into(), &mut self.arguments[start..], site);
        self.arguments.truncate(start);
        let value = result.map_err(|message| frame.call_failed(signature.name, offset, message))?;
        self.clear_if_tested(signature.name, &value);
        Ok(Some(value))
    }

    /// `index . "name"` and `get . "name"` are other ways to write `.name`.
    fn note_if_key_is_undefined(&mut self, first_argument: usize, offset: u32) {
        if let [receiver, Value::String(name), ..] = &self.arguments[first_argument..] {
            self.note_if_undefined(&receiver.clone(), &name.clone(), offset);
        }
    }

    #[inline(never)]
    fn builtin(&mut self, frame: Frame, builtin: Builtin, arguments: CommandArguments, offset: u32) -> Result<Datum> {
        if matches!(builtin, Builtin::And | Builtin::Or) && arguments.len() > 0 {
            let datum = self.first_that_is(frame, builtin == Builtin::Or, arguments)?;
            self.clear_if_tested(builtin.name(), datum.as_ref().unwrap_or(&Value::Nil));
            return Ok(datum);
        }
        let start = self.push_arguments(frame, builtin.signature(), arguments, offset)?;
        if self.strict_context.is_some() && builtin == Builtin::Index {
            self.note_if_key_is_undefined(start, offset);
        }
        let result = match (builtin, &mut self.arguments[start..]) {
            (Builtin::Include, [Value::String(name), dot]) => {
                let name = std::mem::take(name);
                let dot = std::mem::take(dot);
                self.include(frame, &name, dot, offset)
            }
            (Builtin::Tpl, [Value::String(text), dot]) => {
                let text = std::mem::take(text);
                let dot = std::mem::take(dot);
                self.tpl(frame, text, dot, offset)
            }
            (_, values) => builtin.apply(values, &self.limits).map_err(|error| {
                frame.error(error.kind, offset, format!("error calling {}: {}", builtin.name(), error.message))
            }),
        };
        self.arguments.truncate(start);
        let value = result?;
        self.clear_if_tested(builtin.name(), &value);
        Ok(Some(value))
    }

    /// Evaluates `and` and `or`. It stops at the first argument whose truth is `wanted`, or else returns the last.
    fn first_that_is(&mut self, frame: Frame, wanted: bool, arguments: CommandArguments) -> Result<Datum> {
        let mut value = Value::Nil;
        for operand in arguments.operands {
            value = self.argument(frame, operand, Parameter::Any)?;
            if value.is_true() == wanted {
                return Ok(Some(value));
            }
        }
        Ok(arguments.piped.unwrap_or(Some(value)))
    }

    /// Puts the arguments on the stack, and returns where they start.
    fn push_arguments(
        &mut self,
        frame: Frame,
        signature: &Signature,
        arguments: CommandArguments,
        offset: u32,
    ) -> Result<usize> {
        signature.check_count(arguments.len()).map_err(|message| frame.error(ErrorKind::Other, offset, message))?;
        let start = self.arguments.len();
        for (position, operand) in arguments.operands.iter().enumerate() {
            let value = self.argument(frame, operand, signature.parameter(position))?;
            self.arguments.push(value);
        }
        if let Some(piped) = arguments.piped {
            let value = self.fit(frame, piped, signature.parameter(arguments.operands.len()), offset)?;
            self.arguments.push(value);
        }
        Ok(start)
    }

    /// Evaluates an operand for a parameter. Only a literal adapts to the parameter's type.
    #[inline]
    fn argument(&mut self, frame: Frame, operand: &Expression, parameter: Parameter) -> Result<Value> {
        let adapted = match operand.form {
            _ if operand.parenthesized => None,
            ExpressionForm::Nil => return frame.fit(None, parameter, operand.offset),
            ExpressionForm::Number(number) => {
                let number = number.of(&frame.file.tree.numbers);
                match parameter {
                    Parameter::Int => number.integer.map(Value::Int),
                    Parameter::Int64 | Parameter::NamedInteger(_) => number.integer.map(Value::Int64),
                    Parameter::Uint32 => number.integer.filter(|number| *number >= 0).map(Value::Int64),
                    Parameter::Float => number.float.map(Value::Float),
                    _ => None,
                }
            }
            _ => None,
        };
        match adapted {
            Some(value) => Ok(value),
            None => {
                let datum = self.with_own_note(|executor| executor.operand(frame, operand))?;
                self.fit(frame, datum, parameter, operand.offset)
            }
        }
    }

    #[inline]
    fn fit(&mut self, frame: Frame, datum: Datum, parameter: Parameter, offset: u32) -> Result<Value> {
        let is_missing_string = matches!((&datum, parameter), (None | Some(Value::Nil), Parameter::String));
        if is_missing_string && self.host.excuse_missing_string() {
            return Ok("".into());
        }
        frame.fit(datum, parameter, offset)
    }
}

/// Returns what a map holds under `name`, unless a method hides it. A missing key gives the elements' zero value.
#[inline]
fn key(receiver: &Value, name: &Str) -> Option<Value> {
    let map = receiver.as_map()?;
    if method(receiver, name).is_some() {
        return None;
    }
    Some(map.get_str(name).unwrap_or_else(|| map.go_type().element.zero()))
}

#[inline]
fn method(receiver: &Value, name: &Str) -> Option<&'static Method> {
    receiver.methods().iter().find(|method| *name == method.name)
}

impl Frame<'_> {
    #[inline]
    fn fit(self, datum: Datum, parameter: Parameter, offset: u32) -> Result<Value> {
        match datum {
            Some(value) if parameter.accepts(&value) => Ok(value),
            Some(value) => Err(self.wrong_type(&value, parameter, offset)),
            None => parameter.nil().ok_or_else(|| self.wrong_type(&Value::Nil, parameter, offset)),
        }
    }

    #[cold]
    fn wrong_type(self, value: &Value, parameter: Parameter, offset: u32) -> Box<ExecError> {
        let kind = if value.is_nil() { ErrorKind::Nil } else { ErrorKind::Other };
        let given = if value.is_nil() { "nil" } else { value.type_name() };
        let error =
            self.error(kind, offset, format!("wrong type for value; expected {}; got {given}", parameter.type_name()));
        match (value, parameter) {
            (Value::Nil, _) => error.with_help("the value is missing: set it, or give it a fallback with default"),
            (_, Parameter::String) => error.with_help("convert it with toString"),
            (Value::Int64(_) | Value::Float(_) | Value::String(_), Parameter::Int) => {
                error.with_help("convert it with int")
            }
            _ => error,
        }
    }

    #[cold]
    fn field_of_nil(self, name: &Str, offset: u32) -> Box<ExecError> {
        self.error(ErrorKind::Nil, offset, format!("nil pointer evaluating interface {{}}.{name}"))
            .with_help(format!(
                "what comes before .{name} is missing or null: set it, or put it in parentheses, as in (.a.b).{name}"
            ))
            .with_hint_on_root(name)
    }

    #[cold]
    fn call_failed(self, function: &str, offset: u32, message: String) -> Box<ExecError> {
        self.error(ErrorKind::Function, offset, format!("error calling {function}: {message}"))
    }
}

impl ExecError {
    /// Explains the commonest mistake with fields: `.Values` where the dot has moved.
    fn with_hint_on_root(self: Box<Self>, name: &Str) -> Box<Self> {
        if ["Values", "Release", "Chart", "Capabilities", "Files", "Template"].iter().any(|root| name == root) {
            return self.with_help(format!("range and with move the dot: inside them, write $.{name}"));
        }
        self
    }
}
