//! Counts a schedule without holding it, since `all-pairs` on a large fleet would not fit in memory.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::SHOWN;
use crate::plan::Plan;
use crate::run::cells::Cell;
use crate::run::schedule::{Covered, Slot, turns};

/// One benchmark's part of the schedule.
#[derive(Default)]
pub struct Tally {
    pub launches: u64,
    /// In one repeat.
    pub distinct: u64,
    pub shown: Vec<Slot>,
    pub lone: BTreeSet<usize>,
}

/// Also gives the number of rounds. It makes only those launches that may be shown.
pub fn tally(plan: &Plan, cells: &[Cell], live: &[bool]) -> (Vec<Tally>, u32) {
    let (mut tallies, mut round) = (plan.benchmarks.iter().map(|_| Tally::default()).collect_vec(), 0);
    turns(plan, cells, live, &Covered::default(), |turn| {
        let tally = &mut tallies[cells[turn.cell].benchmark];
        tally.launches += turn.launches();
        tally.distinct += if turn.repeat == 1 { turn.launches() } else { 0 };
        tally.lone.extend(&turn.lone);
        for (index, launches) in turn.rounds().enumerate() {
            round += 1;
            if turn.repeat == 1 && index < SHOWN {
                tally.shown.extend(turn.slots(round, launches.take(SHOWN)));
            }
        }
        // One place under every variant says more than twenty places under the first.
        tally.shown.sort_by_key(|slot| (slot.seats[0].site, slot.round));
        tally.shown.truncate(SHOWN);
    });
    (tallies, round)
}
