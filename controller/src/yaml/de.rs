//! Fills our types from the tree, in words that a plan's author can act on.

use std::fmt;

use fleet_reports::text::suggestion;
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, Visitor};
use serde::forward_to_deserialize_any;

use super::Origin;
use super::tree::{Kind, Node};

#[derive(Debug, thiserror::Error)]
#[error("{}: {}{message}", origin.as_ref().map(Origin::to_string).unwrap_or_default(), key.as_ref().map(|key| format!("{key}: ")).unwrap_or_default())]
pub struct Error {
    origin: Option<Origin>,
    key: Option<String>,
    message: String,
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { origin: None, key: None, message: message.to_string() }
    }

    fn unknown_field(key: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown key `{key}`{}", suggestion(key, valid)))
    }

    fn unknown_variant(value: &str, valid: &'static [&'static str]) -> Self {
        Self::custom(format!("unknown value `{value}`{}", suggestion(value, valid)))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing"))
    }
}

impl Node {
    /// The innermost node that an error passes through gives it its line.
    fn locate<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| Error { origin: error.origin.or_else(|| Some(self.origin.clone())), ..error })
    }

    fn expected<T>(&self, wanted: &str) -> Result<T, Error> {
        let found = match &self.kind {
            Kind::Null => "nothing".to_owned(),
            Kind::Text { text, .. } => format!("`{}`", fleet_reports::text::excerpt(text)),
            Kind::List(_) => "a list".to_owned(),
            Kind::Map(_) => "keys with values".to_owned(),
        };
        self.locate(Err(de::Error::custom(format!("expected {wanted}, found {found}"))))
    }

    fn text(&self) -> Option<&str> {
        if let Kind::Text { text, .. } = &self.kind { Some(text) } else { None }
    }
}

impl<'de> IntoDeserializer<'de, Error> for &'de Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! whole_numbers {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.text().and_then(|text| text.parse::<$kind>().ok()) {
                Some(number) => self.locate(visitor.visit_u64(number.into())),
                None => self.expected(&format!("a whole number up to {}", <$kind>::MAX)),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Error;

    forward_to_deserialize_any!(i8 i16 i32 i64 u8 f32 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any);
    whole_numbers!(deserialize_u16: u16, deserialize_u32: u32, deserialize_u64: u64);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.locate(match &self.kind {
            Kind::Null => visitor.visit_unit(),
            Kind::Text { text, bare: false } => visitor.visit_str(text),
            Kind::Text { text, bare: true } => {
                super::plain_value(text).deserialize_any(visitor).map_err(de::Error::custom)
            }
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Map(_) => self.deserialize_map(visitor),
        })
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.text()
            .and_then(|text| super::plain_value(text).as_bool())
            .map_or_else(|| self.expected("true or false"), |flag| visitor.visit_bool(flag))
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let number = self.text().and_then(|text| text.parse().ok()).filter(|number: &f64| number.is_finite());
        number.map_or_else(|| self.expected("a number"), |number| visitor.visit_f64(number))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.text().map_or_else(|| self.expected("text"), |text| self.locate(visitor.visit_str(text)))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.locate(if matches!(self.kind, Kind::Null) { visitor.visit_none() } else { visitor.visit_some(self) })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.locate(visitor.visit_newtype_struct(self))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = match &self.kind {
            Kind::List(items) => items.as_slice(),
            Kind::Null => &[],
            _ => return self.expected("a list"),
        };
        self.locate(visitor.visit_seq(SeqDeserializer::new(items.iter())))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = match &self.kind {
            Kind::Map(entries) => entries.as_slice(),
            Kind::Null => &[],
            _ => return self.expected("keys with values"),
        };
        self.locate(visitor.visit_map(Entries(entries)))
    }

    fn deserialize_struct<V: Visitor<'de>>(self, name: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match name {
            // `Located` reads this node twice: once for its place and once for its value.
            "Located" => visitor.visit_seq(SeqDeserializer::new([self, self].into_iter())),
            "Origin" => serde_json::json!([self.origin.file, self.origin.line])
                .deserialize_seq(visitor)
                .map_err(de::Error::custom),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, Error> {
        let shapes = [("Text", "text"), ("List", "a list"), ("Map", "keys with values")];
        let allowed: Vec<&str> =
            shapes.iter().filter(|(shape, _)| variants.contains(shape)).map(|(_, words)| *words).collect();
        let shape = match &self.kind {
            Kind::Text { text, .. } if allowed.is_empty() => {
                return self.locate(visitor.visit_enum(text.as_str().into_deserializer()));
            }
            _ if allowed.is_empty() => return self.expected(&format!("one of {}", variants.join(", "))),
            Kind::Null | Kind::Text { .. } => "Text",
            Kind::List(_) => "List",
            Kind::Map(_) => "Map",
        };
        if !variants.contains(&shape) {
            return self.expected(&allowed.join(" or "));
        }
        self.locate(
            visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(std::iter::once((shape, self))))),
        )
    }
}

struct Entries<'de>(&'de [(Node, Node)]);

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        self.0.first().map(|(key, _)| seed.deserialize(key)).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let ((key, value), rest) = self.0.split_first().expect("a value follows its key");
        self.0 = rest;
        value
            .locate(seed.deserialize(value))
            .map_err(|error| Error { key: error.key.or(key.text().map(str::to_owned)), ..error })
    }
}
