//! What to launch, where and in what order: a pure function of the plan and of what is done already.

mod tournament;
mod turn;

use std::collections::HashSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::cells::Cell;
use crate::plan::{Placement, Plan};
pub use turn::turns;

pub const MAX_LAUNCHES: u64 = 10_000_000;

/// A site, and one of the cell's units there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seat {
    pub site: usize,
    pub unit: usize,
}

/// One launch to be made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slot {
    pub cell: usize,
    pub each: usize,
    pub repeat: u32,
    /// Launches of one round may run at once, also on one host. Those of different rounds never share a host.
    pub round: u32,
    /// A round's way back. It waits for the way there, so that a direction is measured by itself.
    pub is_return: bool,
    pub follow_up: u32,
    /// The launch and attempt that it is, if it goes on with one of the run's that was cut short.
    pub again: Option<(u64, u32)>,
    /// The first runs the benchmark, and the last its server.
    pub seats: Vec<Seat>,
}

impl Slot {
    /// The launches of one round of pairs, there and back.
    pub fn both_ways(there: Vec<Self>) -> impl Iterator<Item = Self> {
        let back = |slot: &Self| Self { is_return: true, seats: slot.seats.iter().rev().copied().collect(), ..*slot };
        let returns = there.iter().map(back).collect_vec();
        there.into_iter().chain(returns)
    }

    pub fn hosts(&self) -> impl Iterator<Item = usize> {
        self.seats.iter().map(|seat| seat.site)
    }

    fn pass(&self) -> Pass {
        (self.cell, self.each, self.repeat)
    }
}

/// A cell, one of its `each` and a repeat: what measures every seat once.
type Pass = (usize, usize, u32);

/// The measurements that have been made or are being made.
#[derive(Default)]
pub struct Covered {
    /// Seats that were the first of a launch, and seats that were not.
    ran: HashSet<(Pass, Seat)>,
    served: HashSet<(Pass, Seat)>,
    launches: HashSet<(Pass, Vec<Seat>)>,
}

impl Covered {
    pub fn add(&mut self, slot: &Slot) {
        let mut seats = slot.seats.iter().map(|&seat| (slot.pass(), seat));
        self.ran.extend(seats.next());
        self.served.extend(seats);
        self.launches.insert((slot.pass(), slot.seats.clone()));
    }

    pub fn has(&self, slot: &Slot) -> bool {
        self.launches.contains(&(slot.pass(), slot.seats.clone()))
    }

    fn has_seat(&self, pass: Pass, seat: Seat, both_ways: bool) -> bool {
        let (ran, served) = (self.ran.contains(&(pass, seat)), self.served.contains(&(pass, seat)));
        if both_ways { ran && served } else { ran || served }
    }
}

#[derive(Default)]
pub struct Schedule {
    pub slots: Vec<Slot>,
    /// Cells and hosts that have nobody to pair with.
    pub lone: Vec<(usize, usize)>,
}

/// Refuses a plan that would not fit in memory, let alone in a night. A dry run only counts `all-pairs`.
pub fn check_size(plan: &Plan, cells: &[Cell], hosts: usize, is_dry: bool) -> Result<()> {
    let launches: u64 = cells
        .iter()
        .map(|cell| {
            let benchmark = &plan.benchmarks[cell.benchmark];
            let partners = if benchmark.placement == Placement::AllPairs && !is_dry { hosts } else { 1 };
            ((cell.each.len() * hosts * partners) as u64).saturating_mul(benchmark.repeat.into())
        })
        .fold(0, u64::saturating_add);
    ensure!(
        launches <= MAX_LAUNCHES,
        "the plan makes up to {launches} launches on this fleet, and the limit is {MAX_LAUNCHES}; take fewer hosts \
         or repeats, or `scan` for `all-pairs`"
    );
    Ok(())
}

pub fn schedule(plan: &Plan, cells: &[Cell], live: &[bool], covered: &Covered, last_round: u32) -> Schedule {
    let (mut schedule, mut round) = (Schedule::default(), last_round);
    turns(plan, cells, live, covered, |turn| {
        schedule.lone.extend(turn.lone.iter().map(|&site| (turn.cell, site)));
        for launches in turn.rounds() {
            let mut slots = turn.slots(round + 1, launches);
            // A pair is listed while either way is owed, so the other may be done.
            slots.retain(|slot| !turn.both_ways || !covered.has(slot));
            round += u32::from(!slots.is_empty());
            schedule.slots.extend(slots);
        }
    });
    schedule.lone = schedule.lone.into_iter().unique().collect();
    schedule
}

#[cfg(test)]
mod tests;
