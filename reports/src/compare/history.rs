//! Each row over the stored runs, and the runs at which it stepped.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::{Open, RowVerdict, Side, differences};
use crate::event::{Better, Manifest};
use crate::figures::{self, RowKey};
use crate::statistics::{GAP_PER_DEVIATION, Variance, best_cut, critical_t, mean, median, share};
use crate::text::percent;

/// The chance that noise alone makes any step in a report.
const ALPHA: f64 = 0.03;
/// Repeats show a run's noise but not the drift between runs, so they count for no more than this.
const MOST_FREEDOM_FROM_REPEATS: f64 = 8.0;

#[derive(Serialize)]
pub struct History {
    /// `worse` if a row stepped down and has not come back.
    pub verdict: RowVerdict,
    pub threshold: f64,
    /// Oldest first.
    pub runs: Vec<RunInfo>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct RunInfo {
    pub id: String,
    pub label: Option<String>,
    pub started: jiff::Timestamp,
    /// From the run before, if something stepped here.
    pub differences: Vec<String>,
}

#[derive(Serialize)]
pub struct Row {
    pub plan: String,
    #[serde(flatten)]
    pub key: RowKey,
    pub verdict: RowVerdict,
    pub points: Vec<Point>,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
pub struct Point {
    pub run: String,
    /// The median.
    pub value: f64,
    pub samples: usize,
    /// Of the median's logarithm, as the repeats show it.
    #[serde(skip)]
    error: Option<Variance>,
    #[serde(skip)]
    resolution: f64,
}

#[derive(Serialize)]
pub struct Step {
    /// The first run at the new level, and the last at the old.
    pub run: String,
    pub previous_run: String,
    pub before: f64,
    pub after: f64,
    pub change: f64,
    pub verdict: RowVerdict,
    pub message: String,
}

/// `manifests` are oldest first. One run is in memory at a time.
pub fn history(manifests: &[Manifest], open: Open, threshold: f64) -> Result<History> {
    // An axis with one value a run, such as a nightly's version, is what moves from run to run.
    let varied = manifests.iter().flat_map(|run| {
        let axes = run.variants.iter().flat_map(|variant| &variant.0).unique().map(|(axis, _)| axis);
        axes.duplicates().map(move |axis| (&run.name, axis))
    });
    let varied: HashSet<_> = varied.collect();
    let moving_axes = |run: &'_ Manifest| -> Vec<String> {
        let axes = run.variants.iter().take(1).flat_map(|variant| variant.0.keys());
        axes.filter(|axis| !varied.contains(&(&run.name, axis))).cloned().collect()
    };

    let mut points: IndexMap<(String, RowKey), Vec<Point>> = IndexMap::new();
    for manifest in manifests {
        let axes = moving_axes(manifest);
        let axes = axes.iter().map(String::as_str).collect_vec();
        let names: HashMap<_, _> = manifest.variants.iter().map(|own| (own.name(), own.name_without(&axes))).collect();
        for row in &open(manifest)?.figures().rows {
            let key = RowKey { variant: names.get(&row.key.variant).cloned().unwrap_or_default(), ..row.key.clone() };
            points.entry((manifest.name.clone(), key)).or_default().push(point(&manifest.id, row));
        }
    }
    let row = |((plan, key), points)| Row { plan, key, verdict: RowVerdict::Inconclusive, points, steps: Vec::new() };
    let mut rows = points.into_iter().map(row).collect_vec();
    figures::sort_rows(&mut rows, &[], |row| &row.key);
    find_steps(&mut rows, threshold);

    let by_id: HashMap<&String, &Manifest> = manifests.iter().map(|manifest| (&manifest.id, manifest)).collect();
    let previous: HashMap<_, _> =
        rows.iter().flat_map(|row| &row.steps).map(|step| (&step.run, &step.previous_run)).collect();
    let info = |run: &Manifest| {
        let mut differences = Vec::new();
        if let Some(before) = previous.get(&run.id).map(|id| by_id[id]) {
            let axes = moving_axes(run);
            let value = |run: &Manifest, axis: &String| run.variants.first()?.0.get(axis).cloned();
            let moved = axes.iter().filter_map(|axis| Some((axis, value(before, axis)?, value(run, axis)?)));
            differences.extend(
                moved.filter(|(_, old, new)| old != new).map(|(axis, old, new)| format!("{axis}: {old} → {new}")),
            );
            let sides = [Side::whole(open(before)?), Side::whole(open(run)?)];
            differences.extend(differences::between(
                &sides[0],
                &sides[1],
                &axes.iter().map(String::as_str).collect_vec(),
            ));
        }
        anyhow::Ok(RunInfo { id: run.id.clone(), label: run.label.clone(), started: run.started, differences })
    };
    let has = |verdict: &RowVerdict| rows.iter().any(|row| row.verdict == *verdict);
    let verdict = [RowVerdict::Worse, RowVerdict::Better, RowVerdict::Same].into_iter().find(has).unwrap_or_default();
    Ok(History { verdict, threshold, runs: manifests.iter().map(info).try_collect()?, rows })
}

fn point(run: &str, row: &figures::Row) -> Point {
    let gaps = row.by_spot().flat_map(|own| own.windows(2).map(|pair| (pair[1].value / pair[0].value).ln().abs()));
    let gaps = gaps.filter(|gap| gap.is_finite()).collect_vec();
    let (freedom, samples) = (gaps.len() as f64, row.samples.len());
    Point {
        run: run.to_owned(),
        value: figures::median_of(&row.samples),
        samples,
        error: median(gaps)
            .map(|gap| Variance { value: (1.25 * gap / GAP_PER_DEVIATION).powi(2) / samples as f64, freedom }),
        resolution: row.samples[0].resolution.into(),
    }
}

fn levels(row: &Row) -> Vec<f64> {
    row.points.iter().map(|point| point.value.max(1e-30).ln()).collect()
}

/// From the gaps between neighbouring runs that are no steps, and from the repeats within runs.
fn noise(row: &Row, threshold: f64) -> Option<Variance> {
    let gaps = levels(row).windows(2).map(|pair| (pair[1] - pair[0]).abs()).sorted_by(f64::total_cmp).collect_vec();
    let errors = row.points.iter().filter_map(|point| point.error).collect_vec();
    let within = median(errors.iter().map(|error| error.value).collect()).map(|value| Variance {
        value,
        freedom: errors.iter().map(|error| error.freedom).sum::<f64>().min(MOST_FREEDOM_FROM_REPEATS),
    });
    let usual = match gaps.len() {
        0 => return None,
        1 => within?.value.sqrt(),
        count => gaps[(count - 1) / 2].max(within.map_or(0.0, |within| within.value.sqrt())),
    };
    let calm = gaps.iter().take_while(|gap| **gap <= threshold.max(5.0 * usual)).collect_vec();
    let between = (!calm.is_empty()).then(|| Variance {
        value: mean(calm.iter().map(|gap| gap.powi(2) / 2.0)),
        freedom: (calm.len() as f64 * 2.0 / 3.0).ceil(),
    });
    between
        .into_iter()
        .chain(within)
        .reduce(|a, b| Variance { value: a.value.max(b.value), freedom: a.freedom + b.freedom })
}

fn find_steps(rows: &mut [Row], threshold: f64) {
    let mut noises =
        rows.iter().map(|row| noise(row, threshold).filter(|_| row.key.better != Better::None)).collect_vec();
    let by_family = rows.iter().zip(&mut noises).filter_map(|(row, noise)| Some((row.key.family(), noise.as_mut()?)));
    by_family.into_group_map().into_values().for_each(|mut family| share(&mut family));
    let tests: usize =
        rows.iter().zip(&noises).filter(|(_, noise)| noise.is_some()).map(|(row, _)| row.points.len() - 1).sum();

    for (row, noise) in rows.iter_mut().zip(noises) {
        let Some(noise) = noise else {
            row.verdict = if row.key.better == Better::None { RowVerdict::NotJudged } else { RowVerdict::Inconclusive };
            continue;
        };
        let (levels, last) = (levels(row), &row.points[row.points.len() - 1]);
        let margin = critical_t(noise.freedom, ALPHA / 2.0 / tests as f64) * noise.value.sqrt();
        let least = threshold.ln_1p().max(1.001 * last.resolution / last.value.abs().max(1e-30));
        let mut cuts = vec![0];
        cut(&levels, 0, margin, least, &mut cuts);
        cuts.push(levels.len());
        let plateaus = cuts
            .windows(2)
            .filter_map(|ends| median(row.points[ends[0]..ends[1]].iter().map(|point| point.value).collect()));
        let plateaus = plateaus.collect_vec();
        let verdict = |before: f64, after: f64| match row.key.better.sign() * (after / before - 1.0) {
            gain if gain < -threshold => RowVerdict::Worse,
            gain if gain > threshold => RowVerdict::Better,
            _ => RowVerdict::Same,
        };
        let steps = plateaus.iter().tuple_windows().zip(&cuts[1..]).map(|((&before, &after), &at)| {
            let (run, change, verdict) = (row.points[at].run.clone(), after / before - 1.0, verdict(before, after));
            let extent = if change.is_finite() { format!("{} ", percent(change)) } else { String::new() };
            let message = format!("{} got {extent}{}", row.key.name(), verdict.as_str());
            Step { run, previous_run: row.points[at - 1].run.clone(), before, after, change, verdict, message }
        });
        row.steps = steps.filter(|step| step.verdict != RowVerdict::Same).collect();
        let now = plateaus[plateaus.len() - 1];
        // One good run that did not last sets no standard.
        let lasting = plateaus.iter().zip(cuts.windows(2)).filter(|(_, ends)| ends[0] == 0 || ends[1] - ends[0] > 1);
        let has_lost = lasting.into_iter().any(|(&before, _)| verdict(before, now) == RowVerdict::Worse);
        row.verdict = match verdict(plateaus[0], now) {
            _ if has_lost => RowVerdict::Worse,
            // A loss that the noise could explain is not shown to be none.
            RowVerdict::Same
                if verdict(now, last.value) == RowVerdict::Worse && (last.value / now).ln().abs() > 3.0 * threshold =>
            {
                RowVerdict::Inconclusive
            }
            verdict => verdict,
        };
    }
}

/// Binary segmentation: the likeliest step, then those on either side of it.
fn cut(levels: &[f64], start: usize, margin: f64, least: f64, cuts: &mut Vec<usize>) {
    let Some(at) = best_cut(levels, 1..levels.len()) else { return };
    let (before, after) = levels.split_at(at);
    let shift = (mean(after.iter().copied()) - mean(before.iter().copied())).abs();
    let is_sure = shift > margin * (1.0 / before.len() as f64 + 1.0 / after.len() as f64).sqrt();
    if is_sure
        && median(before.to_vec()).zip(median(after.to_vec())).is_some_and(|(old, new)| (new - old).abs() > least)
    {
        cut(before, start, margin, least, cuts);
        cuts.push(start + at);
        cut(after, start + at, margin, least, cuts);
    }
}
