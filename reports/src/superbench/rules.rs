//! One rule of a SuperBench rule file, read and checked.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;

use super::criteria::{Criteria, Input};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    function: Option<Function>,
    criteria: Option<String>,
    categories: Option<String>,
    #[serde(default)]
    metrics: serde_json::Value,
    #[serde(default)]
    store: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Function {
    Variance,
    Value,
    FailureCheck,
    MultiRules,
}

pub struct Rule {
    pub(super) name: String,
    /// Without one, a rule only stores its values for a later one.
    pub(super) test: Option<(Function, Criteria, String)>,
    pub(super) category: String,
    /// Each as written, with its benchmark.
    pub(super) patterns: Vec<(String, String, Regex)>,
    pub(super) store: bool,
}

impl Rule {
    pub fn new(name: &str, keys: serde_json::Value, above: &[Self]) -> Result<Self> {
        let Keys { function, criteria, categories, metrics, store } = serde_json::from_value(keys)?;
        let test = match (function, criteria) {
            (Some(function), Some(text)) => Some((
                function,
                Criteria::parse(&text).with_context(|| format!("cannot read the criteria `{text}`"))?,
                text,
            )),
            (None, None) if store => None,
            _ => bail!("it needs `function` and `criteria`"),
        };
        let is_multi = function == Some(Function::MultiRules);
        for input in test.iter().flat_map(|(_, criteria, _)| &criteria.inputs) {
            let (Input::Count(rule) | Input::Value(rule, _) | Input::Values(rule)) = input else {
                ensure!(!is_multi, "the criteria of multi_rules must name a rule, as in label[\"rule0\"]");
                continue;
            };
            ensure!(is_multi, "only multi_rules can read other rules");
            let stored = above.iter().find(|own| own.name == *rule && own.store);
            let stored =
                stored.with_context(|| format!("no rule above it is called `{rule}` and has `store: true`"))?;
            let holds = if stored.test.is_some() { "a count" } else { "values" };
            ensure!(
                stored.test.is_some() == matches!(input, Input::Count(_)),
                "the rule `{rule}` stores {holds}; read a count as label[RULE], and values as label[RULE][METRIC]"
            );
        }
        let pattern = |text: &serde_json::Value| {
            let text = text.as_str().context("`metrics` must be a list of patterns")?;
            let (benchmark, rest) =
                text.split_once('/').with_context(|| format!("`{text}` is not BENCHMARK/PATTERN"))?;
            let regex = Regex::new(&format!("{}/{rest}", regex::escape(benchmark)));
            anyhow::Ok((text.to_owned(), benchmark.to_owned(), regex.with_context(|| format!("cannot read `{text}`"))?))
        };
        let listed = metrics.as_array().map_or(std::slice::from_ref(&metrics), Vec::as_slice);
        let patterns: Vec<_> = listed.iter().filter(|_| !is_multi).map(pattern).try_collect()?;
        ensure!(is_multi || !patterns.is_empty(), "it has no `metrics`; list patterns as BENCHMARK/PATTERN");
        Ok(Self {
            name: name.to_owned(),
            test,
            category: categories.unwrap_or_else(|| name.to_owned()),
            patterns,
            store,
        })
    }

    pub(super) fn function(&self) -> Option<Function> {
        self.test.as_ref().map(|(function, ..)| *function)
    }
}
