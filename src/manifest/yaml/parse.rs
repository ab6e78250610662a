//! Builds trees from the parser's events, with aliases and merge keys resolved, within the limits.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle, Span, StrInput, Tag};

use super::{File, Mark, Node, Scalar, syntax};
use crate::error::{Error, Problem, Result};
use crate::manifest::limits;
use crate::manifest::text::{is_reserved, reserved_character};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// A manifest or a file of variables.
    Ours,
    /// A user's file of objects or values.
    Kubernetes,
    /// What helm or kustomize printed. Published charts repeat keys, and the last one wins.
    Generated,
}

/// The documents that are not empty.
pub fn parse(file: &Arc<File>, text: &str, dialect: Dialect) -> Result<Vec<Node>> {
    parse_each(file, text, dialect, Ok)
}

/// Converts each document as soon as it is read, so that a large bundle is never held twice.
pub fn parse_each<T>(
    file: &Arc<File>,
    text: &str,
    dialect: Dialect,
    convert: impl Fn(Node) -> Result<T, Problem>,
) -> Result<Vec<T>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut builder = Builder {
        parser: Parser::new_from_str_with_options(text, options),
        file,
        text,
        dialect,
        anchors: BTreeMap::new(),
        values: 0,
        copied: Weight::default(),
        problems: Vec::new(),
    };
    let mut documents = Vec::new();
    loop {
        match builder.document().and_then(|document| document.map(&convert).transpose()) {
            Ok(Some(document)) => documents.push(document),
            Ok(None) => break,
            Err(problem) => {
                builder.problems.push(problem);
                break;
            }
        }
    }
    Error::check(builder.problems).map(|()| documents)
}

#[derive(Clone, Copy, Default)]
struct Weight {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Weight {
    fn of(node: &Node) -> Self {
        let around = |inner: Self| Self { values: inner.values + 1, depth: inner.depth + 1, ..inner };
        let scalar = |scalar: &Scalar| Self { values: 1, bytes: scalar.text.len(), depth: 0 };
        match node {
            Node::Scalar(value) => scalar(value),
            Node::List(items, _) => around(items.iter().map(Self::of).fold(Self::default(), Self::and)),
            Node::Map(entries, _) => {
                around(entries.iter().map(|(k, v)| scalar(k).and(Self::of(v))).fold(Self::default(), Self::and))
            }
        }
    }

    fn and(self, other: Self) -> Self {
        Self { values: self.values + other.values, bytes: self.bytes + other.bytes, depth: self.depth.max(other.depth) }
    }
}

struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: &'a Arc<File>,
    text: &'a str,
    dialect: Dialect,
    anchors: BTreeMap<usize, (Node, Weight)>,
    values: usize,
    copied: Weight,
    /// Those after which reading can go on.
    problems: Vec<Problem>,
}

impl<'a> Builder<'a> {
    fn document(&mut self) -> Result<Option<Node>, Problem> {
        while let Some((event, span)) = self.event()? {
            if event.is_node() {
                self.values = 0;
                let node = self.node(event, &span, 0)?;
                if !node.is_null() {
                    return Ok(Some(node));
                }
            }
        }
        Ok(None)
    }

    fn event(&mut self) -> Result<Option<(Event<'a>, Span)>, Problem> {
        self.parser.next_event().transpose().map_err(|error| syntax::explain(&error, self.file, self.text))
    }

    /// The next value of the map or list that is being read, or `None` at its end.
    fn child(&mut self, depth: usize) -> Result<Option<Node>, Problem> {
        match self.event()? {
            None | Some((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _)) => Ok(None),
            Some((event, span)) => self.node(event, &span, depth + 1).map(Some),
        }
    }

    fn node(&mut self, event: Event<'a>, span: &Span, depth: usize) -> Result<Node, Problem> {
        let mark = Mark { file: self.file.clone(), line: span.start.line(), column: span.start.col() + 1 };
        self.values += 1;
        if depth > limits::NESTING {
            return Err(syntax::too_deep(&mark));
        }
        if self.values > limits::DOCUMENT_VALUES {
            let message = format!("the document has more than {} values", limits::DOCUMENT_VALUES);
            return Err(mark.problem(message, "split it into several documents"));
        }
        if self.dialect == Dialect::Ours && event.tag().is_some_and(Tag::is_custom) {
            self.problems.push(mark.problem(
                "a value starts with `!`, which makes it a YAML tag",
                "put the value in quotes; for a variable, write \"{{ vars.NAME }}\"",
            ));
        }
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id: anchor, tag, .. } => {
                (self.scalar(value, style, tag.as_deref(), span, mark), anchor)
            }
            Event::SequenceStart { anchor_id: anchor, .. } => {
                let items = std::iter::from_fn(|| self.child(depth).transpose()).collect::<Result<_, _>>()?;
                (Node::List(items, mark), anchor)
            }
            Event::MappingStart { anchor_id: anchor, .. } => (Node::Map(self.entries(depth)?, mark), anchor),
            Event::Alias { anchor_id: anchor, .. } => return self.alias(anchor, depth, &mark),
            _ => return Err(mark.problem("this is not valid YAML: a value is missing", "write one here")),
        };
        if anchor != 0 {
            let weight = Weight::of(&node);
            self.count_copy(weight, node.mark())?;
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        Ok(node)
    }

    fn scalar(&mut self, text: Cow<'a, str>, style: ScalarStyle, tag: Option<&Tag>, span: &Span, mark: Mark) -> Node {
        let mut text = text.into_owned();
        let plain = match tag {
            None => matches!(style, ScalarStyle::Plain { .. }),
            Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        };
        // The parser spells a value that is left out as `~`, and a bare key means something else than null.
        if matches!(style, ScalarStyle::Plain { implicit: true, .. }) {
            text.clear();
        }
        let binary = tag.is_some_and(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() == Some("binary"));
        if binary {
            match base64::prelude::BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()) {
                Ok(bytes) => text = String::from_utf8_lossy(&bytes).into_owned(),
                Err(_) => self.problems.push(mark.problem("a `!!binary` value is not base64", "remove the tag")),
            }
        }
        // An escape must not spell what decoding has refused.
        if self.dialect != Dialect::Generated
            && (binary || matches!(style, ScalarStyle::DoubleQuoted { .. }))
            && !text.is_ascii()
        {
            let count = |text: &str| text.matches(is_reserved).count();
            if count(&text) > count(self.source(span)) {
                self.problems.push(reserved_character().at(mark.place()));
            }
        }
        Node::Scalar(Scalar { text, plain, mark })
    }

    fn source(&self, span: &Span) -> &'a str {
        let range = span.start.byte_offset().zip(span.end.byte_offset());
        range.and_then(|(start, end)| self.text.get(start..end)).unwrap_or_default()
    }

    fn alias(&mut self, anchor: usize, depth: usize, mark: &Mark) -> Result<Node, Problem> {
        let circular = || mark.problem("an alias stands inside the value that it names", "move it out of that value");
        let weight = self.anchors.get(&anchor).ok_or_else(circular)?.1;
        if depth + weight.depth > limits::NESTING {
            return Err(syntax::too_deep(mark));
        }
        self.count_copy(weight, mark)?;
        self.anchors.get(&anchor).map(|(node, _)| node.clone()).ok_or_else(circular)
    }

    fn count_copy(&mut self, weight: Weight, mark: &Mark) -> Result<(), Problem> {
        self.copied = self.copied.and(weight);
        if self.copied.values <= limits::ALIAS_VALUES && self.copied.bytes <= limits::FILE_BYTES {
            return Ok(());
        }
        let (values, mib) = (limits::ALIAS_VALUES, limits::FILE_BYTES / limits::MIB);
        Err(mark.problem(format!("aliases expand to more than {values} values or {mib} MiB"), "use fewer aliases"))
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(Scalar, Node)>, Problem> {
        // With whether each was written here, and not merged in.
        let mut entries = Vec::new();
        while let Some(key) = self.child(depth)? {
            let Node::Scalar(key) = key else { return Err(syntax::complex_key(key.mark(), self.text)) };
            let Some(value) = self.child(depth)? else { break };
            if key.plain && key.text == "<<" {
                entries.extend(merged(&key, value)?.into_iter().map(|(key, value)| (key, value, false)));
            } else {
                entries.push((key, value, true));
            }
        }
        let kept = self.winners(&entries);
        Ok(entries.into_iter().zip(kept).filter(|(_, kept)| *kept).map(|((key, value, _), _)| (key, value)).collect())
    }

    /// Of the entries that share a key, which one counts.
    fn winners(&mut self, entries: &[(Scalar, Node, bool)]) -> Vec<bool> {
        let mut kept = vec![true; entries.len()];
        if entries.len() < 2 {
            return kept;
        }
        let mut seen = BTreeMap::<&str, (usize, &Scalar, bool)>::new();
        for (index, (key, _, written)) in entries.iter().enumerate() {
            let Some(earlier) = seen.insert(&key.text, (index, key, *written)) else { continue };
            let (earlier_index, earlier_key, earlier_written) = earlier;
            if *written && earlier_written && self.dialect != Dialect::Generated {
                self.problems.push(syntax::duplicate_key(earlier_key, key));
            }
            // YAML lets a written key win over a merged one. For kubectl the later one wins, whichever it is.
            if earlier_written && !written && self.dialect == Dialect::Ours {
                kept[index] = false;
                seen.insert(&key.text, earlier);
            } else {
                kept[earlier_index] = false;
            }
        }
        kept
    }
}

/// The entries that `<<` brings in, the one that wins last.
fn merged(key: &Scalar, value: Node) -> Result<Vec<(Scalar, Node)>, Problem> {
    let maps = match value {
        Node::List(maps, _) => maps,
        map => vec![map],
    };
    let mut entries = Vec::new();
    for map in maps.into_iter().rev() {
        let Node::Map(more, _) = map else {
            return Err(key.mark.problem("`<<` merges only maps", "give it an alias of a map, or a list of those"));
        };
        entries.extend(more);
    }
    Ok(entries)
}
