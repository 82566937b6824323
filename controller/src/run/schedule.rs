//! What to launch, where and in what order: a pure function of the plan and of what is done already.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;

use super::cells::{Cell, Unit};
use super::pairing::{alternate, balanced_order, meeting_round, pair_up};
use crate::hardware::Binding;
use crate::plan::{Benchmark, Placement, Plan};

const MAX_LAUNCHES: u64 = 10_000_000;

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
}

/// The measurements that have been made or are being made.
#[derive(Default)]
pub struct Covered {
    /// By cell, `each` and repeat; and whether it was the first seat.
    seats: HashSet<((usize, usize, u32), Seat, bool)>,
    launches: HashSet<((usize, usize, u32), Vec<Seat>)>,
}

impl Covered {
    pub fn add(&mut self, slot: &Slot) {
        let pass = (slot.cell, slot.each, slot.repeat);
        self.seats.extend(slot.seats.iter().map(|&seat| (pass, seat, seat == slot.seats[0])));
        self.launches.insert((pass, slot.seats.clone()));
    }

    pub fn has(&self, slot: &Slot) -> bool {
        self.launches.contains(&((slot.cell, slot.each, slot.repeat), slot.seats.clone()))
    }
}

#[derive(Default)]
pub struct Schedule {
    pub slots: Vec<Slot>,
    /// Cells and hosts that have nobody to pair with.
    pub lone: Vec<(usize, usize)>,
}

/// Refuses a plan that would not fit in memory, let alone in a night.
pub fn check_size(plan: &Plan, cells: &[Cell], hosts: usize) -> Result<()> {
    let launches: u64 = cells
        .iter()
        .map(|cell| {
            let benchmark = &plan.benchmarks[cell.benchmark];
            let partners = if benchmark.placement == Placement::AllPairs { hosts } else { 1 };
            (cell.each.len() * hosts * partners) as u64 * u64::from(benchmark.repeat)
        })
        .fold(0, u64::saturating_add);
    ensure!(
        launches <= MAX_LAUNCHES,
        "the plan makes up to {launches} launches on this fleet, and the limit is {MAX_LAUNCHES}"
    );
    Ok(())
}

type Round = Vec<Vec<Seat>>;

/// One benchmark's cells, and its hosts in groups that may be joined.
struct Family<'a> {
    benchmark: &'a Benchmark,
    cells: Vec<usize>,
    /// One arrangement serves all variants, so that they are compared on the same pairs.
    groups: Vec<Vec<usize>>,
}

impl<'a> Family<'a> {
    fn new(benchmark: &'a Benchmark, own: Vec<usize>, cells: &[Cell], sites: usize) -> Self {
        let unit_at = |site: usize| own.iter().find_map(|&cell| cells[cell].units[site].first());
        let mut groups: IndexMap<&str, Vec<usize>> = IndexMap::new();
        for (site, unit) in (0..sites).filter_map(|site| Some((site, unit_at(site)?))) {
            groups.entry(&unit.within).or_default().push(site);
        }
        let arranged = |hosts: Vec<usize>| {
            if benchmark.across.is_some() {
                alternate(&hosts, |site| unit_at(site).map(|unit| &unit.across))
            } else {
                hosts
            }
        };
        Self { benchmark, groups: groups.into_values().map(arranged).collect(), cells: own }
    }
}

/// Repeats come outermost, so that a row's samples are spread over the whole run.
pub fn schedule(plan: &Plan, cells: &[Cell], live: &[bool], covered: &Covered, last_round: u32) -> Schedule {
    let (mut schedule, mut round) = (Schedule::default(), last_round);
    let by_benchmark = (0..cells.len()).chunk_by(|&cell| cells[cell].benchmark);
    let families = by_benchmark
        .into_iter()
        .map(|(benchmark, own)| Family::new(&plan.benchmarks[benchmark], own.collect(), cells, live.len()))
        .collect_vec();

    for repeat in 1..=families.iter().map(|family| family.benchmark.repeat).max().unwrap_or(0) {
        for family in families.iter().filter(|family| repeat <= family.benchmark.repeat) {
            let most_each = family.cells.iter().map(|&cell| cells[cell].each.len()).max().unwrap_or(0);
            let turns = (0..most_each).cartesian_product(balanced_order(family.cells.len(), repeat as usize - 1));
            for (each, cell) in turns
                .map(|(each, turn)| (each, family.cells[turn]))
                .filter(|&(each, cell)| each < cells[cell].each.len())
            {
                let waiting = |seat: Seat| {
                    let [ran, served] =
                        [true, false].map(|first| covered.seats.contains(&((cell, each, repeat), seat, first)));
                    live[seat.site] && !if family.benchmark.both_ways { ran && served } else { ran || served }
                };
                let mut rounds: BTreeMap<usize, Round> = BTreeMap::new();
                let mut add = |round: usize, seats| rounds.entry(round).or_default().push(seats);
                for members in &family.groups {
                    match family.benchmark.placement {
                        placement if placement.pairs_hosts() => {
                            let seats = members.iter().flat_map(|&site| cells[cell].seats(site));
                            for rail in seats.map(|seat| cells[cell].unit(seat).rail).unique() {
                                let rail = Rail { cell: &cells[cell], members, live, rail };
                                let lone = if placement == Placement::AllPairs {
                                    rail.all_pairs(&mut add)
                                } else {
                                    rail.pairs(waiting, &mut add)
                                };
                                schedule.lone.extend(lone.into_iter().map(|site| (cell, site)));
                            }
                        }
                        Placement::Groups | Placement::Fleet => {
                            let size = (family.benchmark.placement == Placement::Groups)
                                .then_some(family.benchmark.group_size);
                            schedule.lone.extend(
                                groups(&cells[cell], members, live, size, waiting, &mut add)
                                    .into_iter()
                                    .map(|site| (cell, site)),
                            );
                        }
                        _ => members.iter().for_each(|&site| {
                            within_host(family.benchmark, &cells[cell].units[site], site, waiting, &mut add)
                        }),
                    }
                }
                for launches in rounds.into_values() {
                    let slot = |seats| Slot { cell, each, repeat, round: round + 1, seats, ..Slot::default() };
                    let mut slots = launches.into_iter().map(slot).collect_vec();
                    if family.benchmark.both_ways {
                        slots = Slot::both_ways(slots).filter(|slot| !covered.has(slot)).collect();
                    }
                    round += u32::from(!slots.is_empty());
                    schedule.slots.extend(slots);
                }
            }
        }
    }
    schedule.lone = schedule.lone.into_iter().unique().collect();
    schedule
}

/// A host's devices take turns, unless the benchmark wants them at once.
fn within_host(
    benchmark: &Benchmark,
    units: &[Unit],
    site: usize,
    waiting: impl Fn(Seat) -> bool,
    mut add: impl FnMut(usize, Vec<Seat>),
) {
    let gpus = units.iter().flat_map(|unit| unit.binding.bound_gpus()).max().map_or(0, |last| last + 1);
    for seat in (0..units.len()).map(|unit| Seat { site, unit }).filter(|&seat| waiting(seat)) {
        let round = match units[seat.unit].binding {
            _ if !benchmark.concurrent => seat.unit,
            Binding::GpuPair(a, b) => meeting_round(gpus, a, b),
            _ => 0,
        };
        add(round, vec![seat]);
    }
}

/// One NIC of each host of a group, or without rails the hosts themselves.
struct Rail<'a> {
    cell: &'a Cell,
    members: &'a [usize],
    live: &'a [bool],
    rail: usize,
}

impl Rail<'_> {
    fn seat(&self, site: usize) -> Option<Seat> {
        self.cell.seats(site).find(|&seat| self.live[site] && self.cell.unit(seat).rail == self.rail)
    }

    fn pair(&self, a: usize, b: usize) -> Option<Vec<Seat>> {
        let seats = [self.seat(a)?, self.seat(b)?];
        let [one, other] = seats.map(|seat| &self.cell.unit(seat).across);
        (one.is_none() || one != other).then(|| seats.to_vec())
    }

    /// Gives the hosts that have no partner.
    fn pairs(&self, waiting: impl Fn(Seat) -> bool, mut add: impl FnMut(usize, Vec<Seat>)) -> Vec<usize> {
        let (rounds, lone) = pair_up(
            self.members,
            |site| self.seat(site).is_some(),
            |site| self.seat(site).is_some_and(&waiting),
            |a, b| self.pair(a, b).is_some(),
        );
        for (round, pairs) in rounds.into_iter().enumerate() {
            pairs.into_iter().filter_map(|(a, b)| self.pair(a, b)).for_each(|seats| add(round, seats));
        }
        lone
    }

    /// Likewise.
    fn all_pairs(&self, mut add: impl FnMut(usize, Vec<Seat>)) -> Vec<usize> {
        let mut paired = HashSet::new();
        for ((first, &a), (second, &b)) in self.members.iter().enumerate().tuple_combinations() {
            if let Some(seats) = self.pair(a, b) {
                paired.extend([a, b]);
                add(meeting_round(self.members.len(), first, second), seats);
            }
        }
        self.members.iter().copied().filter(|site| self.seat(*site).is_some() && !paired.contains(site)).collect()
    }
}

/// Neighbours form groups of `size`, or all form one. Hosts that are left over borrow others in a
/// second round. Gives the hosts for which there are too few.
fn groups(
    cell: &Cell,
    members: &[usize],
    live: &[bool],
    size: Option<usize>,
    waiting: impl Fn(Seat) -> bool,
    mut add: impl FnMut(usize, Vec<Seat>),
) -> Vec<usize> {
    let seats = members
        .iter()
        .filter(|&&site| live[site] && !cell.units[site].is_empty())
        .map(|&site| Seat { site, unit: 0 })
        .collect_vec();
    let size = size.unwrap_or(seats.len()).max(1);
    if seats.len() < size {
        return seats.into_iter().filter(|&seat| waiting(seat)).map(|seat| seat.site).collect();
    }
    for group in seats.chunks(size).filter(|group| group.iter().any(|&seat| waiting(seat))) {
        add(usize::from(group.len() < size), group.iter().chain(&seats).take(size).copied().collect());
    }
    Vec::new()
}

#[cfg(test)]
mod tests;
