//! What to launch, where and in what order: a pure function of the plan and of what is done already.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::cells::Cell;
use crate::plan::{Placement, Plan};

const MAX_LAUNCHES: u64 = 10_000_000;

/// One launch to be made. `host` runs the benchmark and `peer` its server; both index the sites.
#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub cell: usize,
    pub each: usize,
    pub repeat: u32,
    /// No host is twice in a round.
    pub round: u32,
    pub host: usize,
    pub peer: Option<usize>,
}

impl Slot {
    pub fn hosts(&self) -> impl Iterator<Item = usize> + use<> {
        [self.host].into_iter().chain(self.peer)
    }
}

/// The measurements that hosts have made or are making.
#[derive(Default)]
pub struct Covered(HashSet<(usize, usize, u32, usize)>);

impl Covered {
    pub fn add(&mut self, slot: &Slot) {
        self.0.extend(slot.hosts().map(|host| (slot.cell, slot.each, slot.repeat, host)));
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
        .map(|cell| cell.each.len() as u64 * u64::from(plan.benchmarks[cell.benchmark].repeat) * hosts as u64)
        .sum();
    ensure!(
        launches <= MAX_LAUNCHES,
        "the plan makes up to {launches} launches on this fleet, and the limit is {MAX_LAUNCHES}"
    );
    Ok(())
}

/// Repeats come outermost, so that a row's samples are spread over the whole run.
pub fn schedule(plan: &Plan, cells: &[Cell], live: &[bool], covered: &Covered, last_round: u32) -> Schedule {
    let mut schedule = Schedule::default();
    let mut round = last_round;
    let by_benchmark = (0..cells.len())
        .chunk_by(|&cell| cells[cell].benchmark)
        .into_iter()
        .map(|(benchmark, group)| (&plan.benchmarks[benchmark], group.collect_vec()))
        .collect_vec();
    for repeat in 1..=plan.benchmarks.iter().map(|benchmark| benchmark.repeat).max().unwrap_or(0) {
        for (benchmark, group) in by_benchmark.iter().filter(|(benchmark, _)| repeat <= benchmark.repeat) {
            // One matching serves all variants, so that they are compared on the same pairs.
            let members = (0..live.len())
                .filter(|&host| group.iter().any(|&cell| cells[cell].scopes[host].is_some()))
                .collect_vec();
            let most_each = group.iter().map(|&cell| cells[cell].each.len()).max().unwrap_or(0);
            for (each, turn) in (0..most_each).cartesian_product(balanced_order(group.len(), repeat as usize - 1)) {
                let cell = group[turn];
                let usable =
                    |host: usize| live[host] && each < cells[cell].each.len() && cells[cell].scopes[host].is_some();
                let waiting = |host: usize| usable(host) && !covered.0.contains(&(cell, each, repeat, host));
                let rounds = match benchmark.placement {
                    Placement::Host => {
                        vec![members.iter().copied().filter(|&host| waiting(host)).map(|host| (host, None)).collect()]
                    }
                    Placement::Pairs => {
                        let (rounds, lone) = pair_up(&members, usable, waiting);
                        schedule.lone.extend(lone.map(|host| (cell, host)));
                        rounds
                    }
                };
                for places in rounds.into_iter().filter(|places| !places.is_empty()) {
                    round += 1;
                    schedule.slots.extend(places.into_iter().map(|(host, peer)| Slot {
                        cell,
                        each,
                        repeat,
                        round,
                        host,
                        peer,
                    }));
                }
            }
        }
    }
    schedule.lone = schedule.lone.into_iter().unique().collect();
    schedule
}

type Round = Vec<(usize, Option<usize>)>;

/// Neighbours pair. Hosts left without theirs pair with each other, and an odd one borrows a
/// partner in a second round. Also gives the host that has none.
fn pair_up(
    members: &[usize],
    usable: impl Fn(usize) -> bool,
    waiting: impl Fn(usize) -> bool,
) -> (Vec<Round>, Option<usize>) {
    let (mut first, mut orphans) = (Vec::new(), Vec::new());
    for neighbours in members.chunks(2) {
        match *neighbours {
            [a, b] if usable(a) && usable(b) => first.extend((waiting(a) || waiting(b)).then_some((a, Some(b)))),
            _ => orphans.extend(neighbours.iter().copied().filter(|&host| waiting(host))),
        }
    }
    let pairs = orphans.chunks_exact(2);
    let odd = pairs.remainder().first().copied();
    first.extend(pairs.map(|pair| (pair[0], Some(pair[1]))));
    match odd.map(|odd| (odd, members.iter().copied().find(|&host| host != odd && usable(host)))) {
        Some((odd, Some(partner))) => (vec![first, vec![(odd, Some(partner))]], None),
        lone => (vec![first], lone.map(|(odd, _)| odd)),
    }
}

/// A row of a Williams design: over a full cycle of repeats, each variant takes each position, and
/// follows each other variant, equally often.
fn balanced_order(count: usize, repeat: usize) -> Vec<usize> {
    let zigzag = (0..count).map(|position| if position % 2 == 1 { position.div_ceil(2) } else { count - position / 2 });
    let mut order = zigzag.map(|variant| (variant + repeat) % count).collect_vec();
    if count % 2 == 1 && repeat / count % 2 == 1 {
        order.reverse();
    }
    order
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn variants_share_positions_and_predecessors_equally() {
        assert_eq!((0..3).map(|repeat| balanced_order(2, repeat)).concat(), [0, 1, 1, 0, 0, 1]);
        for count in 2..8 {
            let orders = (0..2 * count).map(|repeat| balanced_order(count, repeat)).collect_vec();
            let positions = orders.iter().flat_map(|order| order.iter().enumerate()).counts();
            let successions = orders.iter().flat_map(|order| order.iter().tuple_windows::<(_, _)>()).counts();
            assert!(positions.len() == count * count && positions.values().all_equal());
            assert!(successions.len() == count * (count - 1) && successions.values().all_equal());
        }
    }

    #[test]
    fn every_waiting_host_is_paired_and_none_twice_in_a_round() {
        let mut random = StdRng::seed_from_u64(3);
        for _ in 0..2000 {
            let members = (0..random.random_range(1..12)).collect_vec();
            let usable = members.iter().map(|_| random.random_bool(0.7)).collect_vec();
            let waiting = usable.iter().map(|&usable| usable && random.random_bool(0.8)).collect_vec();
            let (rounds, lone) = pair_up(&members, |host| usable[host], |host| waiting[host]);

            let hosts = |round: &Round| round.iter().flat_map(|&(host, peer)| [host, peer.unwrap()]).collect_vec();
            assert!(rounds.iter().all(|round| hosts(round).iter().all_unique()));
            let paired = rounds.iter().flat_map(hosts).collect_vec();
            assert!(paired.iter().all(|&host| usable[host]));
            assert!(members.iter().all(|&host| !waiting[host] || paired.contains(&host) || lone == Some(host)));
            assert!(lone.is_none() || usable.iter().filter(|&&usable| usable).count() == 1);
        }
    }

    #[test]
    fn losing_a_host_leaves_the_other_pairs_alone() {
        let (rounds, _) = pair_up(&[0, 1, 2, 3, 4, 5], |host| host != 2, |host| host != 2);
        assert_eq!(rounds, [vec![(0, Some(1)), (4, Some(5))], vec![(3, Some(0))]]);
    }
}
