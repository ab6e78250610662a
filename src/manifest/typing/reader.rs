//! A serde deserializer over a tree. The type that is wanted decides how a scalar is read: text keeps its spelling,
//! and a free-form value is read as kubectl would.

use std::cell::RefCell;
use std::collections::BTreeSet;

use itertools::Itertools;
use serde::de::value::{MapAccessDeserializer, StrDeserializer, StringDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, Visitor};

use super::fault::Fault;
use crate::error::Problem;
use crate::manifest::suggest;
use crate::manifest::types::boolean;
use crate::manifest::yaml::{Mark, Node, Scalar, dotted};

/// A field of this name takes the keys that its struct does not. `#[serde(flatten)]` would lose their places.
const REST: &str = "..";

pub struct Reading<'a> {
    /// Values to leave out.
    pub damaged: &'a BTreeSet<Vec<String>>,
    /// Each with the path that was probably meant.
    pub unknown_keys: RefCell<Vec<(Problem, Option<Vec<String>>)>>,
}

#[derive(Clone)]
pub struct Reader<'a> {
    node: &'a Node,
    mark: &'a Mark,
    path: Vec<String>,
    /// For a `REST` field: the keys that the struct around it has taken.
    taken: &'static [&'static str],
    reading: &'a Reading<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(node: &'a Node, reading: &'a Reading<'a>) -> Self {
        Self { node, mark: node.mark(), path: Vec::new(), taken: &[], reading }
    }

    pub fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Fault> {
        seed.deserialize(self.clone()).map_err(|fault| self.blame(fault))
    }

    fn blame(&self, fault: Fault) -> Fault {
        fault.at(&self.path, self.mark.place())
    }

    fn below(&self, step: &str) -> Vec<String> {
        [self.path.as_slice(), &[step.to_owned()]].concat()
    }

    fn child(&self, step: &str, mark: &'a Mark, node: &'a Node) -> Option<Self> {
        let path = self.below(step);
        (!self.reading.damaged.contains(&path)).then_some(Self { node, mark, path, taken: &[], reading: self.reading })
    }

    fn expected(&self, what: &str, help: &str) -> Fault {
        let help = if self.node.is_null() { "give it a value, or remove the line" } else { help };
        Fault::new(format!("expected {what}, found {}", self.node.describe()), help)
    }

    /// A bare `key:` is an empty map.
    fn entries(&self) -> Result<Vec<(&'a Scalar, Self)>, Fault> {
        if !matches!(self.node, Node::Map(..)) && !self.node.is_null() {
            return Err(self.expected("a map", "write `KEY: VALUE` lines below it, indented, or `{KEY: VALUE}`"));
        }
        let entries = self.node.entries().iter().filter(|(key, _)| !self.taken.contains(&key.text.as_str()));
        Ok(entries.filter_map(|(key, value)| Some((key, self.child(&key.text, &key.mark, value)?))).collect())
    }

    /// The entries with these keys. Any other is reported, unless a `REST` field will take it.
    fn fields(&self, fields: &'static [&'static str]) -> Result<Vec<(String, Self)>, Fault> {
        let (known, others): (Vec<_>, Vec<_>) =
            self.entries()?.into_iter().partition(|(key, _)| key.text != REST && fields.contains(&key.text.as_str()));
        let mut known: Vec<_> = known.into_iter().map(|(key, value)| (key.text.clone(), value)).collect();
        if fields.contains(&REST) {
            known.push((REST.to_owned(), Self { taken: fields, ..self.clone() }));
            return Ok(known);
        }
        let choices = self.taken.iter().chain(fields).copied().filter(|field| *field != REST);
        for (key, _) in others {
            let within = if self.path.is_empty() { String::new() } else { format!(" in `{}`", dotted(&self.path)) };
            let help = suggest::choices(&key.text, choices.clone());
            let problem = key.mark.problem(format!("unknown key `{}`{within}", key.text), help);
            let meant = suggest::nearest(&key.text, choices.clone()).filter(|meant| self.node.child(meant).is_none());
            self.reading.unknown_keys.borrow_mut().push((problem, meant.map(|meant| self.below(meant))));
        }
        Ok(known)
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.node {
            Node::List(..) => self.deserialize_seq(visitor),
            Node::Map(..) => {
                let entries = self.entries()?.into_iter().map(|(key, value)| Ok((key.clone().into_json_key()?, value)));
                visitor.visit_map(Entries::new(entries.collect::<Result<_, Problem>>()?))
            }
            Node::Scalar(scalar) => match scalar.to_json()? {
                serde_json::Value::Null => visitor.visit_unit(),
                serde_json::Value::Bool(value) => visitor.visit_bool(value),
                serde_json::Value::Number(number) => match (number.as_u64(), number.as_i64(), number.as_f64()) {
                    (Some(number), ..) => visitor.visit_u64(number),
                    (_, Some(number), _) => visitor.visit_i64(number),
                    (.., number) => visitor.visit_f64(number.unwrap_or_default()),
                },
                _ => visitor.visit_str(&scalar.text),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let value = self.node.text().and_then(boolean);
        visitor.visit_bool(value.ok_or_else(|| self.expected("a boolean", "write `true` or `false`"))?)
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let value = self.node.text().and_then(|text| text.parse().ok());
        let fault = || self.expected("a whole number from 0", "write digits only, with no sign, point or unit");
        visitor.visit_u32(value.ok_or_else(fault)?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let fault = || self.expected("text", "write one value, in quotes if it holds `: ` or starts with `[` or `{`");
        visitor.visit_str(self.node.text().ok_or_else(fault)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.node.is_null() {
            return Err(Fault::new("the key has no value", "give it a value, or remove the line"));
        }
        visitor.visit_some(self)
    }

    /// For a type that is written either as a struct or in a shorter form.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Fault> {
        if matches!(self.node, Node::Map(..)) {
            visitor.visit_newtype_struct(self)
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let items = match self.node {
            Node::List(items, _) => items.as_slice(),
            bare if bare.is_null() => &[],
            _ => return Err(self.expected("a list", "put the items in [brackets], or start each with `- `")),
        };
        let items =
            items.iter().enumerate().filter_map(|(index, item)| self.child(&index.to_string(), item.mark(), item));
        visitor.visit_seq(Items(items.collect_vec().into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_map(Entries::new(self.entries()?.into_iter().map(|(key, v)| (key.text.clone(), v)).collect()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        visitor.visit_map(Entries::new(self.fields(fields)?))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let choices = || variants.iter().map(|variant| format!("`{variant}`")).join(", ");
        if self.taken.is_empty() {
            let fault = || self.expected(&format!("one of {}", choices()), "write one of those words");
            return visitor.visit_enum(StrDeserializer::new(self.node.text().ok_or_else(fault)?));
        }
        // As a `REST` field, it is the one key that names a variant.
        let given = self.fields(variants)?;
        match given.as_slice() {
            [_] => visitor.visit_enum(MapAccessDeserializer::new(Entries::new(given))),
            [] => Err(Fault::new("the entry has no source", format!("add one of {}", choices())).lacking(variants)),
            [(first, _), (second, reader), ..] => Err(reader.blame(Fault::new(
                format!("the entry has both `{first}` and `{second}`"),
                format!("give each an entry of its own; to replace an inherited source, add `{first}: null`"),
            ))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::vec::IntoIter<Reader<'a>>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

struct Entries<'a> {
    rest: std::vec::IntoIter<(String, Reader<'a>)>,
    value: Option<Reader<'a>>,
}

impl<'a> Entries<'a> {
    fn new(entries: Vec<(String, Reader<'a>)>) -> Self {
        Self { rest: entries.into_iter(), value: None }
    }
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Fault;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Fault> {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        let key = seed.deserialize(StringDeserializer::new(key)).map_err(|fault| value.blame(fault))?;
        self.value = Some(value);
        Ok(Some(key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Fault> {
        self.value.take().ok_or_else(|| <Fault as de::Error>::custom("a value was read before its key"))?.read(seed)
    }
}
