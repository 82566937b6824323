//! A number with the precision to which it was printed.

use anyhow::{Context, Result};

use crate::text;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Number {
    pub value: f64,
    /// The step of its last printed digit.
    pub resolution: f64,
}

impl Number {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let value = text.parse().ok().filter(|value: &f64| value.is_finite());
        let value = value.with_context(|| format!("`{}` is not a finite number", text::excerpt(text)))?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let decimals = mantissa.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
        Ok(Self { value, resolution: 10_f64.powi(exponent.parse::<i32>()?.saturating_sub(decimals).min(300)) })
    }

    /// JSON keeps no trailing zeros, so a number's digits say nothing about its precision.
    pub(super) fn from_json(value: &serde_json::Value) -> Result<Self> {
        match value.as_f64() {
            Some(value) => Ok(Self { value, resolution: 0.0 }),
            None => Self::parse(&value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
        }
    }
}
