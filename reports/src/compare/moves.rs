//! A comparison's rows in a few sentences for each benchmark.

use itertools::Itertools;
use serde::Serialize;

use super::{Row, RowVerdict};
use crate::statistics::mean;
use crate::text::percent;
use crate::units::format_size;

#[derive(Serialize)]
pub struct BenchmarkSummary {
    pub side: String,
    pub benchmark: String,
    /// That of its worst row.
    pub verdict: RowVerdict,
    pub rows: usize,
    pub inconclusive: usize,
    pub more_repeats: Option<u32>,
    pub moves: Vec<Move>,
}

/// Neighbouring sizes that are all worse, better or missing.
#[derive(Serialize)]
pub struct Move {
    pub variant: String,
    pub hardware: String,
    pub metric: String,
    pub case: String,
    pub from_bytes: Option<u64>,
    pub to_bytes: Option<u64>,
    pub verdict: RowVerdict,
    /// The geometric mean.
    pub change: Option<f64>,
    pub message: String,
}

pub fn summaries(rows: &[Row], threshold: f64) -> Vec<BenchmarkSummary> {
    use RowVerdict::{Inconclusive, NotJudged};
    let with_hardware = !rows.iter().map(|row| &row.key.hardware).all_equal();
    let summary = |rows: &[Row]| {
        let sweeps = rows.chunk_by(|a, b| a.key.sweep() == b.key.sweep());
        let has = |verdict: &RowVerdict| rows.iter().any(|row| row.estimate.verdict == *verdict);
        BenchmarkSummary {
            side: rows[0].side.clone(),
            benchmark: rows[0].key.benchmark.clone(),
            verdict: RowVerdict::BY_URGENCY.into_iter().find(has).unwrap_or(NotJudged),
            rows: rows.iter().filter(|row| row.estimate.verdict != NotJudged).count(),
            inconclusive: rows.iter().filter(|row| row.estimate.verdict == Inconclusive).count(),
            more_repeats: rows.iter().filter_map(|row| row.estimate.more_repeats).max(),
            moves: sweeps.flat_map(|sweep| ranges(sweep, threshold)).map(|range| word(range, with_hardware)).collect(),
        }
    };
    rows.chunk_by(|a, b| (&a.side, &a.key.benchmark) == (&b.side, &b.key.benchmark)).map(summary).collect()
}

/// An inconclusive size that moved as far as its neighbours does not break their range.
fn ranges(mut rest: &[Row], threshold: f64) -> Vec<&[Row]> {
    let has_moved = |row: &Row| row.estimate.verdict.has_moved();
    let mut found = Vec::new();
    while let Some(start) = rest.iter().position(has_moved) {
        let first = &rest[start].estimate;
        let follows = |row: &&Row| {
            let leans = |(own, other): (f64, f64)| own * other > 0.0 && own.abs() > threshold;
            (row.estimate.verdict == first.verdict && row.estimate.base.is_some() == first.base.is_some())
                || (row.estimate.verdict == RowVerdict::Inconclusive
                    && row.estimate.change.zip(first.change).is_some_and(leans))
        };
        let end = start + rest[start..].iter().take_while(follows).positions(has_moved).last().unwrap_or(0) + 1;
        found.push(&rest[start..end]);
        rest = &rest[end..];
    }
    found
}

fn word(range: &[Row], with_hardware: bool) -> Move {
    let (Row { key, estimate, side, .. }, to_bytes) = (&range[0], range[range.len() - 1].key.size_bytes);
    let sizes = match key.size_bytes.zip(to_bytes).map(|(from, to)| (format_size(from), format_size(to))) {
        Some((from, to)) if from != to => format!(" from {from} to {to}"),
        Some((only, _)) => format!(" at {only}"),
        None => String::new(),
    };
    let changes = || range.iter().filter_map(|row| row.estimate.change);
    let change = Some(mean(changes().map(f64::ln_1p)).exp_m1()).filter(|change| change.is_finite());
    let extent = match changes().map(f64::abs).minmax().into_option().zip(change) {
        Some(((least, most), _)) if most > 2.0 * least => format!("{} to {} ", percent(least), percent(most)),
        Some((_, change)) => format!("{} ", percent(change)),
        None => String::new(),
    };
    let predicate = match (estimate.verdict, estimate.base) {
        (RowVerdict::Missing, Some(_)) => format!("has no figure under {side}"),
        (RowVerdict::Missing, None) => format!("has a figure only under {side}"),
        (verdict, _) => format!("is {extent}{}", verdict.as_str()),
    };
    let hardware =
        if with_hardware && !key.hardware.is_empty() { format!(" on {}", key.hardware) } else { String::new() };
    Move {
        variant: key.variant.clone(),
        hardware: key.hardware.clone(),
        metric: key.metric.clone(),
        case: key.case.clone(),
        from_bytes: key.size_bytes,
        to_bytes,
        verdict: estimate.verdict,
        change,
        message: format!("{} {predicate}{sizes}{hardware}", key.sweep_name()),
    }
}
