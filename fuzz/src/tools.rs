//! Tools' output, read through the shipped definitions.

use std::sync::LazyLock;

use anyhow::Result;
use fleet_controller::fuzzing::shipped_rules;
use fleet_reports::event::Better;
use fleet_reports::parse::{Metric, PARSERS, Rules, Source};

static RULES: LazyLock<Vec<Rules>> = LazyLock::new(|| shipped_rules().into_iter().chain([built_in()]).collect());

/// The built-in benchmarks print JSON lines, and cannot be imported.
fn built_in() -> Rules {
    let metric = Metric {
        name: "bandwidth".to_owned(),
        unit: "GB/s".to_owned(),
        better: Better::Higher,
        source: Source::Parser,
        size_bytes: None,
        case: String::new(),
        optional: false,
    };
    let parser = PARSERS.into_iter().find(|parser| parser.name == "jsonl");
    Rules { parser, metrics: vec![metric], ..Rules::default() }
}

pub fn output(choice: usize, text: &str) -> Result<()> {
    let figures = RULES[choice % RULES.len()].read(text, "")?;
    assert!(figures.iter().all(|figure| figure.value.is_finite() && figure.resolution.is_finite()));
    Ok(())
}
