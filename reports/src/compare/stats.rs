//! Estimates each row's change and gives it a verdict.
//!
//! The test is a t-test on logarithms, with each host or pair as a block: hosts that differ from
//! each other then do not hide a change that they all share.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::wild;
use crate::event::Better;
use crate::statistics::{self, Variance, critical_t, mean};

/// The chance of any false `worse` or `better` in a whole report. Below the promised 5%, to leave
/// room for noise that is not quite normal.
const REPORT_ALPHA: f64 = 0.03;

#[derive(Clone, Copy)]
pub struct Sample {
    /// Of the later side, not the base.
    pub later: bool,
    pub place: u32,
    pub launch: u64,
    pub value: f64,
    pub resolution: f64,
}

pub struct RowSamples<'a> {
    /// Rows of one family are likely to have about the same noise.
    pub family: usize,
    pub better: Better,
    pub samples: &'a [Sample],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowVerdict {
    Worse,
    Better,
    Same,
    #[default]
    Inconclusive,
    Missing,
    NotJudged,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Estimate {
    pub base: Option<f64>,
    pub value: Option<f64>,
    pub change: Option<f64>,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    pub verdict: RowVerdict,
    pub base_samples: usize,
    pub samples: usize,
    /// Wild samples, which the other fields leave out.
    pub set_aside: usize,
    /// Of an inconclusive row: about how many more would settle it, if its figures stay as they are.
    pub more_repeats: Option<u32>,
}

impl RowVerdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Worse => "worse",
            Self::Better => "better",
            Self::Same => "same",
            Self::Inconclusive => "inconclusive",
            Self::Missing => "missing",
            Self::NotJudged => "not judged",
        }
    }
}

impl Estimate {
    pub fn could_hide_loss(&self, better: Better, loss: f64) -> bool {
        let worst = if better == Better::Higher { self.ci_low.map(|low| -low) } else { self.ci_high };
        self.verdict == RowVerdict::Inconclusive && worst.is_none_or(|worst| worst >= loss)
    }
}

pub struct Judged {
    pub estimates: Vec<Estimate>,
    /// Families whose later side keeps giving wild losses, with the number of such launches.
    pub erratic_families: Vec<(usize, usize)>,
}

/// A sample on its row's scale.
#[derive(Clone, Copy)]
pub struct Point {
    pub x: f64,
    pub launch: u64,
}

/// One row, ready for arithmetic.
pub struct Blocks {
    pub family: usize,
    pub better: Better,
    /// For each host or pair, the base's points and the later side's.
    pub cells: Vec<[Vec<Point>; 2]>,
    /// The tool's print resolution, on the row's scale.
    pub step: f64,
    pub set_aside: usize,
    scale: Scale,
}

#[derive(Clone, Copy)]
enum Scale {
    Log,
    /// For rows with a zero or a negative value: fractions of this much.
    Linear(f64),
}

impl Scale {
    fn of(samples: &[Sample]) -> Self {
        if samples.iter().all(|sample| sample.value > 0.0) {
            return Self::Log;
        }
        let base = mean(samples.iter().filter(|sample| !sample.later).map(|sample| sample.value.abs()));
        let all = mean(samples.iter().map(|sample| sample.value.abs()));
        Self::Linear([base, all].into_iter().find(|size| *size > 0.0).unwrap_or(1.0))
    }

    fn to_x(self, value: f64) -> f64 {
        match self {
            Self::Log => value.ln(),
            Self::Linear(size) => value / size,
        }
    }

    fn to_value(self, x: f64) -> f64 {
        match self {
            Self::Log => x.exp(),
            Self::Linear(size) => x * size,
        }
    }

    fn to_change(self, shift: f64) -> f64 {
        match self {
            Self::Log => shift.exp_m1(),
            Self::Linear(_) => shift,
        }
    }
}

fn centre(points: &[Point]) -> f64 {
    mean(points.iter().map(|point| point.x))
}

impl Blocks {
    fn new(row: &RowSamples) -> Self {
        let scale = Scale::of(row.samples);
        let mut by_place: BTreeMap<u32, [Vec<Point>; 2]> = BTreeMap::new();
        for sample in row.samples {
            by_place.entry(sample.place).or_default()[usize::from(sample.later)]
                .push(Point { x: scale.to_x(sample.value), launch: sample.launch });
        }
        let (mut cells, one_sided): (Vec<_>, Vec<_>) =
            by_place.into_values().partition(|sides| sides.iter().all(|points| !points.is_empty()));
        if cells.is_empty() {
            cells.push(unpaired(&one_sided));
        }
        // A tool that drops trailing zeros shows its true step in its longest number.
        let steps = row
            .samples
            .iter()
            .map(|sample| (sample.later, scale.to_x(sample.value + sample.resolution) - scale.to_x(sample.value)));
        let step = steps.into_grouping_map().min_by(|_, a, b| a.total_cmp(b)).into_values().fold(0.0, f64::max);
        Self { family: row.family, better: row.better, cells, step, set_aside: 0, scale }
    }

    fn count(&self, side: usize) -> usize {
        self.cells.iter().map(|cell| cell[side].len()).sum()
    }

    /// The least-squares fit of one shift between the sides, common to all blocks.
    fn fit(&self) -> Option<Fit> {
        if self.count(0) == 0 || self.count(1) == 0 {
            return None;
        }
        let weight = |[base, later]: &[Vec<Point>; 2]| 1.0 / (1.0 / base.len() as f64 + 1.0 / later.len() as f64);
        let total_weight: f64 = self.cells.iter().map(weight).sum();
        let centres = [0, 1]
            .map(|side| self.cells.iter().map(|cell| weight(cell) * centre(&cell[side])).sum::<f64>() / total_weight);
        let shift = centres[1] - centres[0];

        let scatter = |points: &Vec<Point>| {
            let centre = centre(points);
            points.iter().map(|point| (point.x - centre).powi(2)).sum::<f64>()
        };
        let within: f64 = self.cells.iter().flatten().map(scatter).sum();
        let between: f64 =
            self.cells.iter().map(|cell| weight(cell) * (centre(&cell[1]) - centre(&cell[0]) - shift).powi(2)).sum();
        let freedom = (self.count(0) + self.count(1) - self.cells.len() - 1) as f64;
        Some(Fit {
            centres,
            total_weight,
            variance: (freedom > 0.0).then(|| Variance { value: (within + between) / freedom, freedom }),
        })
    }
}

/// The sides share no host. Where each has several, a host is one sample, since hosts differ.
fn unpaired(places: &[[Vec<Point>; 2]]) -> [Vec<Point>; 2] {
    let sides =
        [0, 1].map(|side| places.iter().map(|cell| &cell[side]).filter(|points| !points.is_empty()).collect_vec());
    let several = sides.iter().all(|places| places.len() > 1);
    sides.map(|places| match several {
        true => places.iter().map(|points| Point { x: centre(points), launch: points[0].launch }).collect(),
        false => places.into_iter().flatten().copied().collect(),
    })
}

struct Fit {
    centres: [f64; 2],
    total_weight: f64,
    variance: Option<Variance>,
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

    // Holm's method: from the strongest evidence down, until one falls short.
    let tested = chances
        .iter()
        .enumerate()
        .filter_map(|(row, chance)| Some((row, (*chance)?)))
        .sorted_by(|a, b| a.1.total_cmp(&b.1))
        .collect_vec();
    let significant = tested
        .iter()
        .enumerate()
        .take_while(|(rank, (_, chance))| *chance <= REPORT_ALPHA / (tested.len() - rank) as f64);
    for (_, &(row, _)) in significant {
        let Some(Fit { centres, .. }) = &fits[row] else { continue };
        let change = rows[row].scale.to_change(centres[1] - centres[0]);
        if change.abs() > threshold {
            let gained = (change > 0.0) == (rows[row].better == Better::Higher);
            estimates[row].verdict = if gained { RowVerdict::Better } else { RowVerdict::Worse };
        }
    }
    for (estimate, row, fit) in itertools::izip!(&mut estimates, &rows, &fits) {
        if let (RowVerdict::Inconclusive, Some(fit)) = (estimate.verdict, fit) {
            estimate.more_repeats = more_repeats(row, fit, threshold, tested.len());
        }
    }
    Judged { estimates, erratic_families }
}

/// `None` where no likely number would do, as when the tool prints too few digits.
fn more_repeats(row: &Blocks, fit: &Fit, threshold: f64, tests: usize) -> Option<u32> {
    const TO_SEE_NOISE: u32 = 2;
    const MOST: u32 = 1000;
    let Some(variance) = fit.variance else { return Some(TO_SEE_NOISE) };
    let shift = (fit.centres[1] - fit.centres[0]).abs();
    if variance.value < row.step.powi(2) / 12.0 {
        return None;
    }
    // Close to the threshold, the estimate's own error matters more than which side of it it fell on.
    let (margin, tail) = match shift > threshold {
        true => (shift, REPORT_ALPHA / 2.0 / tests as f64),
        false => ((threshold - shift).max(threshold / 3.0), 0.025),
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
    let shift = fit.centres[1] - fit.centres[0];
    let change = |shift: f64| (estimate.base != Some(0.0)).then(|| row.scale.to_change(shift));
    estimate.change = change(shift);
    let Some(variance) = fit.variance else { return (estimate, None) };

    // No errors on either side is a result. No bandwidth on either side is not.
    if row.cells.iter().flatten().flatten().all(|point| row.scale.to_value(point.x) == 0.0) {
        let verdict = if row.better == Better::Lower { RowVerdict::Same } else { estimate.verdict };
        return (Estimate { verdict, ..estimate }, None);
    }

    let rounding = row.step.powi(2) / 12.0;
    let error = (variance.value.max(rounding) / fit.total_weight).sqrt().max(1e-12);
    let student = StudentsT::new(0.0, 1.0, variance.freedom).expect("the freedom is positive");
    let margin = critical_t(variance.freedom, 0.025) * error;
    (estimate.ci_low, estimate.ci_high) = (change(shift - margin), change(shift + margin));
    if judged && estimate.ci_low.zip(estimate.ci_high).is_some_and(|(low, high)| low > -threshold && high < threshold) {
        estimate.verdict = RowVerdict::Same;
    }
    // Steady figures one printed step apart may be as good as equal.
    let only_rounding = variance.value < rounding && shift.abs() <= row.step * 1.001;
    (estimate, judged.then(|| if only_rounding { 1.0 } else { 2.0 * student.sf(shift.abs() / error) }))
}
