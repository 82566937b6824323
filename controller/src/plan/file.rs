//! The keys of a plan, as written. A definition in configs/ has the same form as an entry in a plan.

use std::path::PathBuf;

use fleet_reports::event::Better;
use indexmap::IndexMap;
use serde::Deserialize;

use super::Param;
use super::source::SourceKeys;
use crate::template::{Data, Template};
use crate::yaml::{Located, OneOrMany};

/// A null value unsets the variable.
pub type Env = IndexMap<String, Data>;
pub type Vars = IndexMap<String, Data>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PlanFile {
    pub name: Option<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    pub matrix: IndexMap<String, Located<Axis>>,
    pub vars: Vars,
    pub repeat: Option<Located<u32>>,
    pub env: Env,
    pub secrets: Vec<String>,
    pub check: bool,
    pub limits: Option<PathBuf>,
    pub telemetry: Option<bool>,
    pub compiler_cache: Option<CompilerCache>,
    pub container: Option<Template>,
    pub allow_system_changes: bool,
    #[serde(alias = "accept_licenses")]
    pub accept_licences: Vec<String>,
    pub stacks: Vec<Located<StackKeys>>,
    pub benchmarks: Vec<Located<BenchmarkKeys>>,
}

#[derive(Deserialize)]
pub enum Axis {
    Text(String),
    List(Vec<String>),
    /// Named values that carry vars.
    Map(IndexMap<String, Vars>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StackKeys {
    pub name: Option<String>,
    pub description: Option<String>,
    pub uses: Option<Template>,
    pub params: IndexMap<String, Located<Param>>,
    pub with: Vars,
    pub when: Option<Template>,
    pub needs: Option<OneOrMany<Template>>,
    pub build_needs: Option<OneOrMany<Template>>,
    pub prefix: Option<Template>,
    pub installs_to: Option<Template>,
    pub container: Option<Template>,
    pub licence: Option<Template>,
    pub toolchain: Option<String>,
    pub missing: Option<Template>,
    pub paths: Option<OneOrMany<String>>,
    pub env: Env,
    pub check: Option<Template>,
    pub source: Option<Located<SourceKeys>>,
    pub sources: IndexMap<String, Located<SourceKeys>>,
    pub patches: Vec<Data>,
    pub programs: Vec<Data>,
    pub headers: Vec<Data>,
    pub build_env: Env,
    pub steps: Vec<StepKeys>,
    pub memory_per_job: Option<Template>,
    pub timeout: Option<Template>,
    pub compiler_cache: Option<CompilerCache>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepKeys {
    pub name: String,
    pub run: Template,
    pub when: Option<Template>,
    #[serde(default)]
    pub network: bool,
    #[serde(default)]
    pub system: bool,
}

#[derive(Clone, Copy, Deserialize, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum CompilerCache {
    None,
    Ccache,
    Sccache,
}

impl CompilerCache {
    pub fn program(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Ccache => Some("ccache"),
            Self::Sccache => Some("sccache"),
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Launcher {
    #[default]
    Direct,
    Mpi,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BenchmarkKeys {
    pub name: Option<String>,
    pub description: Option<String>,
    pub uses: Option<Template>,
    pub params: IndexMap<String, Located<Param>>,
    pub with: Vars,
    pub when: Option<Template>,
    pub needs: Option<OneOrMany<Template>>,
    pub from_stack: Option<OneOrMany<String>>,
    pub requires: Option<Requires>,
    pub placement: Option<Placement>,
    pub concurrent: Option<bool>,
    pub rails: Option<bool>,
    pub both_ways: Option<bool>,
    pub tolerance: Option<Template>,
    pub expect: IndexMap<String, Located<ExpectKeys>>,
    pub within: Option<OneOrMany<Template>>,
    pub across: Option<Template>,
    pub repeat: Option<Located<u32>>,
    pub each: Option<Vars>,
    pub env: Env,
    pub server: Option<Template>,
    pub ready: Option<Located<Ready>>,
    pub run: Option<Template>,
    pub discover: IndexMap<String, Template>,
    pub container: Option<Template>,
    pub mounts: Option<OneOrMany<Template>>,
    pub launcher: Option<Launcher>,
    pub ranks_per_host: Option<Template>,
    pub mpi_args: Option<Data>,
    pub group_size: Option<Located<u32>>,
    pub signature: Option<Template>,
    pub timeout: Option<Template>,
    pub idle_timeout: Option<Template>,
    pub parser: Option<Template>,
    pub metrics: Option<Vec<Located<MetricKeys>>>,
    pub expect_sizes: Option<Data>,
    pub must_match: Option<OneOrMany<Template>>,
    pub fail_on: Option<OneOrMany<Template>>,
    pub incomplete_on: Option<OneOrMany<Template>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placement {
    #[default]
    Host,
    Gpu,
    Nic,
    GpuPairs,
    Pairs,
    AllPairs,
    Scan,
    Groups,
    Fleet,
}

impl Placement {
    pub fn joins_hosts(self) -> bool {
        self.pairs_hosts() || matches!(self, Self::Groups | Self::Fleet)
    }

    pub fn pairs_hosts(self) -> bool {
        self == Self::Pairs || self.localises()
    }

    pub fn localises(self) -> bool {
        matches!(self, Self::AllPairs | Self::Scan)
    }

    pub fn is_by_device(self) -> bool {
        matches!(self, Self::Gpu | Self::Nic | Self::GpuPairs)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectKeys {
    pub min: Option<Template>,
    pub max: Option<Template>,
    pub size: Option<Template>,
}

#[derive(Deserialize)]
pub enum Requires {
    Text(Template),
    List(Vec<Template>),
    /// Each condition with what to say where it does not hold.
    Map(IndexMap<String, Located<String>>),
}

impl Requires {
    pub fn with_reasons(self) -> Vec<(Template, String)> {
        let plain = |condition: Template| (condition.clone(), format!("it requires `{}`", condition.value));
        match self {
            Self::Text(condition) => vec![plain(condition)],
            Self::List(conditions) => conditions.into_iter().map(plain).collect(),
            Self::Map(reasons) => reasons
                .into_iter()
                .map(|(value, reason)| (Template { origin: reason.origin, value }, reason.value))
                .collect(),
        }
    }
}

#[derive(Deserialize)]
pub enum Ready {
    /// A regex for the server's output.
    Text(String),
    Map(ReadyPort),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadyPort {
    pub port: Template,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MetricKeys {
    pub name: String,
    #[serde(default)]
    pub unit: String,
    pub better: Better,
    pub regex: Option<Template>,
    pub json: Option<Template>,
    pub table: Option<super::metrics::TableKeys>,
    pub when: Option<Template>,
    pub size_bytes: Option<Data>,
    pub case: Option<Template>,
    #[serde(default)]
    pub optional: bool,
}
