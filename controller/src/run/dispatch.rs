//! The loop that starts launches and takes in their results.

use std::collections::BTreeMap;

use anyhow::Result;
use fleet_reports::event::{Event, Launch, Omission, Outcome};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::cells::{Cell, cells};
use super::job::Job;
use super::launch::{self, Finished};
use super::queues::Queues;
use super::schedule::{Covered, Slot, schedule};
use super::{Recorder, Stage};
use crate::link::Urgency;

/// For a launch whose agent died and came back.
const MAX_ATTEMPTS: u32 = 3;

pub async fn run(stage: &Stage<'_>, live: Vec<bool>, recorder: &mut Recorder) -> Result<()> {
    let (cells, events) = cells(stage.plan, stage.sites, &live);
    events.into_iter().try_for_each(|event| recorder.record(event))?;
    let mut state = Dispatcher {
        stage,
        cells: &cells,
        recorder,
        queues: Queues::new(live.len()),
        live,
        begun: BTreeMap::new(),
        launches: 0,
    };
    state.reschedule()?;

    let mut running = FuturesUnordered::new();
    let mut again = None;
    loop {
        while *stage.urgency.borrow() == Urgency::CarryOn
            && let Some((slot, launch)) = again.take().or_else(|| state.next())
        {
            state.recorder.record(Event::Started(launch.clone()))?;
            let cell = &cells[slot.cell];
            running.push(async move {
                let finished =
                    launch::run(Job { plan: stage.plan, sites: stage.sites, cell, slot: &slot }, &launch, stage).await;
                (slot, launch, finished)
            });
        }
        let Some((slot, launch, finished)) = running.next().await else { return Ok(()) };
        let Finished { result, lost } = finished?;
        let outcome = result.outcome;
        state.recorder.record(Event::Finished(result))?;

        let hosts_live = lost.is_empty() && slot.hosts().all(|host| state.live[host]);
        if outcome == Outcome::Lost && hosts_live && launch.attempt < MAX_ATTEMPTS {
            again = Some((slot, Launch { attempt: launch.attempt + 1, at: Timestamp::now(), ..launch }));
            continue;
        }
        state.queues.finish(&slot);
        if hosts_live {
            continue;
        }
        // The partner of a lost host is still owed this measurement.
        if outcome == Outcome::Lost {
            state.begun.remove(&launch.launch);
        }
        for (host, reason) in lost {
            if std::mem::take(&mut state.live[host]) {
                state.recorder.lose(&stage.sites[host].host.name, reason)?;
            }
        }
        state.reschedule()?;
    }
}

struct Dispatcher<'a> {
    stage: &'a Stage<'a>,
    cells: &'a [Cell],
    recorder: &'a mut Recorder,
    queues: Queues,
    live: Vec<bool>,
    /// By launch.
    begun: BTreeMap<u64, Slot>,
    launches: u64,
}

impl Dispatcher<'_> {
    fn reschedule(&mut self) -> Result<()> {
        let Stage { plan, sites, .. } = self.stage;
        let mut covered = Covered::default();
        self.begun.values().for_each(|slot| covered.add(slot));
        let last_round = self.begun.values().map(|slot| slot.round).max().unwrap_or(0);
        let schedule = schedule(plan, self.cells, &self.live, &covered, last_round);

        for (cell, host) in schedule.lone {
            let Cell { benchmark, variant, .. } = self.cells[cell];
            let hint =
                if sites.len() == 1 { "`placement: host` runs both ends on one" } else { "see `within` and `across`" };
            self.recorder.record(Event::Unmeasured(Omission {
                benchmark: plan.benchmarks[benchmark].name.clone(),
                variant: plan.variants[variant].name.clone(),
                host: sites[host].host.name.clone(),
                reason: format!("it has no host to pair with, or too few ({hint})"),
            }))?;
        }
        let rounds = schedule.slots.last().map_or(last_round, |slot| slot.round);
        self.recorder.record(Event::Scheduled { launches: schedule.slots.len() as u64, rounds })?;
        self.queues.fill(schedule.slots);
        Ok(())
    }

    fn next(&mut self) -> Option<(Slot, Launch)> {
        let slot = self.queues.take()?;
        self.launches += 1;
        self.begun.insert(self.launches, slot.clone());
        let job = Job { plan: self.stage.plan, sites: self.stage.sites, cell: &self.cells[slot.cell], slot: &slot };
        let launch = Launch {
            launch: self.launches,
            attempt: 1,
            round: slot.round,
            repeat: slot.repeat,
            benchmark: job.benchmark().name.clone(),
            variant: job.plan.variants[job.cell.variant].name.clone(),
            each: job.cell.each_name(slot.each),
            place: job.place(),
            group: if slot.seats.len() > 2 {
                slot.hosts().map(|host| job.sites[host].host.name.clone()).collect()
            } else {
                Vec::new()
            },
            stacks: job.stack_keys(),
            at: Timestamp::now(),
        };
        Some((slot, launch))
    }
}
