//! The loop that starts launches and takes in their results.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use fleet_reports::diagnose::MAX_FOLLOW_UPS;
use fleet_reports::event::{Event, Launch, Omission, Outcome};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use jiff::Timestamp;

use super::cells::{Cell, cells};
use super::earlier::{Earlier, Inheritance, Purpose, Seating};
use super::job::Job;
use super::launch::{self, Finished};
use super::queues::Queues;
use super::schedule::{Covered, Slot, schedule};
use super::{Recorder, Stage, resume, retry, scan};
use crate::link::Urgency;

/// For a launch whose agent died and came back.
const MAX_ATTEMPTS: u32 = 3;

pub async fn run(stage: &Stage<'_>, live: Vec<bool>, earlier: Option<&Earlier>, recorder: &mut Recorder) -> Result<()> {
    let (cells, events) = cells(stage.plan, stage.sites, &live);
    events.into_iter().try_for_each(|event| recorder.record(event))?;
    let Inheritance { mut kept, owed, in_flight } = match earlier {
        None => Inheritance::default(),
        Some(earlier) if earlier.purpose == Purpose::Retry => retry::hand_over(earlier, stage, &cells, recorder)?,
        Some(_) => resume::take_over(&Seating::new(stage, &cells), recorder)?,
    };
    kept.extend(in_flight.iter().map(|(slot, launch)| (launch.launch, slot.clone())));
    let last_launch = recorder.store.run().attempts.keys().next_back().map_or(0, |(launch, _)| *launch);
    let mut state = Dispatcher {
        stage,
        cells: &cells,
        recorder,
        queues: Queues::new(live.len()),
        live,
        last_launch,
        begun: kept,
        owed,
    };
    state.reschedule()?;

    let start = async |slot: Slot, launch: Launch, is_inherited| {
        let job = Job { plan: stage.plan, sites: stage.sites, cell: &cells[slot.cell], slot: &slot };
        let finished = launch::run(job, &launch, stage, is_inherited).await;
        (slot, launch, finished)
    };
    in_flight.iter().for_each(|(slot, _)| state.queues.occupy(slot));
    let mut running: FuturesUnordered<_> =
        in_flight.into_iter().map(|(slot, launch)| start(slot, launch, true)).collect();
    let (mut again, mut losses) = (None, HashMap::new());
    loop {
        while *stage.urgency.borrow() == Urgency::CarryOn
            && let Some((slot, launch)) = again.take().map_or_else(|| state.next(), |again| Ok(Some(again)))?
        {
            state.recorder.record(Event::Started(launch.clone()))?;
            running.push(start(slot, launch, false));
        }
        let Some((slot, launch, finished)) = running.next().await else {
            if *stage.urgency.borrow() == Urgency::CarryOn && state.follow_up()? {
                continue;
            }
            return Ok(());
        };
        let Finished { result, lost, tasks } = finished?;
        let outcome = result.outcome;
        state.recorder.record(Event::Finished(result))?;
        tasks.into_iter().for_each(|(site, task)| stage.links[site].forget(task));

        let hosts_live = lost.is_empty() && slot.hosts().all(|host| state.live[host]);
        if outcome == Outcome::Lost && hosts_live {
            let times_lost = losses.entry(launch.launch).or_insert(0);
            *times_lost += 1;
            if *times_lost < MAX_ATTEMPTS {
                again = Some((slot, Launch { attempt: launch.attempt + 1, at: Timestamp::now(), ..launch }));
                continue;
            }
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
    last_launch: u64,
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
        let owed = self.owed.iter().filter(|slot| slot.hosts().all(|host| self.live[host]));
        let owed =
            owed.filter(|slot| !covered.has(slot)).unique_by(|slot| (slot.cell, slot.each, slot.repeat, &slot.seats));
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
        let (number, attempt) = slot.again.unwrap_or((self.last_launch + 1, 1));
        self.last_launch = self.last_launch.max(number);
        self.begun.insert(number, slot.clone());
        let job = Job { plan: self.stage.plan, sites: self.stage.sites, cell: &self.cells[slot.cell], slot: &slot };
        let launch = Launch { attempt, ..job.record(number)? };
        Ok(Some((slot, launch)))
    }
}
