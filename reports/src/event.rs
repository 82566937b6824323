//! The stored format of a run: its manifest and the events of its journal.
//!
//! Every later release must open what these types wrote. Add fields with defaults, and raise
//! `FORMAT` for anything that an older release would misread.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::finding::Finding;

/// 2 added packed figures, and resuming.
pub const FORMAT: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub id: String,
    pub label: Option<String>,
    pub name: String,
    pub started: Timestamp,
    pub fleetctl: String,
    pub hosts: Vec<String>,
    pub benchmarks: Vec<String>,
    pub variants: Vec<Variant>,
    /// What the controller needs to run this again. Reports do not look inside.
    pub source: serde_json::Value,
}

/// A value for each axis of the matrix.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Variant(pub IndexMap<String, String>);

impl Variant {
    /// As in `rocm=7.13,backend=gda`.
    pub fn name(&self) -> String {
        self.name_without(&[])
    }

    pub fn name_without(&self, axes: &[&str]) -> String {
        let kept = self.0.iter().filter(|(axis, _)| !axes.contains(&axis.as_str()));
        kept.map(|(axis, value)| format!("{axis}={value}")).collect::<Vec<_>>().join(",")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Host(HostRecord),
    HostLost(LostHost),
    /// From the health checks that a plan asked for, or from getting ready to build.
    Checked(Finding),
    Stack(StackRecord),
    /// A step of a build has started.
    Building {
        stack: String,
        host: String,
        step: String,
    },
    Built(BuildRecord),
    Applies(Method),
    /// A host lacks what the benchmark requires. That is no fault.
    Skipped(Omission),
    /// A measurement that was asked for could not be made.
    Unmeasured(Omission),
    /// How much is left to launch. Sent again when a lost host changes the schedule.
    Scheduled {
        launches: u64,
        rounds: u32,
    },
    /// What the values of `Packed` stand for.
    Columns(Vec<Column>),
    Started(Launch),
    Finished(LaunchResult),
    /// What the run's sources and images were found to be, in terms that only the controller reads.
    Pinned(BTreeMap<String, serde_json::Value>),
    /// A controller has taken the run up again, and says anew what stands in its way.
    Resumed {
        at: Timestamp,
    },
    Closed {
        at: Timestamp,
        interrupted: bool,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostRecord {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    /// Figures are compared only within one kind of hardware.
    pub hardware: String,
    /// What a comparison lists when it differs between the sides: kernel, driver, firmware.
    pub traits: BTreeMap<String, String>,
    pub facts: serde_json::Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LostHost {
    pub host: String,
    /// Completes a sentence that starts with the host's name.
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StackRecord {
    pub name: String,
    pub variant: String,
    pub host: String,
    /// With links resolved.
    pub prefix: String,
    /// Changes when the install does. Absent if the stack is not usable on this host.
    pub key: Option<String>,
    pub problem: Option<String>,
    /// Of a stack that we built: each source as it was resolved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
}

/// One key's build, or the fact that it was not needed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BuildRecord {
    pub stack: String,
    pub key: String,
    pub variants: Vec<String>,
    /// Where it was built. Absent if it came from a cache.
    pub host: Option<String>,
    pub steps: Vec<StepRecord>,
    /// The first error of the last step, if that failed.
    pub error: Option<String>,
    /// Relative to the run's folder.
    pub log: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepRecord {
    pub name: String,
    pub seconds: f64,
}

/// A benchmark applies to a variant, and measures it in this way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Method {
    pub benchmark: String,
    pub variant: String,
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Omission {
    pub benchmark: String,
    pub variant: String,
    pub host: String,
    pub reason: String,
}

/// One attempt at a launch. It is journalled before any of its tasks is sent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launch {
    pub launch: u64,
    pub attempt: u32,
    pub round: u32,
    pub repeat: u32,
    pub benchmark: String,
    pub variant: String,
    /// Which of a benchmark's `each` values this is, as in `size=8`.
    pub each: String,
    pub place: Place,
    /// Of a launch on more than two hosts, all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub group: Vec<String>,
    pub stacks: BTreeMap<String, String>,
    /// By metric.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub expect: BTreeMap<String, Bounds>,
    /// What is published for this hardware, where the plan expects nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub floors: Vec<Floor>,
    /// The fraction by which it may trail the others of its `kin`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kin: String,
    /// It is one of the pairs from which faults are localised.
    #[serde(default)]
    pub localised: bool,
    /// Which step of a scan's search asked for it. 0 is the schedule itself.
    #[serde(default)]
    pub follow_up: u32,
    /// The run that made it, if `--retry` carried it over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub carried_from: Option<String>,
    pub at: Timestamp,
}

/// What a plan expects of a metric, in our units.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub size_bytes: Option<u64>,
}

impl Bounds {
    pub fn holds_at(&self, size_bytes: Option<u64>) -> bool {
        self.size_bytes.is_none() || self.size_bytes == size_bytes
    }
}

/// The worst that a sound part gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Floor {
    pub metric: String,
    /// Each must be a part of the figure's case.
    pub case: Vec<String>,
    /// The first and last size at which it holds.
    pub sizes: (u64, u64),
    pub value: f64,
    pub source: String,
}

/// Where a figure was measured. A part that does not apply is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub host: String,
    pub device: String,
    pub peer: String,
    pub peer_device: String,
}

impl std::fmt::Display for Place {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let end = |host: &str, device: &str| format!("{host} {device}").trim().to_owned();
        out.write_str(&end(&self.host, &self.device))?;
        if self.peer.is_empty() { Ok(()) } else { write!(out, " → {}", end(&self.peer, &self.peer_device)) }
    }
}

/// A launch's figures arrive in the same event as its outcome, so they count once or not at all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchResult {
    pub launch: u64,
    pub attempt: u32,
    pub outcome: Outcome,
    /// That of a lost launch starts with `HOST ` or `on HOST `, where the host is known.
    pub reason: Option<String>,
    pub tasks: Vec<TaskRecord>,
    pub figures: Vec<Figure>,
    #[serde(default, skip_serializing_if = "Packed::is_empty")]
    pub packed: Packed,
    pub at: Timestamp,
}

/// A figure that thousands of imported hosts have, named once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub benchmark: String,
    pub metric: String,
    pub device: String,
    pub better: Better,
}

/// Values for some of the run's columns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Packed {
    spans: Vec<Range<u32>>,
    values: Vec<f64>,
}

impl Packed {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> {
        self.spans.iter().cloned().flatten().map(|column| column as usize).zip(self.values.iter().copied())
    }
}

impl FromIterator<(usize, f64)> for Packed {
    fn from_iter<I: IntoIterator<Item = (usize, f64)>>(cells: I) -> Self {
        let mut packed = Self::default();
        for (column, value) in cells {
            let column = column as u32;
            match packed.spans.last_mut().filter(|span| span.end == column) {
                Some(span) => span.end += 1,
                None => packed.spans.push(column..column + 1),
            }
            packed.values.push(value);
        }
        packed
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    /// A host or its agent went away. Says nothing about the benchmark or the partner.
    Lost,
    Cancelled,
    /// Imported output that is cut short, or has no figure.
    #[default]
    Incomplete,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Lost => "lost",
            Self::Cancelled => "cancelled",
            Self::Incomplete => "incomplete",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TaskRecord {
    pub role: String,
    pub host: String,
    pub command: String,
    /// Only what we set. `None` is a variable that we unset.
    pub env: BTreeMap<String, Option<String>>,
    /// How it ended, in words.
    pub ending: String,
    pub seconds: f64,
    /// Output past the limit, which the log lacks.
    pub dropped_bytes: u64,
    #[serde(default, skip_serializing_if = "TelemetryRecord::is_empty")]
    pub telemetry: TelemetryRecord,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TelemetryRecord {
    pub devices: Vec<DeviceRecord>,
    pub kernel_errors: Vec<KernelRecord>,
}

impl TelemetryRecord {
    pub fn has_fault(&self) -> bool {
        self.kernel_errors.iter().any(|error| error.is_fault)
            || self.devices.iter().any(|seen| seen.counters.contains_key("ecc_uncorrected"))
    }

    fn is_empty(&self) -> bool {
        self.devices.is_empty() && self.kernel_errors.is_empty()
    }
}

/// One GPU or NIC while one task ran.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeviceRecord {
    pub device: String,
    pub samples: u32,
    pub max_temperature_c: Option<f64>,
    pub mean_power_w: Option<f64>,
    pub mean_clock_mhz: Option<f64>,
    /// The fraction of the samples.
    pub throttled: Option<f64>,
    pub throttle_reasons: Vec<String>,
    /// Those that rose, and by how much.
    pub counters: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelRecord {
    pub device: Option<String>,
    pub text: String,
    /// Of the hardware, and not of the program.
    pub is_fault: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub metric: String,
    pub case: String,
    pub size_bytes: Option<u64>,
    pub value: f64,
    pub unit: String,
    pub better: Better,
    /// The step of the last digit that the tool printed, in `unit`.
    pub resolution: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Better {
    Higher,
    Lower,
    /// Shown, and never judged.
    None,
}

impl Better {
    pub const ALL: [Self; 3] = [Self::Higher, Self::Lower, Self::None];

    /// What turns a change into a gain.
    pub fn sign(self) -> f64 {
        match self {
            Self::Higher => 1.0,
            Self::Lower => -1.0,
            Self::None => 0.0,
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Higher => "higher",
            Self::Lower => "lower",
            Self::None => "none",
        }
    }
}
