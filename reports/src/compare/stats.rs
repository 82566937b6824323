//! Estimates each row's change and gives it a verdict.
//!
//! The test is a t-test on logarithms, with each host or pair as a block: hosts that differ from
//! each other then do not hide a change that they all share.

use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::blocks::{Blocks, Fit, RowSamples, centre};
use super::verdict::{Estimate, RowVerdict};
use super::wild;
use crate::event::Better;
use crate::statistics::{self, critical_t};

/// The chance of any false `worse` or `better` in a whole report. Below the promised 5%, to leave
/// room for noise that is not quite normal.
const REPORT_ALPHA: f64 = 0.03;
/// On each side of a 95% interval.
const INTERVAL_TAIL: f64 = 0.025;

pub struct Judged {
    pub estimates: Vec<Estimate>,
    /// Families whose later side keeps giving wild losses, with the number of such launches.
    pub erratic_families: Vec<(usize, usize)>,
}

pub fn judge(rows: &[RowSamples], threshold: f64) -> Judged {
    let mut rows = rows.iter().map(Blocks::new).collect_vec();
    let erratic_families = wild::set_aside(&mut rows, threshold);

    let mut fits = rows.iter().map(Blocks::fit).collect_vec();
    let variances =
        rows.iter().zip(&mut fits).filter_map(|(row, fit)| Some((row.family, fit.as_mut()?.variance.as_mut()?)));
    variances.into_group_map().into_values().for_each(|mut family| statistics::share(&mut family));

    let (mut estimates, chances): (Vec<_>, Vec<_>) =
        rows.iter().zip(&fits).map(|(row, fit)| estimate(row, fit.as_ref(), threshold)).unzip();

    for row in significant(&chances) {
        let Some(fit) = &fits[row] else { continue };
        let change = rows[row].scale.to_change(fit.shift());
        if change.abs() > threshold {
            let gained = (change > 0.0) == (rows[row].better == Better::Higher);
            estimates[row].verdict = if gained { RowVerdict::Better } else { RowVerdict::Worse };
        }
    }
    let tests = chances.iter().flatten().count();
    for (estimate, row, fit) in itertools::izip!(&mut estimates, &rows, &fits) {
        if let (RowVerdict::Inconclusive, Some(fit)) = (estimate.verdict, fit) {
            estimate.more_repeats = more_repeats(row, fit, threshold, tests);
        }
    }
    Judged { estimates, erratic_families }
}

/// The rows that pass Holm's method: from the strongest evidence down, until one falls short.
fn significant(chances: &[Option<f64>]) -> Vec<usize> {
    let mut tested = chances.iter().enumerate().filter_map(|(row, chance)| Some((row, (*chance)?))).collect_vec();
    tested.sort_by(|a, b| a.1.total_cmp(&b.1));
    let tests_left = (1..=tested.len()).rev();
    let passing =
        tested.into_iter().zip(tests_left).take_while(|&((_, chance), left)| chance <= REPORT_ALPHA / left as f64);
    passing.map(|((row, _), _)| row).collect()
}

/// `None` where no likely number would do, as when the tool prints too few digits.
fn more_repeats(row: &Blocks, fit: &Fit, threshold: f64, tests: usize) -> Option<u32> {
    const TO_SEE_NOISE: u32 = 2;
    const MOST: u32 = 1000;
    let Some(variance) = fit.variance else { return Some(TO_SEE_NOISE) };
    let shift = fit.shift().abs();
    if variance.value < row.rounding_variance() {
        return None;
    }
    // Close to the threshold, the estimate's own error matters more than which side of it it fell on.
    let (margin, tail) = match shift > threshold {
        true => (shift, REPORT_ALPHA / 2.0 / tests as f64),
        false => ((threshold - shift).max(threshold / 3.0), INTERVAL_TAIL),
    };
    let repeats = (row.count(0).min(row.count(1)) as f64 / row.cells.len() as f64).max(1.0);
    let steps = std::iter::successors(Some(1), |more| Some(more + 1 + more / 8));
    steps.take_while(|more| *more <= MOST).find(|&more| {
        let freedom = variance.freedom + (2 * more as usize * row.cells.len()) as f64;
        let weight = fit.total_weight * (1.0 + f64::from(more) / repeats);
        critical_t(freedom, tail) * (variance.value / weight).sqrt() < margin
    })
}

/// The row's figures, and for a row that can be tested, the chance of such a shift from noise alone.
fn estimate(row: &Blocks, fit: Option<&Fit>, threshold: f64) -> (Estimate, Option<f64>) {
    let judged = row.better != Better::None;
    let mut estimate =
        Estimate { base_samples: row.count(0), samples: row.count(1), set_aside: row.set_aside, ..Estimate::default() };
    if !judged {
        estimate.verdict = RowVerdict::NotJudged;
    }
    let Some(fit) = fit else {
        [estimate.base, estimate.value] =
            [0, 1].map(|side| (row.count(side) > 0).then(|| row.scale.to_value(centre(&row.cells[0][side]))));
        return (
            Estimate { verdict: if judged { RowVerdict::Missing } else { RowVerdict::NotJudged }, ..estimate },
            None,
        );
    };
    [estimate.base, estimate.value] = fit.centres.map(|centre| Some(row.scale.to_value(centre)));
    let shift = fit.shift();
    let change = |shift: f64| (estimate.base != Some(0.0)).then(|| row.scale.to_change(shift));
    estimate.change = change(shift);
    let Some(variance) = fit.variance else { return (estimate, None) };

    // No errors on either side is a result. No bandwidth on either side is not.
    if row.cells.iter().flatten().flatten().all(|point| row.scale.to_value(point.x) == 0.0) {
        let verdict = if row.better == Better::Lower { RowVerdict::Same } else { estimate.verdict };
        return (Estimate { verdict, ..estimate }, None);
    }

    let rounding = row.rounding_variance();
    let error = (variance.value.max(rounding) / fit.total_weight).sqrt().max(1e-12);
    let student = StudentsT::new(0.0, 1.0, variance.freedom).expect("the freedom is positive");
    let margin = critical_t(variance.freedom, INTERVAL_TAIL) * error;
    (estimate.ci_low, estimate.ci_high) = (change(shift - margin), change(shift + margin));
    if judged && estimate.ci_low.zip(estimate.ci_high).is_some_and(|(low, high)| low > -threshold && high < threshold) {
        estimate.verdict = RowVerdict::Same;
    }
    // Steady figures one printed step apart may be as good as equal.
    let only_rounding = variance.value < rounding && shift.abs() <= row.step * 1.001;
    (estimate, judged.then(|| if only_rounding { 1.0 } else { 2.0 * student.sf(shift.abs() / error) }))
}
