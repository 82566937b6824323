//! The statistics against seeded data whose truth is known.

use itertools::Itertools;
use rand::prelude::*;
use rand_distr::StandardNormal;

use super::DEFAULT_THRESHOLD;
use super::blocks::{RowSamples, Sample};
use super::stats::{Judged, judge};
use super::verdict::{Estimate, RowVerdict};
use crate::event::Better;
use crate::statistics::{mean, trials};

#[derive(Clone, Copy)]
struct World {
    noise: fn(usize) -> f64,
    /// The part of a row's variance that all rows of a launch have in common.
    shared: f64,
    /// The true change of every tenth row.
    change: f64,
}

const ROWS: usize = 200;
const QUIET: World = World { noise: |_| 0.02, shared: 0.0, change: 0.0 };

fn judged(rows: &[Vec<Sample>], better: Better) -> Judged {
    judge(&rows.iter().map(|samples| RowSamples { family: 0, better, samples }).collect_vec(), DEFAULT_THRESHOLD)
}

/// Five repeats a side, with one sample in a hundred 30% off.
fn simulate(world: World, seed: u64) -> Judged {
    let mut random = StdRng::seed_from_u64(seed);
    let launches: Vec<f64> = (0..10).map(|_| random.sample(StandardNormal)).collect();
    let mut sample = |row: usize, launch: usize| {
        let own: f64 = random.sample(StandardNormal);
        let noise = (world.noise)(row) * (world.shared.sqrt() * launches[launch] + (1.0 - world.shared).sqrt() * own);
        let wild = if random.random_bool(0.01) { [0.7, 1.3][random.random_range(0..2)] } else { 1.0 };
        let change = if launch >= 5 && row.is_multiple_of(10) { world.change } else { 0.0 };
        Sample {
            later: launch >= 5,
            place: 0,
            launch: launch as u64,
            value: 50.0 * noise.exp() * wild * (1.0 + change),
            resolution: 0.0,
        }
    };
    judged(&(0..ROWS).map(|row| (0..10).map(|launch| sample(row, launch)).collect()).collect_vec(), Better::Higher)
}

fn row(base: &[f64], later: &[f64], resolution: f64) -> Vec<Sample> {
    let values = base.iter().map(|value| (false, *value)).chain(later.iter().map(|value| (true, *value)));
    values.zip(0..).map(|((later, value), launch)| Sample { later, place: 0, launch, value, resolution }).collect()
}

fn only(samples: Vec<Sample>, better: Better) -> Estimate {
    judged(&[samples], better).estimates.remove(0)
}

#[test]
fn a_thing_compared_with_itself_raises_few_alarms() {
    let worlds = [
        QUIET,
        World { noise: |_| 0.003, ..QUIET },
        World { noise: |_| 0.1, ..QUIET },
        World { noise: |row| [0.003, 0.02, 0.1][row % 3], ..QUIET },
        World { shared: 0.5, ..QUIET },
        World { noise: |_| 0.1, shared: 0.5, ..QUIET },
    ];
    for (index, world) in worlds.into_iter().enumerate() {
        let flags = |judged: &Judged| {
            !judged.erratic_families.is_empty()
                || judged.estimates.iter().any(|row| matches!(row.verdict, RowVerdict::Worse | RowVerdict::Better))
        };
        let reports = (0..trials(120)).map(|seed| simulate(world, seed)).collect_vec();
        let alarms = reports.iter().filter(|report| flags(report)).count() as f64 / reports.len() as f64;
        let rows = reports.iter().flat_map(|report| &report.estimates);
        let covered = mean(rows.map(|row| f64::from(row.ci_low.unwrap() <= 0.0 && row.ci_high.unwrap() >= 0.0)));
        println!("world {index}: alarms {alarms:.3}, covered {covered:.3}");
        assert!(alarms <= 0.05 && (0.93..=0.98).contains(&covered), "world {index}");
    }
}

#[test]
fn regressions_are_found_and_intervals_cover_the_truth() {
    for world in [World { change: -0.1, ..QUIET }, World { noise: |_| 0.003, change: -0.04, ..QUIET }] {
        let planted =
            (0..trials(30)).flat_map(|seed| simulate(world, seed).estimates.into_iter().step_by(10)).collect_vec();
        let share = |holds: &dyn Fn(&Estimate) -> bool| {
            planted.iter().filter(|row| holds(row)).count() as f64 / planted.len() as f64
        };
        let found = share(&|row| row.verdict == RowVerdict::Worse);
        let covered = share(&|row| (row.ci_low.unwrap()..=row.ci_high.unwrap()).contains(&world.change));
        println!("change {}: found {found:.3}, covered {covered:.3}", world.change);
        assert!(found >= 0.95 && (0.93..=0.98).contains(&covered));
    }
}

#[test]
fn the_interval_is_that_of_a_t_test_on_logarithms() {
    let estimate = only(row(&[1.0, 2.0, 3.0].map(f64::exp), &[3.0, 4.0, 5.0].map(f64::exp), 0.0), Better::Lower);
    let margin = 2.776_445 * (2.0_f64 / 3.0).sqrt();
    assert!((estimate.ci_low.unwrap().ln_1p() - (2.0 - margin)).abs() < 1e-4);
    assert!((estimate.change.unwrap() - (estimate.value.unwrap() / estimate.base.unwrap() - 1.0)).abs() < 1e-9);
}

#[test]
fn hosts_that_differ_do_not_hide_a_change_that_they_share() {
    let hosts = [10.0, 20.0, 40.0, 80.0].into_iter().zip(0..);
    let samples = hosts.flat_map(|(level, place)| {
        row(&[level, level * 1.01], &[level * 0.95, level * 0.94], 0.0)
            .into_iter()
            .map(move |sample| Sample { place, ..sample })
    });
    assert_eq!(only(samples.collect(), Better::Higher).verdict, RowVerdict::Worse);
}

#[test]
fn thin_evidence_gives_no_verdict() {
    use RowVerdict::{Inconclusive, Missing, NotJudged, Same, Worse};
    for (base, later, resolution, better, verdict) in [
        (&[10.0][..], &[20.0][..], 0.0, Better::Lower, Inconclusive),
        (&[10.0; 5], &[], 0.0, Better::Lower, Missing),
        (&[10.0; 5], &[11.0; 5], 1.0, Better::Lower, Inconclusive),
        (&[10.0; 5], &[11.0; 5], 0.01, Better::Lower, Worse),
        (&[10.0; 5], &[11.0; 5], 0.01, Better::Higher, RowVerdict::Better),
        (&[10.0; 5], &[11.0; 5], 0.01, Better::None, NotJudged),
        (&[10.0; 5], &[10.1; 5], 0.01, Better::Lower, Same),
        (&[0.0; 5], &[0.0; 5], 1.0, Better::Lower, Same),
        (&[0.0; 5], &[0.0; 5], 0.01, Better::Higher, Inconclusive),
        (&[0.0; 5], &[7.0; 5], 1.0, Better::Lower, Worse),
        (&[9.0; 5], &[0.0; 5], 0.01, Better::Higher, Worse),
    ] {
        assert_eq!(only(row(base, later, resolution), better).verdict, verdict, "{base:?} against {later:?}");
    }
}

#[test]
fn wild_losses_that_recur_on_the_later_side_are_a_finding() {
    let steady = (0..40).map(|index| 100.0 + f64::from(index % 3) / 10.0).collect_vec();
    let erratic =
        steady.iter().enumerate().map(|(index, value)| if index % 5 == 0 { value / 2.0 } else { *value }).collect_vec();
    let result = judged(&[row(&steady, &erratic, 0.0)], Better::Higher);
    assert_eq!((result.estimates[0].set_aside, result.erratic_families), (8, vec![(0, 8)]));
    assert!(judged(&[row(&erratic, &erratic, 0.0)], Better::Higher).erratic_families.is_empty());
}

#[test]
fn the_repeats_that_a_row_asks_for_settle_it() {
    for (level, settled) in [(90.0, RowVerdict::Worse), (100.0, RowVerdict::Same)] {
        let with = |repeats: usize| {
            let around = |level: f64| (0..repeats).map(|index| level * [0.95, 1.05][index % 2]).collect_vec();
            only(row(&around(100.0), &around(level), 0.0), Better::Higher)
        };
        let more = with(4).more_repeats.unwrap() as usize;
        assert_eq!(with((4 + more).next_multiple_of(2)).verdict, settled);
        assert!(more == 1 || with(4 + more / 4 * 2).verdict == RowVerdict::Inconclusive, "{more} is far too many");
    }
}
