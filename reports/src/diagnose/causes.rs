//! Explains bad trials with as few parts as the evidence convicts.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use super::trials::{End, Trial};

/// An index into `Trial::ends`: 0 is outbound, 1 inbound.
pub type Direction = usize;
type Evidence<'t, 'a> = Vec<&'t Trial<'a>>;

/// One bad partner could as well be a bad link.
const WITNESSES: usize = 2;

#[derive(Default)]
pub struct Causes<'t, 'a> {
    /// Several names are switches that the trials cannot tell apart.
    pub switches: Vec<(Vec<&'a str>, Evidence<'t, 'a>)>,
    pub ends: BTreeMap<(End<'a>, Direction), Evidence<'t, 'a>>,
    /// Both ends do well with others.
    pub links: Evidence<'t, 'a>,
    pub ambiguous: Evidence<'t, 'a>,
    good_trials: HashMap<(End<'a>, Direction), usize>,
}

impl<'t, 'a> Causes<'t, 'a> {
    pub fn of(trials: &'t [Trial<'a>]) -> Self {
        let (good, mut bad): (Evidence, Evidence) = trials.iter().partition(|trial| trial.fault.is_none());
        let good_trials = good.iter().flat_map(|trial| [(trial.ends[0], 0), (trial.ends[1], 1)]).counts();
        let mut causes = Self { good_trials, ..Self::default() };
        while let Some((names, evidence)) = causes.worst_switch(&good, &bad) {
            let explained: HashSet<_> = evidence.iter().map(|trial| trial.ends).collect();
            bad.retain(|trial| !explained.contains(&trial.ends));
            causes.switches.push((names, evidence));
        }

        let accusations = bad.iter().cartesian_product(0..2).filter(|(trial, side)| causes.has_witness(trial, *side));
        let accusations = accusations.map(|(trial, side)| ((trial.ends[side], side), *trial)).into_group_map();
        let convicted = accusations.into_iter().filter(|(end, evidence)| {
            evidence.len() >= WITNESSES && evidence.len() > causes.good_trials.get(end).copied().unwrap_or(0)
        });
        causes.ends = convicted.collect();

        bad.retain(|trial| (0..2).all(|side| !causes.ends.contains_key(&(trial.ends[side], side))));
        (causes.links, causes.ambiguous) =
            bad.iter().partition(|trial| causes.has_witness(trial, 0) && causes.has_witness(trial, 1));
        causes
    }

    pub fn has_done_well(&self, end: End<'a>, direction: Direction) -> bool {
        self.good_trials.contains_key(&(end, direction))
    }

    /// Whether the end opposite `side` has done well with somebody else.
    fn has_witness(&self, trial: &Trial<'a>, side: Direction) -> bool {
        self.has_done_well(trial.ends[1 - side], 1 - side)
    }

    /// A switch with which nothing goes well in some direction, though others' hosts are sound.
    fn worst_switch(&self, good: &[&Trial<'a>], bad: &[&'t Trial<'a>]) -> Option<(Vec<&'a str>, Evidence<'t, 'a>)> {
        let crossing = |trial: &Trial<'a>, side: Direction| match trial.switches {
            [Some(from), Some(to)] if from != to => Some(([from, to][side], side)),
            _ => None,
        };
        let sound: HashSet<_> =
            good.iter().cartesian_product(0..2).filter_map(|(trial, side)| crossing(trial, side)).collect();
        let accusations = bad.iter().cartesian_product(0..2).filter(|(trial, side)| self.has_witness(trial, *side));
        let accusations =
            accusations.filter_map(|(trial, side)| Some((crossing(trial, side)?, trial))).into_group_map();
        let convicted = accusations.into_iter().filter(|(switch, evidence)| {
            let hosts = |side: Direction| evidence.iter().map(|trial| trial.ends[side].host).unique().count();
            !sound.contains(switch) && hosts(0) >= WITNESSES && hosts(1) >= WITNESSES
        });
        let by_name = convicted.map(|(switch, _)| switch).into_group_map();
        let explained = by_name.into_iter().sorted().map(|(name, sides)| {
            let touches = |trial: &&Trial| {
                sides.iter().any(|&side| trial.switches[side] == Some(name))
                    // Within it, ends that do well with others have a fault of their own.
                    && (trial.switches[0] != trial.switches[1] || !(self.has_witness(trial, 0) && self.has_witness(trial, 1)))
            };
            (name, bad.iter().copied().filter(touches).collect_vec())
        });
        let most = explained.max_set_by_key(|(_, evidence)| evidence.len());
        let (_, evidence) = most.first()?;
        let is_same =
            |other: &Evidence| other.iter().map(|trial| trial.ends).eq(evidence.iter().map(|trial| trial.ends));
        Some((most.iter().filter(|(_, other)| is_same(other)).map(|(name, _)| *name).collect(), evidence.clone()))
    }
}
