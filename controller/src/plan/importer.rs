//! A benchmark's definition, used to read output that we did not launch.

use anyhow::{Context, Result};
use fleet_reports::parse::Rules;
use regex::Regex;

use super::BenchmarkKeys;
use super::metrics::{Reading, regex};
use crate::library::{Library, Shelf};

pub struct Importer {
    signature: Regex,
    pub rules: Rules,
}

impl Importer {
    /// As `import --tool` finds it with no further options.
    pub fn named(tool: &str) -> Result<Self> {
        Self::load(&Library::new(None, None)?, tool, None)
    }

    pub(crate) fn load(library: &Library, tool: &str, size_bytes: Option<u64>) -> Result<Self> {
        let keys: BenchmarkKeys = library.find(Shelf::Benchmarks, tool).context("--tool")?.parse()?;
        let signature =
            keys.signature.with_context(|| format!("{tool} cannot be imported: its definition has no `signature`. Put its figures in a table for `--tool csv`"))?;
        let patterns = [keys.must_match, keys.fail_on, keys.incomplete_on]
            .map(|patterns| patterns.map(|patterns| patterns.to_vec()).unwrap_or_default());
        let [must_match, fail_on, incomplete_on] =
            patterns.each_ref().map(|patterns| patterns.iter().collect::<Vec<_>>());
        let reading =
            Reading::new(keys.parser, keys.metrics.unwrap_or_default(), None, &must_match, &fail_on, &incomplete_on)?;
        Ok(Self { signature: regex(&signature, &signature.origin)?, rules: reading.rules_for_import(size_bytes) })
    }

    pub fn recognises(&self, output: &str) -> bool {
        self.signature.is_match(&self.rules.plain(output))
    }
}
