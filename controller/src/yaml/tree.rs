//! A YAML document as a tree of text, with aliases and merges resolved.

use std::fmt;

use anyhow::{Result, bail};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{NonFiniteFloatPolicy, Spanned};

use super::{Origin, Source};

const MAX_DEPTH: usize = 64;

pub struct Node {
    pub origin: Origin,
    pub kind: Kind,
}

pub enum Kind {
    Null,
    /// `bare` if YAML would take it for a number or a boolean.
    Text {
        text: String,
        bare: bool,
    },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

pub fn parse(source: &Source) -> Result<Node> {
    let text = source.text.trim_start_matches('\u{feff}');
    let options = serde_saphyr::options! {
        strict_booleans: true,
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        // The default ratio refuses a hosts file that merges one anchor into 200 hosts.
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false, max_nodes: 2_000_000, max_events: 4_000_000,
            max_aliases: 1_000_000, max_merge_keys: 1_000_000, max_depth: MAX_DEPTH },
    };
    let root = match serde_saphyr::from_str_with_options::<Spanned<Raw>>(text, options) {
        Ok(root) => root,
        Err(error) => return Err(explain(source, &error)),
    };
    if matches!(root.value, Raw::Null) {
        bail!("{} is empty", source.name);
    }
    Ok(convert(root, source, text))
}

fn explain(source: &Source, error: &serde_saphyr::Error) -> anyhow::Error {
    let line = error.location().map_or(0, |location| location.line());
    let origin = Origin { file: source.name.clone(), line };
    let written = source.text.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default();
    if [": {{", "- {{", "[{{", ", {{"].iter().any(|start| written.contains(start)) {
        return origin.error("a value that starts with `{{` needs quotes around it");
    }
    if let Some(limit) = exceeded(error) {
        return origin.error(limit);
    }
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    origin.error(message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message))
}

/// The parser would name its own options.
fn exceeded(error: &serde_saphyr::Error) -> Option<String> {
    use serde_saphyr::Error::{AliasError, AliasReplayLimitExceeded, Budget, ExternalMessage};
    let too_deep = || format!("this is nested more than {MAX_DEPTH} deep");
    match error {
        AliasError { error, .. } => exceeded(error),
        Budget { breach: BudgetBreach::Depth { .. }, .. } => Some(too_deep()),
        ExternalMessage { msg, .. } if msg.contains("recursion limit") => Some(too_deep()),
        Budget { .. } | AliasReplayLimitExceeded { .. } => {
            Some("the file has too many values, counting those that aliases repeat".to_owned())
        }
        _ => None,
    }
}

fn convert(raw: Spanned<Raw>, source: &Source, text: &str) -> Node {
    let origin = |location: serde_saphyr::Location| Origin { file: source.name.clone(), line: location.line() };
    let kind = match raw.value {
        Raw::Null => Kind::Null,
        Raw::Text(text) => Kind::Text { text, bare: false },
        Raw::Bare => {
            let span = raw.defined.span();
            let start = span.byte_offset().unwrap_or_default() as usize;
            let written = text.get(start..start + span.byte_len().unwrap_or_default() as usize);
            Kind::Text { text: written.unwrap_or_default().to_owned(), bare: true }
        }
        Raw::List(items) => Kind::List(items.into_iter().map(|item| convert(item, source, text)).collect()),
        Raw::Map(entries) => {
            let entry = |(key, value): (Spanned<String>, _)| {
                (
                    Node { origin: origin(key.defined), kind: Kind::Text { text: key.value, bare: false } },
                    convert(value, source, text),
                )
            };
            Kind::Map(entries.into_iter().map(entry).collect())
        }
    };
    Node { origin: origin(raw.referenced), kind }
}

enum Raw {
    Null,
    Text(String),
    /// Its spelling is taken from the source.
    Bare,
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! bare {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, _: $kind) -> Result<Raw, E> {
            Ok(Raw::Bare)
        }
    )*};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("text, a list or a map")
    }

    bare!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
