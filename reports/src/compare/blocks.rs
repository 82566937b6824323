//! One row's samples with each host or pair as a block, and the shift between the sides that fits them best.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::event::Better;
use crate::statistics::{Variance, mean};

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
    pub scale: Scale,
}

#[derive(Clone, Copy)]
pub enum Scale {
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

    pub fn to_value(self, x: f64) -> f64 {
        match self {
            Self::Log => x.exp(),
            Self::Linear(size) => x * size,
        }
    }

    pub fn to_change(self, shift: f64) -> f64 {
        match self {
            Self::Log => shift.exp_m1(),
            Self::Linear(_) => shift,
        }
    }
}

pub fn centre(points: &[Point]) -> f64 {
    mean(points.iter().map(|point| point.x))
}

impl Blocks {
    pub fn new(row: &RowSamples) -> Self {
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

    /// What printing only whole steps adds to a sample's variance.
    pub fn rounding_variance(&self) -> f64 {
        self.step.powi(2) / 12.0
    }

    /// `side` is 0 for the base and 1 for the later side.
    pub fn count(&self, side: usize) -> usize {
        self.cells.iter().map(|cell| cell[side].len()).sum()
    }

    /// The least-squares fit of one shift between the sides, common to all blocks.
    pub fn fit(&self) -> Option<Fit> {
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

pub struct Fit {
    /// The base's and the later side's, on the row's scale.
    pub centres: [f64; 2],
    pub total_weight: f64,
    pub variance: Option<Variance>,
}

impl Fit {
    pub fn shift(&self) -> f64 {
        self.centres[1] - self.centres[0]
    }
}
