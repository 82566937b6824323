//! The comparison of two or more sides.

use std::collections::HashSet;

use console::Style;
use itertools::Itertools;

use super::summary::{figures, outcome};
use super::{findings, headline, item, tables};
use crate::compare::{Comparison, Row, RowVerdict};
use crate::finding::Finding;
use crate::summary::Summary;
use crate::text::{count, printable};
use crate::units::format_value;

pub fn comparison(comparison: &Comparison) -> String {
    with_findings(comparison, &comparison.findings)
}

/// How a run ends: its verdict, the figures that the comparison lacks, then the comparison.
pub fn run_with_comparison(summary: &Summary, comparison: &Comparison) -> String {
    let is_new = |finding: &&Finding| {
        finding.metric.is_some() && summary.findings.iter().all(|known| known.message != finding.message)
    };
    let compared: HashSet<&String> = comparison.rows.iter().map(|row| &row.key.benchmark).collect();
    let others = summary.rows.iter().filter(|row| !compared.contains(&row.key.benchmark)).collect_vec();
    let findings = comparison.findings.iter().filter(is_new).cloned().collect_vec();
    format!("{}{}\n{}", outcome(summary), figures(&others), with_findings(comparison, &findings))
}

fn with_findings(comparison: &Comparison, shown: &[Finding]) -> String {
    let (base, later) = comparison.sides.split_first().expect("a comparison has sides");
    let (word, colour) = appearance(comparison.verdict);
    let names = later.iter().map(|side| &side.name).join(", ");
    let mut out = headline(word, colour, &format!("{names} against {}: {}", base.name, tally(comparison)));

    out += &item("", &provenance(comparison));
    if comparison.verdict == RowVerdict::Inconclusive {
        let loss = percent(3.0 * comparison.threshold);
        out += &item(
            "",
            &match comparison.conclusive {
                true => format!("No row can hide a loss of {loss}; more repeats would narrow the rest."),
                false => format!("A loss of {loss} could hide in the noise; run with a higher --repeat."),
            },
        );
    }
    if !comparison.differences.is_empty() {
        out += "What differs between the sides:\n";
        out.extend(comparison.differences.iter().map(|difference| item("  - ", difference)));
    }
    out += &findings(shown);

    for side in later {
        let rows = comparison.rows.iter().filter(|row| row.side == side.name).collect_vec();
        let [first, second] = [base, side].map(|side| format!(">{}", printable(&side.name)));
        out += &tables(&rows, |row| (&row.key, &row.notes), &[&first, &second, ">change", ">95% interval", ""], cells);
    }
    let set_aside: usize = comparison.rows.iter().map(|row| row.estimate.set_aside).sum();
    if set_aside > 0 {
        out += &format!("\n* {} set aside\n", count(set_aside, "wild sample"));
    }
    out
}

fn appearance(verdict: RowVerdict) -> (&'static str, Style) {
    match verdict {
        RowVerdict::Worse => ("worse", Style::new().red()),
        RowVerdict::Better => ("better", Style::new().green()),
        RowVerdict::Same => ("same", Style::new()),
        RowVerdict::Inconclusive => ("inconclusive", Style::new().yellow()),
        RowVerdict::Missing => ("missing", Style::new().yellow()),
        RowVerdict::NotJudged => ("not judged", Style::new().dim()),
    }
}

fn tally(comparison: &Comparison) -> String {
    use RowVerdict::{Better, Inconclusive, Missing, Same, Worse};
    let counts = [Worse, Better, Same, Inconclusive, Missing]
        .map(|verdict| (comparison.rows.iter().filter(|row| row.estimate.verdict == verdict).count(), verdict));
    let total: usize = counts.iter().map(|(number, _)| number).sum();
    let parts = counts
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, verdict)| format!("{number} {}", appearance(*verdict).0))
        .join(", ");
    if total == 0 {
        "there are no figures to judge".to_owned()
    } else {
        format!("{parts} ({}, threshold {})", count(total, "row"), percent(comparison.threshold))
    }
}

fn provenance(comparison: &Comparison) -> String {
    if comparison.interleaved {
        return format!("From run {}, with the sides interleaved.", comparison.sides[0].run);
    }
    let runs = comparison.sides.iter().map(|side| format!("{} is run {}", side.name, side.run)).join("; ");
    format!("{runs}. The sides were not interleaved, so whatever drifted between the runs counts as change.")
}

fn percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e4).round() / 100.0)
}

fn cells(row: &Row) -> Vec<String> {
    let estimate = &row.estimate;
    let signed = |change: f64| format!("{:+.*}", usize::from(change.abs() < 1.0), change * 100.0);
    let figure = |value: Option<f64>| value.map_or("-".to_owned(), format_value);
    let (word, colour) = appearance(estimate.verdict);
    vec![
        figure(estimate.base),
        figure(estimate.value),
        estimate.change.map(|change| format!("{}%", signed(change))).unwrap_or_default(),
        estimate
            .ci_low
            .zip(estimate.ci_high)
            .map(|(low, high)| format!("{}..{}", signed(low), signed(high)))
            .unwrap_or_default(),
        format!("{}{}", colour.apply_to(word), if estimate.set_aside > 0 { "*" } else { "" }),
    ]
}
