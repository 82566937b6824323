//! Compares sides: each later one against the first.

mod differences;
mod sides;
#[cfg(test)]
mod simulation;
mod stats;
mod variance;
mod wild;

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexSet;
use itertools::{Itertools, izip};
use polars::prelude::*;
use serde::Serialize;

use crate::event::Better;
use crate::finding::{Finding, Severity};
use crate::frames::{self, Observation, RowKey};
use crate::summary::findings_within;
use crate::telemetry::Notes;
pub use sides::{Side, SideError, resolve, resolve_within, sides_in};
pub use stats::{Estimate, RowVerdict};
use stats::{RowSamples, Sample};
pub(crate) use wild::median;

pub const DEFAULT_THRESHOLD: f64 = 0.03;

#[derive(Serialize)]
pub struct Comparison {
    pub verdict: RowVerdict,
    /// False if something is missing, or a loss of three thresholds could hide in the noise.
    pub conclusive: bool,
    pub threshold: f64,
    pub sides: Vec<SideInfo>,
    pub interleaved: bool,
    /// What else differs between the sides.
    pub differences: Vec<String>,
    pub findings: Vec<Finding>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct SideInfo {
    pub name: String,
    pub run: String,
}

#[derive(Serialize)]
pub struct Row {
    /// The later side.
    pub side: String,
    #[serde(flatten)]
    pub key: RowKey,
    #[serde(flatten)]
    pub estimate: Estimate,
    /// What telemetry saw during its launches.
    pub notes: Vec<String>,
}

pub fn compare(sides: &[Side], threshold: f64) -> Result<Comparison> {
    let axes = sides.iter().filter_map(Side::axis).unique().collect_vec();
    let mut paired = paired_rows(sides, &axes)?;
    frames::sort_rows(&mut paired, &sides[0].run.manifest.benchmarks, |(_, key, _)| key);
    paired.sort_by_key(|(side, ..)| *side);

    // Like rows are those of one metric of one benchmark: a sweep's sizes, and the other axes' values.
    let mut families = IndexSet::new();
    let samples = paired.iter().map(|(side, key, samples)| {
        let family = families.insert_full((*side, &key.benchmark, &key.metric, &key.hardware)).0;
        RowSamples { family, better: key.better, samples }
    });
    let judged = stats::judge(&samples.collect_vec(), threshold);

    let mut findings =
        sides.iter().flat_map(|side| findings_within(&side.run, &|variant| side.holds(variant))).collect_vec();
    findings = findings.into_iter().unique_by(|finding| finding.message.clone()).collect();
    let gaps = findings.iter().any(|finding| finding.severity > Severity::Warn);
    for &(family, launches) in &judged.erratic_families {
        let (side, benchmark, metric, _) = families[family];
        let message = format!(
            "{benchmark} {metric} is erratic under {}: {launches} launches were far worse than the rest",
            sides[side].name
        );
        findings.insert(
            0,
            Finding { benchmark: Some(benchmark.clone()), metric: Some(metric.clone()), message, ..Finding::default() },
        );
    }

    let notes = sides.iter().map(|side| Notes::of(&side.run)).collect_vec();
    let rows = paired.into_iter().zip(judged.estimates).map(|((side, key, samples), estimate)| {
        let on = |side: usize| {
            let launches = samples.iter().filter(|sample| sample.later == (side > 0)).map(|sample| sample.launch);
            notes[side].on(launches).into_iter().map(move |note| format!("{}: {note}", sides[side].name))
        };
        Row { side: sides[side].name.clone(), key, estimate, notes: on(0).chain(on(side)).collect() }
    });
    let rows = rows.collect_vec();
    let any = |verdict| rows.iter().any(|row| row.estimate.verdict == verdict);
    let missing = gaps || any(RowVerdict::Missing) || rows.iter().all(|row| row.key.better == Better::None);
    let hides_loss = rows.iter().any(|row| row.estimate.could_hide_loss(row.key.better, 3.0 * threshold));
    let verdict = match () {
        () if any(RowVerdict::Worse) || !judged.erratic_families.is_empty() => RowVerdict::Worse,
        () if missing => RowVerdict::Missing,
        () if hides_loss => RowVerdict::Inconclusive,
        () if any(RowVerdict::Better) => RowVerdict::Better,
        () if any(RowVerdict::Inconclusive) => RowVerdict::Inconclusive,
        () => RowVerdict::Same,
    };
    Ok(Comparison {
        verdict,
        conclusive: !missing && !hides_loss,
        threshold,
        sides: sides
            .iter()
            .map(|side| SideInfo { name: side.name.clone(), run: side.run.manifest.id.clone() })
            .collect(),
        interleaved: sides.iter().map(|side| &side.run.manifest.id).all_equal(),
        differences: sides[1..].iter().flat_map(|side| differences::between(&sides[0], side, &axes)).unique().collect(),
        findings,
        rows,
    })
}

/// Each later side's index with each of its rows, and that row's samples on that side and the first.
fn paired_rows(sides: &[Side], axes: &[&str]) -> Result<Vec<(usize, RowKey, Vec<Sample>)>> {
    let other_axes: Vec<HashMap<String, String>> = sides.iter().map(|side| side.other_axes(axes)).try_collect()?;
    let mut places = IndexSet::new();
    let mut observations = Vec::new();
    for (index, side) in sides.iter().enumerate() {
        for (launch, figure) in side.run.measurements() {
            if let Some(variant) = other_axes[index].get(&launch.variant) {
                let (hardware, place) =
                    (side.run.hardware_of(&launch.place.host), places.insert_full(&launch.place).0 as u32);
                observations.push(Observation { launch, figure, variant, hardware, side: index as u32, place });
            }
        }
    }
    let (keys, frame) = frames::by_row(&observations, ["side", "place", "launch", "value", "resolution"].map(col))?;

    // A plan may say with `when` that a benchmark is not for some variant. That is not a gap.
    let meant_to_run = |index: usize, key: &RowKey| {
        let run = &sides[index].run;
        let applies = run.methods.iter().any(|method| {
            method.benchmark == key.benchmark && other_axes[index].get(&method.variant) == Some(&key.variant)
        });
        applies
            || !run.manifest.benchmarks.contains(&key.benchmark)
            || !other_axes[index].values().contains(&key.variant)
            || sides[index].axis().is_none()
    };
    let mut rows = Vec::new();
    for (row, key) in keys.into_iter().enumerate() {
        let list = |name: &str| frames::list(&frame, name, row);
        let [side, place, launch, value, resolution] =
            [list("side")?, list("place")?, list("launch")?, list("value")?, list("resolution")?];
        let samples = izip!(
            side.u32()?.iter().flatten(),
            place.u32()?.iter().flatten(),
            launch.u64()?.iter().flatten(),
            value.f64()?.iter().flatten(),
            resolution.f64()?.iter().flatten()
        );
        let samples = samples
            .map(|(side, place, launch, value, resolution)| {
                (side as usize, Sample { later: side > 0, place, launch, value, resolution })
            })
            .collect_vec();
        for later in 1..sides.len() {
            let pair =
                samples.iter().filter(|(side, _)| [0, later].contains(side)).map(|(_, sample)| *sample).collect_vec();
            let wanted =
                |index: usize| pair.iter().any(|sample| sample.later == (index > 0)) || meant_to_run(index, &key);
            if !pair.is_empty() && wanted(0) && wanted(later) {
                rows.push((later, key.clone(), pair));
            }
        }
    }
    Ok(rows)
}
