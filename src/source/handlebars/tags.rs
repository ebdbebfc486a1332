//! Cutting a Handlebars file into texts and tags, in one pass.

use std::ops::Range;

use crate::engine::value;

/// What the crate's grammar skips between the parts of a tag.
pub const WHITE_SPACE: [char; 4] = [' ', '\t', '\n', '\r'];

pub struct Scanner<'a> {
    source: &'a str,
    position: usize,
    /// With no `--}}` after it, `{{!--` opens a short comment. Searching for one from each would take quadratic time.
    last_long_comment_end: Option<usize>,
}

pub struct Tag<'a> {
    pub kind: Kind,
    /// What is left without the braces, the tildes and the signs that tell the kind. Of a `Print`, the whole tag.
    pub body: &'a str,
    pub span: Range<usize>,
    pub trims_before: bool,
    pub trims_after: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Print,
    Comment,
    Partial,
    Decorator,
    OpenHelper,
    OpenPartial,
    OpenDecorator,
    OpenRaw,
    /// Its body is empty, or opens a further block.
    Else,
    Close,
}

/// Why a file cannot be compiled.
pub struct Mistake {
    pub offset: usize,
    pub message: String,
    pub help: Option<String>,
}

impl<'a> Scanner<'a> {
    pub fn new(source: &'a str) -> Self {
        Self { source, position: 0, last_long_comment_end: source.rfind("--}}") }
    }

    /// The text up to the next tag.
    pub fn text(&mut self) -> String {
        self.text_until("{{")
    }

    /// The text up to the end of a raw block, less the white space at its start, which the crate's grammar drops.
    pub fn raw_text(&mut self) -> String {
        self.position = self.source.len() - self.rest().trim_start_matches(WHITE_SPACE).len();
        self.text_until("{{{{")
    }

    /// One backslash before braces makes them text. Of several, one is dropped, and the braces keep their meaning.
    fn text_until(&mut self, opening: &str) -> String {
        let mut text = String::new();
        loop {
            let rest = self.rest();
            let (before, braces) = rest.split_at(rest.find("{{").unwrap_or(rest.len()));
            let unescaped = before.strip_suffix('\\').filter(|_| !braces.is_empty());
            text.push_str(unescaped.unwrap_or(before));
            self.position += before.len();
            let literal = match unescaped {
                Some(before) if !before.ends_with('\\') && braces.starts_with("{{{{") => "{{{{",
                Some(before) if !before.ends_with('\\') => "{{",
                _ if braces.is_empty() || braces.starts_with(opening) => return text,
                _ => "{",
            };
            text.push_str(literal);
            self.position += literal.len();
        }
    }

    /// The tag that follows a text, or `None` at the end of the file.
    pub fn tag(&mut self) -> Result<Option<Tag<'a>>, Mistake> {
        let (start, rest) = (self.position, self.rest());
        if rest.is_empty() {
            return Ok(None);
        }
        let length = match rest.strip_prefix("{{!") {
            Some(comment) => self.comment_length(comment).ok_or_else(|| Mistake::unfinished(start))? + "{{!".len(),
            None => tag_length(rest, start)?,
        };
        self.position += length;
        Ok(Some(Tag::new(&rest[..length], start)))
    }

    fn comment_length(&self, comment: &str) -> Option<usize> {
        let long = comment.trim_start_matches(WHITE_SPACE).strip_prefix("--");
        let long = long.filter(|text| self.last_long_comment_end >= Some(self.source.len() - text.len()));
        let (text, end) = long.map_or((comment, "}}"), |text| (text, "--}}"));
        Some(comment.len() - text.len() + text.find(end)? + end.len())
    }

    fn rest(&self) -> &'a str {
        &self.source[self.position..]
    }
}

/// A tag ends where its braces balance. Those in a string or in a path's `[segment]` do not count.
fn tag_length(text: &str, offset: usize) -> Result<usize, Mistake> {
    let (mut braces, mut brackets, mut parentheses) = (0_usize, 0_usize, 0_usize);
    let mut bytes = text.bytes().enumerate();
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'[' if text[..index].ends_with(['.', '/']) => _ = bytes.find(|(_, byte)| *byte == b']'),
            b'[' => brackets += 1,
            b']' => brackets = brackets.saturating_sub(1),
            b'"' => skip_string(&mut bytes, byte),
            _ if brackets > 0 => {}
            b'\'' => skip_string(&mut bytes, byte),
            b'(' => parentheses += 1,
            b')' => parentheses = parentheses.saturating_sub(1),
            b'{' => braces += 1,
            b'}' if braces == 1 => return Ok(index + 1),
            b'}' => braces -= 1,
            _ => {}
        }
        // The crate would recurse that deep.
        if braces + brackets + parentheses > value::max_depth().saturating_add("{{{{".len()) {
            return Err(Mistake::too_deep(offset));
        }
    }
    Err(Mistake::unfinished(offset))
}

fn skip_string(bytes: &mut impl Iterator<Item = (usize, u8)>, quote: u8) {
    while let Some((_, byte)) = bytes.next().filter(|(_, byte)| *byte != quote) {
        if byte == b'\\' {
            bytes.next();
        }
    }
}

impl<'a> Tag<'a> {
    fn new(text: &'a str, start: usize) -> Self {
        let span = start..start + text.len();
        if text.starts_with("{{!") {
            return Self { kind: Kind::Comment, body: "", span, trims_before: false, trims_after: false };
        }
        let trims_before = text.trim_start_matches(|it| it == '{' || WHITE_SPACE.contains(&it)).starts_with('~');
        let trims_after = text.trim_end_matches(|it| it == '}' || WHITE_SPACE.contains(&it)).ends_with('~');
        let (kind, body) = match (inside(text, "{{{{", "}}}}"), inside(text, "{{", "}}")) {
            (Some(raw), _) => after(raw, "/").map_or((Kind::OpenRaw, raw), |name| (Kind::Close, name)),
            (None, inner) => inner.and_then(classify).unwrap_or((Kind::Print, text)),
        };
        Self { kind, body, span, trims_before, trims_after }
    }
}

fn inside<'a>(text: &'a str, opening: &str, closing: &str) -> Option<&'a str> {
    let inner = after(text, opening)?.strip_suffix(closing)?.trim_end_matches(WHITE_SPACE);
    let inner = after(inner, "~").unwrap_or(inner);
    Some(inner.strip_suffix('~').unwrap_or(inner).trim_end_matches(WHITE_SPACE))
}

fn classify(inner: &str) -> Option<(Kind, &str)> {
    let signed = |text, signs: &[(&str, Kind)]| signs.iter().find_map(|(sign, kind)| Some((*kind, after(text, sign)?)));
    if let Some(block) = after(inner, "#") {
        let special = signed(block, &[(">", Kind::OpenPartial), ("*", Kind::OpenDecorator)]);
        return special.or(Some((Kind::OpenHelper, block)));
    }
    let signs =
        [("/", Kind::Close), (">", Kind::Partial), ("*", Kind::Decorator), ("^", Kind::Else), ("else", Kind::Else)];
    signed(inner, &signs).filter(|(kind, body)| *kind != Kind::Else || !body.starts_with(['.', '/']))
}

fn after<'a>(text: &'a str, sign: &str) -> Option<&'a str> {
    Some(text.strip_prefix(sign)?.trim_start_matches(WHITE_SPACE))
}

impl Mistake {
    pub fn new(offset: usize, message: impl Into<String>) -> Self {
        Self { offset, message: message.into(), help: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn invalid(offset: usize) -> Self {
        Self::new(offset, "this is not valid Handlebars")
            .with_help("write \\{{ for braces that are meant for another system")
    }

    pub fn unfinished(offset: usize) -> Self {
        Self::new(offset, "the file ends inside this Handlebars block or expression")
    }

    pub fn too_deep(offset: usize) -> Self {
        Self::new(offset, format!("this nests more than {} levels deep (--max-depth)", value::max_depth()))
    }
}
