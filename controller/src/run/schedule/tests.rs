//! Properties of whole schedules, over random fleets.

use std::collections::BTreeSet;
use std::fs;

use fleet_reports::store::Store;
use rand::prelude::*;

use super::*;
use crate::inventory::Fleet;
use crate::library::Library;
use crate::plan::Overrides;
use crate::run::cells::cells;
use crate::run::site::Site;

const VARIANTS: usize = 2;
const REPEATS: usize = 2;

struct Case<'a> {
    plan: &'a Plan,
    cells: Vec<Cell>,
    live: Vec<bool>,
    /// For each host, its pod and its switch.
    places: Vec<(u8, u8)>,
}

impl Case<'_> {
    /// Hosts are joined only within a pod.
    fn each(keys: &str, check: impl Fn(&Case, &mut StdRng)) {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(6));
        let [plan_file, hosts_file] = ["plan.yaml", "hosts"].map(|name| folder.path().join(name));
        let benchmark = format!("{{name: b, within: pod, {keys}}}");
        fs::write(&plan_file, format!("matrix: {{v: [1, 2]}}\nrepeat: {REPEATS}\nbenchmarks: [{benchmark}]")).unwrap();
        let plan = &Plan::load(&plan_file, &Library::new(None, None).unwrap(), &Overrides::default()).unwrap();
        for _ in 0..25 {
            let count = random.random_range(1..14);
            let places = (0..count).map(|_| (random.random_range(0..2), random.random_range(0..3))).collect_vec();
            let mut lines =
                places.iter().enumerate().map(|(host, (pod, switch))| format!("n{host} pod={pod} switch={switch}"));
            fs::write(&hosts_file, lines.join("\n")).unwrap();
            let fleet = Fleet::choose(Some(&hosts_file), &Store::new(folder.path())).unwrap();
            let site = |host| Site::new(plan, &fleet, host, None, String::new(), true);
            let sites = fleet.hosts.iter().cloned().map(site).collect_vec();
            let cells = cells(plan, &sites, &vec![true; count]).0;
            assert_eq!(cells.len(), VARIANTS);
            let live = (0..count).map(|_| random.random_bool(0.85)).collect();
            check(&Case { plan, cells, live, places }, &mut random);
        }
    }

    /// Checks what holds for every placement.
    fn schedule(&self, covered: &Covered) -> Schedule {
        let schedule = schedule(self.plan, &self.cells, &self.live, covered, 0);
        let mut counted = 0;
        turns(self.plan, &self.cells, &self.live, covered, |turn| counted += turn.launches());
        assert!(!covered.launches.is_empty() || counted == schedule.slots.len() as u64);
        assert!(schedule.slots.iter().is_sorted_by_key(|slot| (slot.repeat, slot.round, slot.is_return)));
        for at_once in schedule.slots.iter().into_group_map_by(|slot| (slot.round, slot.is_return)).values() {
            assert!(at_once.iter().flat_map(|slot| slot.hosts()).all_unique(), "a host is twice in {at_once:?}");
        }
        for slot in &schedule.slots {
            assert!(
                slot.hosts().all(|host| self.live[host]) && slot.hosts().map(|host| self.places[host].0).all_equal()
            );
        }
        schedule
    }

    fn live_hosts(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.live.len()).filter(|&host| self.live[host])
    }
}

/// The hosts of each launch, for each variant and repeat.
fn passes(slots: &[Slot]) -> Vec<Vec<Vec<usize>>> {
    let pass = |(cell, repeat)| {
        let own = slots.iter().filter(|slot| (slot.cell, slot.repeat as usize) == (cell, repeat));
        own.map(|slot| slot.hosts().collect_vec()).sorted().collect_vec()
    };
    (0..VARIANTS).cartesian_product(1..=REPEATS).map(pass).collect()
}

#[test]
fn all_pairs_meet_once_each_way_also_when_the_schedule_is_made_again_halfway() {
    for across in ["", "across: switch"] {
        Case::each(&format!("placement: all-pairs, run: c, server: 's {{{{ port }}}}', {across}"), |case, random| {
            let fit = |pair: &Vec<usize>| {
                let [one, other] = [0, 1].map(|end| case.places[pair[end]]);
                one.0 == other.0 && (across.is_empty() || one.1 != other.1)
            };
            let wanted = case.live_hosts().permutations(2).filter(fit).collect_vec();
            let mut slots = case.schedule(&Covered::default()).slots;
            assert!(passes(&slots).iter().all(|pass| *pass == wanted));

            let mut covered = Covered::default();
            slots.retain(|_| random.random_bool(0.5));
            slots.iter().for_each(|slot| covered.add(slot));
            slots.extend(case.schedule(&covered).slots);
            assert!(passes(&slots).iter().all(|pass| *pass == wanted));
        });
    }
}

#[test]
fn each_live_host_is_measured_or_named_as_lone_and_all_variants_get_the_same_places() {
    for keys in [
        "placement: pairs, run: c, server: 's {{ port }}'",
        "placement: pairs, run: c, server: 's {{ port }}', across: switch, both_ways: true",
        "placement: scan, run: c, server: 's {{ port }}'",
        "placement: groups, group_size: 3, run: c, launcher: mpi",
        "placement: fleet, run: c, launcher: mpi",
    ] {
        Case::each(keys, |case, _| {
            let Schedule { slots, lone } = case.schedule(&Covered::default());
            assert!(passes(&slots).iter().all_equal(), "{keys}");
            let measured: BTreeSet<_> = slots.iter().flat_map(Slot::hosts).collect();
            let lone: BTreeSet<_> = lone.into_iter().map(|(_, host)| host).collect();
            assert_eq!(measured.into_iter().merge(lone).collect_vec(), case.live_hosts().collect_vec(), "{keys}");

            let mut covered = Covered::default();
            slots.iter().for_each(|slot| covered.add(slot));
            assert_eq!(case.schedule(&covered).slots, [], "{keys}");
        });
    }
}

#[test]
fn a_host_that_has_been_measured_is_not_lone_when_its_partners_are_lost() {
    for placement in ["all-pairs", "pairs", "scan"] {
        Case::each(&format!("placement: {placement}, run: c, server: 's {{{{ port }}}}'"), |case, _| {
            let slots = case.schedule(&Covered::default()).slots;
            let Some(survivor) = slots.first().map(|slot| slot.seats[0].site) else { return };
            let mut covered = Covered::default();
            slots.iter().for_each(|slot| covered.add(slot));
            let live = (0..case.live.len()).map(|host| host == survivor).collect_vec();
            assert_eq!(schedule(case.plan, &case.cells, &live, &covered, 0).lone, [], "{placement}");
        });
    }
}
