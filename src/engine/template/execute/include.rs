//! Runs one template from another, by the `template` action, `include` or `tpl`.

use std::rc::Rc;

use super::{Datum, Executor, Frame, Result};
use crate::engine::template::error::ExecError;
use crate::engine::template::trail::StepKind;
use crate::engine::template::tree::Expression;
use crate::engine::template::{ErrorKind, FileOrigin, ParsedFile, Template, nearest};
use crate::engine::value::{Str, Value};

impl Executor<'_> {
    #[inline(never)]
    pub(super) fn template(
        &mut self,
        frame: Frame,
        name: &Str,
        argument: Option<&Expression>,
        offset: u32,
    ) -> Result<()> {
        let template = self.find(frame, name, offset)?;
        let dot = match argument {
            Some(argument) => self.used_value(frame, argument)?,
            None => None,
        };
        self.run_counted(frame, &template, dot, offset, Some(name))
    }

    #[inline(never)]
    pub(super) fn include(&mut self, frame: Frame, name: &Str, dot: Value, offset: u32) -> Result<Value> {
        let template = self.find(frame, name, offset)?;
        let open = self.open_includes.entry(name.clone()).or_default();
        if *open >= self.limits.include_depth {
            let message =
                format!("{name:?} is included within itself more than {open} times (the limit is --max-include-depth)");
            return Err(frame.error(ErrorKind::Limit, offset, message));
        }
        *open += 1;
        let start = self.output.len();
        self.run_called(frame, &template, datum(dot), offset, Some(name))?;
        if let Some(open) = self.open_includes.get_mut(name) {
            *open -= 1;
        }
        Ok(self.cut_output(start))
    }

    #[inline(never)]
    pub(super) fn tpl(&mut self, frame: Frame, text: Str, dot: Value, offset: u32) -> Result<Value> {
        if memchr::memchr2(b'{', b'<', &text).is_none() {
            return Ok(text.into());
        }
        let tree = self
            .templates
            .parse(&text)
            .map_err(|error| ExecError::in_tpl_string(*error, text.clone()).called_from(frame.file, offset, None))?;
        let origin = match &frame.file.origin {
            FileOrigin::Named(_) => FileOrigin::Tpl(frame.file.clone(), offset),
            FileOrigin::Tpl(caller, offset) => FileOrigin::Tpl(caller.clone(), *offset),
        };
        let template = Template { body: tree.root, file: Rc::new(ParsedFile { tree, origin }) };
        let outer = self.tpl_definitions.len();
        let start = self.output.len();
        if !template.file.tree.definitions.is_empty() {
            self.tpl_definitions.push(template.file.clone());
        }
        self.run_counted(frame, &template, datum(dot), offset, None)?;
        self.tpl_definitions.truncate(outer);
        self.remove_no_value(start);
        Ok(self.cut_output(start))
    }

    /// Runs a template under the limit that `template` and `tpl` share.
    fn run_counted(
        &mut self,
        frame: Frame,
        template: &Template,
        dot: Datum,
        offset: u32,
        name: Option<&Str>,
    ) -> Result<()> {
        if self.open_templates >= self.limits.template_depth {
            return Err(frame.too_many_templates(self.open_templates, offset));
        }
        self.open_templates += 1;
        self.run_called(frame, template, dot, offset, name)?;
        self.open_templates -= 1;
        Ok(())
    }

    fn run_called(
        &mut self,
        frame: Frame,
        template: &Template,
        dot: Datum,
        offset: u32,
        name: Option<&Str>,
    ) -> Result<()> {
        let top_dot = self.top_dot;
        self.enter(|| StepKind::Call {
            is_top_dot: top_dot.zip(dot.as_ref().and_then(Value::as_map)).is_some_and(|(top, dot)| top.is_same(dot)),
            caller: frame.file.clone(),
            offset,
            callee: template.file.clone(),
            name: name.cloned().unwrap_or_default().into(),
            dot: dot.clone().unwrap_or_default(),
        });
        self.with_own_note(|executor| executor.nested(frame, offset, |executor| executor.run(template, dot)))
            .map_err(|error| error.called_from(frame.file, offset, name))?;
        self.leave();
        Ok(())
    }

    /// Finds a template by name. A `define` in a running `tpl` string hides others of its name, unless it is blank.
    fn find(&self, frame: Frame, name: &Str, offset: u32) -> Result<Template> {
        let mut found = self.templates.named.get(name).cloned();
        for file in &self.tpl_definitions {
            if let Some(body) = file.tree.definition(name).filter(|body| !body.is_blank || found.is_none()) {
                found = Some(Template { file: file.clone(), body });
            }
        }
        found.ok_or_else(|| self.unknown_template(frame, name, offset))
    }

    #[cold]
    fn unknown_template(&self, frame: Frame, name: &Str, offset: u32) -> Box<ExecError> {
        let error = frame.error(ErrorKind::Other, offset, format!("template {name:?} not defined"));
        match nearest(name, self.templates.named.keys().map(Str::as_bytes)) {
            Some(nearest) => error.with_help(format!("did you mean {nearest:?}?")),
            None => error,
        }
    }

    fn cut_output(&mut self, start: usize) -> Value {
        let text = Value::from(&self.output[start..]);
        self.output.truncate(start);
        text
    }
}

fn datum(argument: Value) -> Datum {
    if argument.is_nil() { None } else { Some(argument) }
}

impl Frame<'_> {
    #[cold]
    fn too_many_templates(self, limit: usize, offset: u32) -> Box<ExecError> {
        let message = format!("templates are nested more than {limit} deep (the limit is --max-template-depth)");
        self.error(ErrorKind::Limit, offset, message)
    }
}
