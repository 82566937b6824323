//! The loop that starts launches and takes in their results.

use std::collections::BTreeMap;

use anyhow::Result;
use fleet_reports::diagnose::MAX_FOLLOW_UPS;
use fleet_reports::event::{Event, Launch, Omission, Outcome};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;

use super::cells::{Cell, cells};
use super::job::Job;
use super::launch::{self, Finished};
use super::queues::Queues;
use super::retry::{Earlier, Inheritance};
use super::schedule::{Covered, Slot, schedule};
use super::{Recorder, Stage, scan};
use crate::link::Urgency;

/// For a launch whose agent died and came back.
const MAX_ATTEMPTS: u32 = 3;

pub async fn run(stage: &Stage<'_>, live: Vec<bool>, earlier: Option<&Earlier>, recorder: &mut Recorder) -> Result<()> {
    let (cells, events) = cells(stage.plan, stage.sites, &live);
    events.into_iter().try_for_each(|event| recorder.record(event))?;
    let Inheritance { kept, owed } =
        earlier.map(|earlier| earlier.hand_over(stage, &cells, recorder)).transpose()?.unwrap_or_default();
    let mut state = Dispatcher {
        stage,
        cells: &cells,
        recorder,
        queues: Queues::new(live.len()),
        live,
        launches: kept.keys().max().copied().unwrap_or(0),
        begun: kept,
        owed,
    };
    state.reschedule()?;

    let mut running = FuturesUnordered::new();
    let mut again = None;
    loop {
        while *stage.urgency.borrow() == Urgency::CarryOn
            && let Some((slot, launch)) = again.take().map_or_else(|| state.next(), |again| Ok(Some(again)))?
        {
            state.recorder.record(Event::Started(launch.clone()))?;
            let cell = &cells[slot.cell];
            running.push(async move {
                let finished =
                    launch::run(Job { plan: stage.plan, sites: stage.sites, cell, slot: &slot }, &launch, stage).await;
                (slot, launch, finished)
            });
        }
        let Some((slot, launch, finished)) = running.next().await else {
            if *stage.urgency.borrow() == Urgency::CarryOn && state.follow_up()? {
                continue;
            }
            return Ok(());
        };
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
    /// Launches that the schedule would not make by itself.
    owed: Vec<Slot>,
    launches: u64,
}

impl Dispatcher<'_> {
    fn latest(&self, count: impl Fn(&Slot) -> u32) -> u32 {
        self.begun.values().map(count).max().unwrap_or(0)
    }

    fn reschedule(&mut self) -> Result<()> {
        let Stage { plan, sites, .. } = self.stage;
        let mut covered = Covered::default();
        self.begun.values().for_each(|slot| covered.add(slot));
        let last_round = self.latest(|slot| slot.round);
        let owed = self.owed.iter().filter(|slot| !covered.has(slot) && slot.hosts().all(|host| self.live[host]));
        let owed: Vec<_> = owed.zip(last_round + 1..).map(|(slot, round)| Slot { round, ..slot.clone() }).collect();
        owed.iter().for_each(|slot| covered.add(slot));
        let mut schedule = schedule(plan, self.cells, &self.live, &covered, last_round + owed.len() as u32);
        schedule.slots.splice(..0, owed);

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

    /// Once all else is done, queues what the scans want tried next. False if that is nothing.
    fn follow_up(&mut self) -> Result<bool> {
        let step = self.latest(|slot| slot.follow_up) + 1;
        if step > MAX_FOLLOW_UPS {
            return Ok(false);
        }
        let last_round = self.latest(|slot| slot.round);
        let slots = scan::follow_ups(self.stage, self.cells, &self.live, self.recorder.store.run(), step, last_round);
        let Some(last) = slots.last() else { return Ok(false) };
        self.recorder.record(Event::Scheduled { launches: slots.len() as u64, rounds: last.round })?;
        self.queues.fill(slots);
        Ok(true)
    }

    fn next(&mut self) -> Result<Option<(Slot, Launch)>> {
        let Some(slot) = self.queues.take() else { return Ok(None) };
        self.launches += 1;
        self.begun.insert(self.launches, slot.clone());
        let job = Job { plan: self.stage.plan, sites: self.stage.sites, cell: &self.cells[slot.cell], slot: &slot };
        let launch = job.record(self.launches)?;
        Ok(Some((slot, launch)))
    }
}
