//! `--retry`: a new run that starts with the launches of an earlier one that nothing speaks against.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fleet_reports::event::{Event, Launch, Outcome};
use fleet_reports::finding::{Finding, Kind, Severity};
use fleet_reports::run::{Run, State};
use fleet_reports::store::{Logs, Store};
use fleet_reports::summary::findings;
use itertools::Itertools;
use serde::Deserialize;

use super::cells::Cell;
use super::job::Job;
use super::schedule::Slot;
use super::{Recorder, Stage};
use crate::inventory::Fleet;
use crate::plan::{Overrides, Plan};

pub struct Earlier {
    run: Run,
    logs: Logs,
    pub asked: Asked,
}

#[derive(Deserialize)]
pub struct Asked {
    pub path: PathBuf,
    pub overrides: Overrides,
}

#[derive(Default)]
pub struct Inheritance {
    /// By launch.
    pub kept: BTreeMap<u64, Slot>,
    /// The pairs of blamed links, which a scan's matching might not join again.
    pub owed: Vec<Slot>,
}

impl Earlier {
    pub fn load(store: &Store, name: Option<&str>) -> Result<Self> {
        let run = store.select(name)?;
        let id = &run.manifest.id;
        ensure!(run.state != State::Running, "run {id} is still going");
        let asked =
            Asked::deserialize(&run.manifest.source).ok().with_context(|| format!("run {id} has no plan to retry"))?;
        Ok(Self { logs: store.logs(id), asked, run })
    }

    /// Results can be merged only if they answer the same question. Leaves the earlier run's hosts in `fleet`.
    pub fn match_with(&self, plan: &Plan, fleet: &mut Fleet) -> Result<()> {
        let (id, hosts) = (&self.run.manifest.id, &self.run.manifest.hosts);
        let texts = |source: &serde_json::Value| {
            source["sources"].as_array().into_iter().flatten().map(|file| file["text"].clone()).collect_vec()
        };
        ensure!(
            texts(&plan.recipe.stored()?) == texts(&self.run.manifest.source),
            "{} or a definition that it uses has changed since run {id}; run it anew",
            self.asked.path.display()
        );
        fleet.hosts.retain(|host| hosts.contains(&host.name));
        let names = fleet.names();
        let absent = hosts.iter().filter(|host| !names.contains(host)).collect_vec();
        ensure!(
            absent.is_empty(),
            "run {id} had hosts that this fleet lacks: {}",
            fleet_reports::hostlist::compress(&absent)
        );
        Ok(())
    }

    pub(super) fn hand_over(&self, stage: &Stage, cells: &[Cell], recorder: &mut Recorder) -> Result<Inheritance> {
        let faults = findings(&self.run).into_iter().filter(|finding| finding.severity == Severity::Fail).collect_vec();
        let sites: HashMap<&str, usize> = stage.sites.iter().map(|site| site.host.name.as_str()).zip(0..).collect();
        let mut inheritance = Inheritance::default();
        for attempt in self.run.launches() {
            let launch = &attempt.launch;
            let Some((slot, now)) = slot_of(launch, stage, cells, &sites) else { continue };
            let against = faults.iter().filter(|finding| concerns(finding, launch)).collect_vec();
            if against.iter().any(|finding| finding.kind == Kind::Link) {
                inheritance.owed.extend((!inheritance.owed.contains(&slot)).then_some(slot));
            } else if let Some(result) = &attempt.result
                && result.outcome == Outcome::Passed
                && against.is_empty()
                && now.stacks == launch.stacks
            {
                let origin = launch.carried_from.as_ref().unwrap_or(&self.run.manifest.id);
                stage.logs.adopt(&self.logs, launch, &result.tasks)?;
                recorder
                    .store
                    .append(Event::Started(Launch { carried_from: Some(origin.clone()), ..launch.clone() }))?;
                recorder.store.append(Event::Finished(result.clone()))?;
                inheritance.kept.insert(launch.launch, slot);
            }
        }
        Ok(inheritance)
    }
}

fn concerns(finding: &Finding, launch: &Launch) -> bool {
    let place = &launch.place;
    let Some(host) = &finding.host else { return finding.benchmark.as_ref() == Some(&launch.benchmark) };
    let is_at = |at: &String, device: &String, other: &String| {
        let is_device = device.is_empty() || finding.device.as_ref().is_none_or(|blamed| blamed == device);
        at == host && is_device && finding.peer.as_ref().is_none_or(|peer| peer == other)
    };
    finding
        .benchmark
        .as_ref()
        .is_none_or(|first| finding.other_benchmarks.iter().chain([first]).contains(&launch.benchmark))
        && (is_at(&place.host, &place.device, &place.peer)
            || is_at(&place.peer, &place.peer_device, &place.host)
            || (finding.peer.is_none() && launch.group.contains(host)))
}

/// The same launch in this run, if its hosts and devices can still make it.
fn slot_of(launch: &Launch, stage: &Stage, cells: &[Cell], sites: &HashMap<&str, usize>) -> Option<(Slot, Launch)> {
    let (plan, place) = (stage.plan, &launch.place);
    let (index, cell) = cells.iter().find_position(|cell| {
        plan.benchmarks[cell.benchmark].name == launch.benchmark && plan.variants[cell.variant].name == launch.variant
    })?;
    let each = (0..cell.each.len()).find(|&each| cell.each_name(each) == launch.each)?;
    let pair = [&place.host, &place.peer].into_iter().filter(|host| !host.is_empty()).dedup();
    let hosts = if launch.group.is_empty() { pair.collect_vec() } else { launch.group.iter().collect() };
    let seats = hosts.iter().zip(0..).map(|(host, position)| {
        let site = *sites.get(host.as_str())?;
        cell.seats(site).find(|&seat| {
            let (own, second) = stage.sites[site].device_names(cell.unit(seat).binding);
            if position > 0 {
                own == place.peer_device
            } else {
                own == place.device && (second.is_empty() || second == place.peer_device)
            }
        })
    });
    let slot =
        Slot { cell: index, each, repeat: launch.repeat, seats: seats.collect::<Option<_>>()?, ..Slot::default() };
    let now = Job { plan, sites: stage.sites, cell, slot: &slot }.record(launch.launch).ok()?;
    Some((slot, now))
}
