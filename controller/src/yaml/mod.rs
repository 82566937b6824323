//! Reads YAML so that text stays text (`7.10` is not `7.1`) and every error has a file and a line.

mod de;
mod tree;

use std::borrow::Cow;
use std::fmt;
use std::io::Read;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A file's text, under the name that messages use for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub name: Arc<str>,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{name} is larger than the limit of 16 MiB");
        let text =
            String::from_utf8(bytes).ok().with_context(|| format!("{name} is not UTF-8 text; save it as UTF-8"))?;
        Ok(Self { name: name.into(), text })
    }

    /// An enum with variants named `Text`, `List` or `Map` is chosen by the shape of its value.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        // YAML would take it for part of a word. Text that was pasted from a web page has them.
        let is_astray = |line: &str| {
            line.split('#').next().is_some_and(|code| {
                code.contains(":\u{a0}") || code.trim_start_matches([' ', '-']).starts_with('\u{a0}')
            })
        };
        if let Some((_, line)) = self.text.lines().zip(1..).find(|(line, _)| is_astray(line)) {
            return Err(Origin { file: self.name.clone(), line }
                .error("there is a no-break space here; replace it with a plain one"));
        }
        Ok(T::deserialize(&tree::parse(self)?)?)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Origin {
    pub file: Arc<str>,
    /// Zero where the "file" is a command-line option.
    pub line: u64,
}

impl Origin {
    pub fn option(name: &str) -> Self {
        Self { file: name.into(), line: 0 }
    }

    pub fn error(&self, message: impl fmt::Display) -> anyhow::Error {
        anyhow::anyhow!("{self}: {message:#}")
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line == 0 { out.write_str(&self.file) } else { write!(out, "{}:{}", self.file, self.line) }
    }
}

/// A value that remembers where it was written.
#[derive(Clone, Debug, Deserialize)]
pub struct Located<T> {
    pub origin: Origin,
    pub value: T,
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// One value, or a list of them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(untagged, inline)]
pub enum OneOrMany<T> {
    Text(T),
    List(Vec<T>),
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Text(one) => std::slice::from_ref(one),
            Self::List(many) => many,
        }
    }
}

/// What an unquoted word means where any type is allowed. Only spellings that lose nothing are
/// taken for anything but text.
pub fn plain_value(text: &str) -> serde_json::Value {
    match (text, text.parse::<i64>()) {
        ("true" | "True" | "TRUE", _) => true.into(),
        ("false" | "False" | "FALSE", _) => false.into(),
        ("null", _) => serde_json::Value::Null,
        (_, Ok(number)) if number.to_string() == text => number.into(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use indexmap::IndexMap;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Sample {
        #[serde(default)]
        vars: IndexMap<String, Located<serde_json::Value>>,
        repeat: Option<u32>,
    }

    fn parse(text: &str) -> Result<Sample> {
        Source { name: "p.yaml".into(), text: text.into() }.parse()
    }

    #[test]
    fn numbers_that_are_names_stay_text() {
        let text = "\u{feff}# é\r\nvars:\r\n  a: &v [7.10, 7.1, 010, 1e3, no, 8, '8', true, ~, .inf, 0x10]\r\n  7.10: *v\r\n  m: &m {x: 1.20}\r\n  n: {<<: *m, y: 2}\r\n";
        let sample = parse(text).unwrap();
        let expected = json!(["7.10", "7.1", "010", "1e3", "no", 8, "8", true, null, ".inf", "0x10"]);
        assert_eq!((&sample.vars["a"].value, &sample.vars["7.10"].value), (&expected, &expected));
        assert_eq!(sample.vars["n"].value, json!({"x": "1.20", "y": 2}));
        assert_eq!(sample.vars["7.10"].origin.line, 4);
        assert_eq!(sample.repeat, None);
    }

    #[test]
    fn errors_name_the_file_the_line_and_the_fix() {
        for (text, message) in [
            ("vars:\nrepaet: 2", "p.yaml:2: unknown key `repaet`; did you mean `repeat`?"),
            ("\n\nrepeat: many", "p.yaml:3: repeat: expected a whole number"),
            ("repeat: -1", "p.yaml:1: repeat: expected a whole number"),
            ("vars: [a]", "p.yaml:1: vars: expected keys with values, found a list"),
            ("repeat: 1\nrepeat: 2", "p.yaml:2: duplicate"),
            ("vars:\n  a: {{ b }}", "p.yaml:2: a value that starts with `{{` needs quotes"),
            ("repeat:\u{a0}1", "p.yaml:1: there is a no-break space"),
            ("", "p.yaml is empty"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
