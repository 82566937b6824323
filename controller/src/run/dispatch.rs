//! The loop that starts launches. Each host works through its own queue, so a slow host delays only
//! the launches that need it.

use std::collections::{HashMap, VecDeque};

use anyhow::Result;
use fleet_reports::event::{Event, Launch, Omission, Outcome};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::watch;

use super::Recorder;
use super::cells::{Cell, cells};
use super::command::Job;
use super::launch::{self, Finished};
use super::schedule::{Covered, Slot, schedule};
use super::site::Site;
use crate::link::{Link, Urgency};
use crate::plan::Plan;

/// For a launch whose agent died and came back.
const MAX_ATTEMPTS: u32 = 3;

pub async fn run(
    plan: &Plan,
    sites: &[Site],
    links: &[Link],
    live: Vec<bool>,
    urgency: &watch::Receiver<Urgency>,
    recorder: &mut Recorder,
) -> Result<()> {
    let (cells, events) = cells(plan, sites);
    events.into_iter().try_for_each(|event| recorder.record(event))?;
    let logs = recorder.store.logs();
    let mut state = Dispatcher {
        plan,
        sites,
        cells: &cells,
        recorder,
        queues: Queues::new(Vec::new(), 0),
        live,
        active: HashMap::new(),
        settled: Vec::new(),
        launches: 0,
    };
    state.reschedule()?;

    let mut running = FuturesUnordered::new();
    let mut freed: Vec<usize> = (0..sites.len()).collect();
    let mut again = None;
    loop {
        if *urgency.borrow() == Urgency::CarryOn {
            let mut starting: Vec<(Slot, Launch)> = again.take().into_iter().collect();
            starting.extend(freed.drain(..).filter_map(|host| state.next_on(host)));
            for (slot, launch) in starting {
                state.recorder.record(Event::Started(launch.clone()))?;
                let (cell, logs) = (&cells[slot.cell], &logs);
                running.push(async move {
                    let finished =
                        launch::run(Job { plan, sites, cell, slot: &slot }, &launch, links, logs, urgency).await;
                    (slot, launch, finished)
                });
            }
        }
        let Some((slot, launch, finished)) = running.next().await else { return Ok(()) };
        let Finished { result, lost } = finished?;
        let outcome = result.outcome;
        state.recorder.record(Event::Finished(result))?;

        if outcome == Outcome::Lost && lost.is_empty() && launch.attempt < MAX_ATTEMPTS {
            again = Some((slot, Launch { attempt: launch.attempt + 1, at: Timestamp::now(), ..launch }));
            continue;
        }
        freed.extend(slot.hosts());
        for host in slot.hosts() {
            state.active.remove(&host);
        }
        // The partner of a lost host is still owed this measurement.
        if outcome != Outcome::Lost || lost.is_empty() {
            state.settled.push(slot);
        }
        if !lost.is_empty() {
            for (host, reason) in lost {
                if std::mem::take(&mut state.live[host]) {
                    state.recorder.lose(&sites[host].host.name, reason)?;
                }
            }
            state.reschedule()?;
            freed = (0..sites.len()).collect();
        }
    }
}

struct Dispatcher<'a> {
    plan: &'a Plan,
    sites: &'a [Site],
    cells: &'a [Cell],
    recorder: &'a mut Recorder,
    queues: Queues,
    live: Vec<bool>,
    /// What each busy host is doing.
    active: HashMap<usize, Slot>,
    settled: Vec<Slot>,
    launches: u64,
}

struct Queues {
    slots: Vec<Slot>,
    by_host: Vec<VecDeque<usize>>,
}

impl Queues {
    fn new(slots: Vec<Slot>, hosts: usize) -> Self {
        let mut by_host = vec![VecDeque::new(); hosts];
        for (index, slot) in slots.iter().enumerate() {
            slot.hosts().for_each(|host| by_host[host].push_back(index));
        }
        Self { slots, by_host }
    }
}

impl Dispatcher<'_> {
    fn reschedule(&mut self) -> Result<()> {
        let begun = || self.settled.iter().chain(self.active.values());
        let mut covered = Covered::default();
        begun().for_each(|slot| covered.add(slot));
        let last_round = begun().map(|slot| slot.round).max().unwrap_or(0);
        let schedule = schedule(self.plan, self.cells, &self.live, &covered, last_round);

        for (cell, host) in schedule.lone {
            let Cell { benchmark, variant, .. } = self.cells[cell];
            self.recorder.record(Event::Unmeasured(Omission {
                benchmark: self.plan.benchmarks[benchmark].name.clone(),
                variant: self.plan.variants[variant].name.clone(),
                host: self.sites[host].host.name.clone(),
                reason: "it has no host to pair with (`placement: host` runs both ends on one)".to_owned(),
            }))?;
        }
        let rounds = schedule.slots.last().map_or(last_round, |slot| slot.round);
        self.recorder.record(Event::Scheduled { launches: schedule.slots.len() as u64, rounds })?;
        self.queues = Queues::new(schedule.slots, self.sites.len());
        Ok(())
    }

    /// Takes this host's next launch, if it is also next on its partner and both are free.
    fn next_on(&mut self, host: usize) -> Option<(Slot, Launch)> {
        let index = *self.queues.by_host[host].front()?;
        let slot = self.queues.slots[index].clone();
        if slot.hosts().any(|host| self.active.contains_key(&host) || self.queues.by_host[host].front() != Some(&index))
        {
            return None;
        }
        for host in slot.hosts() {
            self.queues.by_host[host].pop_front();
            self.active.insert(host, slot.clone());
        }
        self.launches += 1;
        let job = Job { plan: self.plan, sites: self.sites, cell: &self.cells[slot.cell], slot: &slot };
        let launch = Launch {
            launch: self.launches,
            attempt: 1,
            round: slot.round,
            repeat: slot.repeat,
            benchmark: job.benchmark().name.clone(),
            variant: self.plan.variants[job.cell.variant].name.clone(),
            each: job.cell.each_name(slot.each),
            place: job.place(),
            stacks: job.stack_keys(),
            at: Timestamp::now(),
        };
        Some((slot, launch))
    }
}
