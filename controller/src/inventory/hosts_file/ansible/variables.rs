//! Ansible's variables, and which of them may be labels.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use crate::yaml::Located;

/// `None` is null, a list or a map. It is of no use here, but still hides a value of lower precedence.
pub type Variable = Located<Option<String>>;
pub type Variables = BTreeMap<String, Variable>;
/// The variables that won, for one host.
pub type InForce<'a> = BTreeMap<&'a str, &'a Variable>;
/// As a YAML file has them.
pub type Written = BTreeMap<String, Located<Value>>;

pub fn borrowed<'a>((name, variable): (&'a String, &'a Variable)) -> (&'a str, &'a Variable) {
    (name, variable)
}

pub fn from_yaml(written: Written) -> Variables {
    let scalar = |value| match value {
        Value::String(text) => Some(text),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    };
    written
        .into_iter()
        .map(|(name, Located { origin, value })| (name, Located { origin, value: scalar(value) }))
        .collect()
}

pub fn priority(group: &Variables) -> Result<i64> {
    let Some(Located { origin, value }) = group.get("ansible_group_priority") else { return Ok(1) };
    value
        .as_ref()
        .and_then(|text| text.parse().ok())
        .ok_or_else(|| origin.error("ansible_group_priority must be a whole number"))
}

/// Labels are stored with each run and shown in reports, so whatever may be a secret is left out.
pub fn labels(variables: &InForce) -> impl Iterator<Item = (String, String)> {
    static PRIVATE_NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)^ansible_|pass|pwd|(^|_)(pw|pat|pin|psk)($|_)|token|secret|key|cred|auth|vault|private|salt|hash|cert|licen[cs]e|webhook")
            .expect("valid")
    });
    // This leaves out templates, encrypted values, and URLs, which may carry a password.
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[\w .,:/+-]+$").expect("valid"));
    let is_plain = |value: &&String| value.len() <= 64 && PLAIN.is_match(value) && !value.contains("://");
    let public = variables.iter().filter(|(name, _)| !PRIVATE_NAME.is_match(name));
    public
        .filter_map(move |(name, variable)| Some((name.to_string(), variable.value.as_ref().filter(is_plain)?.clone())))
}
