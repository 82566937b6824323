//! Turns one end of a launch into a task. Pure, so that a dry run prints what a run sends.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use fleet_proto::env_change::Change;
use fleet_proto::{Cause, Empty, Ended, EnvChange, TaskSpec};
use fleet_reports::event::Place;
use fleet_reports::parse::Rules;
use fleet_reports::text::excerpt;
use humantime::format_duration;

use super::cells::{Cell, Unit};
use super::schedule::{Seat, Slot};
use super::site::{Setting, Site, StackState};
use crate::hardware::probe_request;
use crate::inventory::Transport;
use crate::plan::{Benchmark, Install, Plan, Readiness, evaluate_env};
use crate::template::{Scope, Value};

/// Between SIGTERM and SIGKILL.
pub const GRACE: Duration = Duration::from_secs(5);
const LOOPBACK: &str = "127.0.0.1";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Server,
    Run,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Run => "run",
        }
    }
}

/// A benchmark on one host, under one variant.
pub struct End<'a> {
    pub site: &'a Site,
    pub setting: &'a Setting,
    pub unit: &'a Unit,
    pub each: &'a [(String, Value)],
}

impl End<'_> {
    pub fn full_scope(&self, peer: Option<&Value>, port: Option<&Value>) -> Scope {
        let mut scope = self.unit.scope.clone();
        let given = [("peer", peer), ("port", port)].into_iter().filter_map(|(name, value)| Some((name, value?)));
        for (name, value) in self.each.iter().map(|(name, value)| (name.as_str(), value)).chain(given) {
            scope.set(name, value.clone());
        }
        scope
    }
}

pub struct Command {
    pub text: String,
    pub spec: TaskSpec,
}

impl Command {
    /// The variables that we set, as a shell would show the result.
    pub fn variables(&self) -> BTreeMap<String, Option<String>> {
        let mut variables: BTreeMap<String, Option<String>> = BTreeMap::new();
        for EnvChange { name, change } in &self.spec.env {
            let value = match (change, variables.get(name)) {
                (Some(Change::Set(value)), _) | (Some(Change::Prepend(value)), Some(None)) => Some(value.clone()),
                (Some(Change::Prepend(first)), Some(Some(rest))) => Some(format!("{first}:{rest}")),
                (Some(Change::Prepend(first)), None) => Some(format!("{first}:${name}")),
                _ => None,
            };
            variables.insert(name.clone(), value);
        }
        variables
    }
}

pub fn environment(variables: &BTreeMap<String, Option<String>>) -> impl Iterator<Item = EnvChange> + use<> {
    let change = |(name, value): (String, Option<String>)| EnvChange {
        name,
        change: Some(value.map_or(Change::Unset(Empty {}), Change::Set)),
    };
    variables.clone().into_iter().map(change)
}

pub fn stack_changes(Install { prefix, exports, .. }: &Install) -> impl Iterator<Item = EnvChange> + use<> {
    let paths = [("PATH", format!("{prefix}/bin")), ("LD_LIBRARY_PATH", format!("{prefix}/lib:{prefix}/lib64"))];
    paths
        .into_iter()
        .map(|(name, first)| EnvChange { name: name.to_owned(), change: Some(Change::Prepend(first)) })
        .chain(environment(exports))
}

pub fn render(
    plan: &Plan,
    benchmark: &Benchmark,
    role: Role,
    end: &End,
    peer: Option<&Value>,
    port: Option<&Value>,
) -> Result<Command> {
    let scope = end.full_scope(peer, port);
    let (timeout, idle_timeout) = benchmark.limits(&scope)?;
    let mut spec =
        TaskSpec { grace_ms: GRACE.as_millis() as u64, timeout_ms: timeout.as_millis() as u64, ..TaskSpec::default() };
    let text = match &benchmark.server {
        Some((server, readiness)) if role == Role::Server => {
            // It has the time-out to start listening, and its client then has it again.
            spec.timeout_ms = 2 * spec.timeout_ms + spec.grace_ms;
            spec.watch_port = match readiness {
                Readiness::Output(_) => None,
                Readiness::Port(None) => port.and_then(|port| u32::try_from(port.clone()).ok()),
                Readiness::Port(Some(own)) => match scope.text(own)? {
                    text if scope.is_rehearsal() && text.contains('<') => None,
                    text => Some(
                        text.parse::<u16>().map_err(|_| own.origin.error(format!("`{text}` is not a port")))?.into(),
                    ),
                },
            };
            scope.shell(server)?
        }
        _ => {
            spec.idle_timeout_ms = idle_timeout.unwrap_or_default().as_millis() as u64;
            scope.shell(&benchmark.run)?
        }
    };
    spec.env.extend(environment(&end.site.host.env));
    spec.env.extend(end.setting.needed(&benchmark.needs).flat_map(|(_, stack)| stack_changes(&stack.install)));
    if let Some(facts) = &end.site.facts {
        spec.env.extend(environment(&end.unit.binding.visibility(facts)));
        spec.cpus = end.unit.binding.cpus(facts);
    }
    spec.env.extend(environment(&evaluate_env(&plan.env, &end.unit.outer)?));
    spec.env.extend(environment(&evaluate_env(&benchmark.env, &scope)?));
    // With -e, a line that fails cannot hide behind a later one that does not.
    spec.argv = vec!["/bin/sh".to_owned(), "-ec".to_owned(), text.clone()];
    Ok(Command { text: text.trim().to_owned(), spec })
}

/// A scheduled launch, with all that it takes to write its commands.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub plan: &'a Plan,
    pub sites: &'a [Site],
    pub cell: &'a Cell,
    pub slot: &'a Slot,
}

impl<'a> Job<'a> {
    pub fn benchmark(&self) -> &'a Benchmark {
        &self.plan.benchmarks[self.cell.benchmark]
    }

    fn seat(&self, role: Role) -> Seat {
        self.slot.seats[if role == Role::Server { self.slot.seats.len() - 1 } else { 0 }]
    }

    pub fn site_of(&self, role: Role) -> usize {
        self.seat(role).site
    }

    pub fn end(&self, role: Role) -> End<'a> {
        let Seat { site, unit } = self.seat(role);
        let (unit, site) = (&self.cell.units[site][unit], &self.sites[site]);
        let unit = unit.reversed.as_deref().filter(|_| role == Role::Server).unwrap_or(unit);
        End {
            site,
            unit,
            setting: site.settings[self.cell.variant].as_ref().expect("it has a unit"),
            each: &self.cell.each[self.slot.each],
        }
    }

    /// The other end's address, as this end must write it.
    fn peer(&self, role: Role) -> Option<Value> {
        let other = self.site_of(if role == Role::Server { Role::Run } else { Role::Server });
        let (own, other) = (&self.sites[self.site_of(role)], &self.sites[other]);
        let both_local = [own, other].iter().all(|site| site.host.transport == Transport::Local)
            && other.host.peer_address.is_none();
        match self.slot.seats.len() {
            1 => self.benchmark().server.is_some().then(|| LOOPBACK.into()),
            _ => Some(if both_local { LOOPBACK } else { &other.peer_address }.into()),
        }
    }

    pub fn command(&self, role: Role, port: &Value) -> Result<Command> {
        let (benchmark, end) = (self.benchmark(), self.end(role));
        let mut command =
            render(self.plan, benchmark, role, &end, self.peer(role).as_ref(), benchmark.uses_port.then_some(port))?;
        // One watcher for each host is enough, and a server outlasts its client.
        let watches = role == Role::Server || benchmark.server.is_none() || self.slot.seats.len() > 1;
        command.spec.telemetry = (self.plan.telemetry && watches).then(|| probe_request(&end.site.host));
        Ok(command)
    }

    pub fn rules(&self) -> Result<Rules> {
        self.benchmark()
            .reading
            .rules(&self.end(Role::Run).full_scope(None, None), &self.cell.each_name(self.slot.each))
    }

    pub fn place(&self) -> Place {
        let names = |role| {
            let End { site, unit, .. } = self.end(role);
            (site.host.name.clone(), site.facts.as_ref().map(|facts| unit.binding.names(facts)).unwrap_or_default())
        };
        let (host, (device, peer_device)) = names(Role::Run);
        let (peer, peer_device) = match self.slot.seats.len() {
            1 if peer_device.is_empty() => Default::default(),
            1 => (host.clone(), peer_device),
            _ => (names(Role::Server).0, names(Role::Server).1.0),
        };
        Place { host, device, peer, peer_device }
    }

    pub fn stack_keys(&self) -> BTreeMap<String, String> {
        let stacks = self.end(Role::Run).setting.needed(&self.benchmark().needs);
        let key = |state: &StackState| if let StackState::Found { key, .. } = state { Some(key.clone()) } else { None };
        stacks.filter_map(|(index, stack)| Some((self.plan.stacks[index].name.clone(), key(&stack.state)?))).collect()
    }
}

/// Completes a sentence that starts with the task.
pub fn describe_ending(ended: &Ended, spec: &TaskSpec) -> String {
    let time = |ms: u64| format_duration(Duration::from_millis(ms));
    match ended.cause() {
        Cause::Exited => format!("exited with status {}", ended.code),
        Cause::Signalled => format!("was killed by signal {}", ended.code),
        Cause::TimedOut => format!("timed out after {}", time(spec.timeout_ms)),
        Cause::Idle => format!("printed nothing for {}", time(spec.idle_timeout_ms)),
        Cause::Cancelled => "was stopped".to_owned(),
        Cause::NotStarted => format!("did not start: {}", excerpt(&ended.detail)),
        Cause::Abandoned => format!("was cut short: {}", excerpt(&ended.detail)),
    }
}
