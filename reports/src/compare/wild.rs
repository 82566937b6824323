//! Sets aside samples that lie far from their fellows, and notices when they keep coming on one side.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use statrs::distribution::{Binomial, DiscreteCDF};

use super::blocks::{Blocks, Point};
use crate::event::Better;
use crate::statistics::{GAP_PER_DEVIATION, median};

/// In robust standard deviations.
const WILD: f64 = 5.0;
/// With fewer, there is no telling which sample is the odd one.
const MIN_SAMPLES: usize = 4;
const ERRATIC_ALPHA: f64 = 0.01;

/// Gives the families whose later side has more wild losses than chance explains, and how many.
pub fn set_aside(rows: &mut [Blocks], threshold: f64) -> Vec<(usize, usize)> {
    let own = rows.iter().map(noise).collect_vec();
    let by_family = rows.iter().zip(&own).filter_map(|(row, noise)| Some((row.family, (*noise)?))).into_group_map();
    let typical: HashMap<usize, f64> =
        by_family.into_iter().filter_map(|(family, noises)| Some((family, median(noises)?))).collect();

    let mut tallies: BTreeMap<usize, [Tally; 2]> = BTreeMap::new();
    for (row, own) in rows.iter_mut().zip(own) {
        let Some(own) = own else { continue };
        let limit = (WILD * own.max(typical[&row.family]).max(row.step)).max(2.0 * threshold);
        let tally = tallies.entry(row.family).or_default();
        for (side, points) in row.cells.iter_mut().flat_map(|cell| cell.iter_mut().enumerate()) {
            tally[side].launches.extend(points.iter().map(|point| point.launch));
            let Some(middle) = median(points.iter().map(|point| point.x).collect()) else { continue };
            let (wild, tame): (Vec<Point>, Vec<Point>) =
                points.iter().partition(|point| (point.x - middle).abs() > limit);
            // More than a quarter are no accident. They stay, and widen the interval.
            if points.len() < MIN_SAMPLES || wild.len() * 4 > points.len() {
                continue;
            }
            let is_loss =
                |point: &&Point| row.better != Better::None && (point.x < middle) == (row.better == Better::Higher);
            tally[side].wild_losses.extend(wild.iter().filter(is_loss).map(|point| point.launch));
            row.set_aside += wild.len();
            *points = tame;
        }
    }
    let alpha = ERRATIC_ALPHA / tallies.len() as f64;
    let erratic = tallies.into_iter().filter(|(_, [base, later])| chance_of_excess(base, later) < alpha);
    erratic.map(|(family, [_, later])| (family, later.wild_losses.len())).collect()
}

#[derive(Default)]
struct Tally {
    launches: HashSet<u64>,
    wild_losses: HashSet<u64>,
}

fn chance_of_excess(base: &Tally, later: &Tally) -> f64 {
    let share = later.launches.len() as f64 / (base.launches.len() + later.launches.len()) as f64;
    let (in_later, in_all) =
        (later.wild_losses.len() as u64, (base.wild_losses.len() + later.wild_losses.len()) as u64);
    in_later.checked_sub(1).zip(Binomial::new(share, in_all).ok()).map_or(1.0, |(fewer, binomial)| binomial.sf(fewer))
}

/// A standard deviation that wild samples barely move: from the median gap between samples.
fn noise(row: &Blocks) -> Option<f64> {
    const NEIGHBOURS: usize = 8;
    let mut gaps = Vec::new();
    for points in row.cells.iter().flatten() {
        for (index, point) in points.iter().enumerate() {
            gaps.extend(points[index + 1..].iter().take(NEIGHBOURS).map(|other| (point.x - other.x).abs()));
        }
    }
    Some(median(gaps)? / GAP_PER_DEVIATION)
}
