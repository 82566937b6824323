//! The report on one run.

use console::style;
use itertools::Itertools;

use super::{findings, item, tables, verdict_line};
use crate::summary::{Row, Summary};
use crate::text::count;
use crate::units::{format_seconds, format_value};

pub fn summary(summary: &Summary) -> String {
    outcome(summary) + &figures(&summary.rows.iter().collect_vec())
}

pub fn figures(rows: &[&Row]) -> String {
    let cells = |row: &Row| {
        [row.median, row.min, row.max].map(format_value).into_iter().chain([row.samples.to_string()]).collect()
    };
    tables(rows, |row| (&row.key, &row.notes), &[">median", ">min", ">max", ">samples"], cells)
}

/// The verdict and its reasons, without the figures.
pub fn outcome(summary: &Summary) -> String {
    let time = summary.seconds.map(|seconds| format!(" in {}", format_seconds(seconds))).unwrap_or_default();
    let sentence = format!(
        "{} of {} passed on {}{time}",
        summary.passed,
        count(summary.launches, "launch"),
        count(summary.hosts, "host")
    );
    let label = summary.label.as_ref().map(|label| format!(", label {label}")).unwrap_or_default();

    let mut out = verdict_line(summary.verdict, &sentence);
    out += &item("", &format!("Run {} of {}{label}", summary.run, summary.plan));
    out += &findings(&summary.findings);
    out.extend(summary.skipped.iter().map(|skip| item(&format!("  {}  ", style("skip").dim()), skip)));
    if summary.findings.iter().any(|finding| finding.benchmark.is_some()) {
        out += &format!("See their output with `fleetctl logs {} --failed`.\n", summary.run);
    }
    out
}
