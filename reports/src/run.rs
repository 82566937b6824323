//! A run as its events describe it. The live loop and a reader of the store build it in the same way.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use crate::event::{
    BuildRecord, Event, Figure, HostRecord, Launch, LaunchResult, LostHost, Manifest, Method, Omission, Outcome,
    StackRecord,
};

use crate::finding::{Finding, Kind};

pub struct Run {
    pub manifest: Manifest,
    pub hosts: IndexMap<String, HostRecord>,
    pub lost: Vec<LostHost>,
    pub checks: Vec<Finding>,
    pub stacks: Vec<StackRecord>,
    pub builds: Vec<BuildRecord>,
    pub methods: Vec<Method>,
    pub skipped: Vec<Omission>,
    pub unmeasured: Vec<Omission>,
    /// By launch and attempt.
    pub attempts: BTreeMap<(u64, u32), Attempt>,
    pub state: State,
    pub ended: Option<Timestamp>,
}

pub struct Attempt {
    pub launch: Launch,
    pub result: Option<LaunchResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Running,
    Finished,
    Interrupted,
    /// Its controller died.
    Unfinished,
}

impl State {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Interrupted => "interrupted",
            Self::Unfinished => "unfinished",
        }
    }
}

impl Attempt {
    pub fn outcome(&self) -> Option<Outcome> {
        self.result.as_ref().map(|result| result.outcome)
    }

    pub fn reason(&self) -> &str {
        self.result.as_ref().and_then(|result| result.reason.as_deref()).unwrap_or_default()
    }
}

impl Run {
    pub fn new(manifest: Manifest) -> Self {
        Self {
            manifest,
            hosts: IndexMap::new(),
            lost: Vec::new(),
            checks: Vec::new(),
            stacks: Vec::new(),
            builds: Vec::new(),
            methods: Vec::new(),
            skipped: Vec::new(),
            unmeasured: Vec::new(),
            attempts: BTreeMap::new(),
            state: State::Running,
            ended: None,
        }
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Host(host) => drop(self.hosts.insert(host.name.clone(), host)),
            Event::HostLost(lost) => self.lost.push(lost),
            Event::Checked(finding) => self.checks.push(finding),
            Event::Stack(stack) => self.stacks.push(stack),
            Event::Applies(method) => self.methods.push(method),
            Event::Skipped(omission) => self.skipped.push(omission),
            Event::Unmeasured(omission) => self.unmeasured.push(omission),
            Event::Built(build) => self.builds.push(build),
            Event::Scheduled { .. } | Event::Building { .. } => {}
            Event::Started(launch) => {
                drop(self.attempts.insert((launch.launch, launch.attempt), Attempt { launch, result: None }))
            }
            Event::Finished(result) => {
                if let Some(attempt) = self.attempts.get_mut(&(result.launch, result.attempt)) {
                    attempt.result = Some(result);
                }
            }
            Event::Closed { at, interrupted } => {
                self.state = if interrupted { State::Interrupted } else { State::Finished };
                self.ended = Some(at);
            }
        }
    }

    /// Each launch's last attempt, which is the one that counts.
    pub fn launches(&self) -> impl Iterator<Item = &Attempt> {
        let is_last = |&(launch, attempt): &(u64, u32)| !self.attempts.contains_key(&(launch, attempt + 1));
        self.attempts.iter().filter(move |(key, _)| is_last(key)).map(|(_, attempt)| attempt)
    }

    /// The figures of launches that passed.
    pub fn measurements(&self) -> impl Iterator<Item = (&Launch, &Figure)> {
        let passed = self.launches().filter_map(|attempt| Some((&attempt.launch, attempt.result.as_ref()?)));
        let passed = passed.filter(|(_, result)| result.outcome == Outcome::Passed);
        passed.flat_map(|(launch, result)| result.figures.iter().map(move |figure| (launch, figure)))
    }

    pub fn hardware_of(&self, host: &str) -> &str {
        self.hosts.get(host).map_or("", |host| &host.hardware)
    }

    /// Adds what a return form asks for about the finding's device.
    pub fn identify(&self, finding: Finding) -> Finding {
        let facts = finding.host.as_ref().and_then(|host| self.hosts.get(host)).map(|host| &host.facts);
        let named = |list: &str| {
            facts?[list].as_array()?.iter().find(|device| device["name"].as_str() == finding.device.as_deref())
        };
        let Some((kind, device)) =
            named("gpus").map(|gpu| (Kind::Gpu, gpu)).or(named("nics").map(|nic| (Kind::Nic, nic)))
        else {
            return finding;
        };
        let text = |keys: &[&str]| keys.iter().find_map(|key| device[key].as_str()).map(str::to_owned);
        let kind = if finding.kind == Kind::Host { kind } else { finding.kind };
        Finding {
            kind,
            model: text(&["model", "family"]),
            pci: text(&["pci"]),
            serial: text(&["serial", "uuid", "guid"]),
            ..finding
        }
    }

    pub fn seconds(&self) -> Option<f64> {
        self.ended.map(|ended| ended.duration_since(self.manifest.started).as_secs_f64())
    }
}
