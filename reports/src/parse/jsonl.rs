//! One JSON object a line: `metric`, `value`, and optionally `unit`, `case` and `size_bytes`.

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Number, Reading};
use crate::text;

#[derive(Deserialize)]
struct Line {
    metric: String,
    value: serde_json::Value,
    unit: Option<String>,
    #[serde(default)]
    case: String,
    size_bytes: Option<u64>,
}

pub(super) fn read(output: &str) -> Result<Vec<Reading>> {
    let reading = |text: &str| {
        let Line { metric, value, unit, case, size_bytes } = serde_json::from_str(text)?;
        anyhow::Ok(Reading { metric, number: Number::from_json(&value)?, unit, case, size_bytes, ..Reading::default() })
    };
    let objects = output.lines().map(str::trim).filter(|line| line.starts_with('{'));
    objects.map(|line| reading(line).with_context(|| format!("cannot read the line {}", text::excerpt(line)))).collect()
}
