//! The `slurm` transport: a job step on each node runs a private agent, which is sent along if the node lacks it.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use fleet_reports::text::last_line;
use tokio::process::Command;
use tokio::sync::{OnceCell, Semaphore};

use super::HostError;
use super::program::Programs;
use super::shell::{Session, Shell};
use super::wrapper::Wrapper;
use crate::inventory::{Host, allocated_nodes};

/// slurmctld makes steps one at a time, and turns away those who crowd it.
static STARTS: Semaphore = Semaphore::const_new(64);

/// What srun needs in order to find the job. Slurm's other variables describe the job's tasks, and would
/// make our step ask for a part of its CPUs and GPUs, or for more than one node has.
const KEPT: [&str; 7] = [
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTER_NAME",
    "SLURM_WORKING_CLUSTER",
    "SLURM_JWT",
];

const STEP: [&str; 12] = [
    "--nodes=1",
    "--ntasks=1",
    "--overlap",
    "--mem=0",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    // Otherwise the node holds output back until a line ends.
    "--unbuffered",
    // The working folder may not exist there.
    "--chdir=/",
    "--job-name=fleet-agent",
    "--quiet",
    "--",
];

const SERVE: &str = concat!(include_str!("receive.sh"), include_str!("slurm.sh"));

#[derive(Default)]
pub struct Allocation {
    /// By node.
    addresses: OnceCell<Result<HashMap<String, String>, String>>,
}

impl Allocation {
    pub fn srun(&self, host: &Host) -> Wrapper {
        let is_slurms = |name: &str| (name.starts_with("SLURM_") || name.starts_with("SRUN_")) && !KEPT.contains(&name);
        let node = format!("--nodelist={}", host.address);
        Wrapper {
            words: ["srun", &node].into_iter().chain(STEP).map(str::to_owned).collect(),
            without: std::env::vars_os()
                .map(|(name, _)| name)
                .filter(|name| is_slurms(&name.to_string_lossy()))
                .collect(),
        }
    }

    /// Also gives the node's address, since its name need not resolve.
    pub async fn start_agent(&self, host: &Host, programs: &Programs) -> Result<(Shell, String), HostError> {
        let addresses = self.addresses.get_or_init(async || addresses().await.map_err(|error| format!("{error:#}")));
        let address =
            addresses.await.as_ref().map_err(|problem| HostError::Unusable(problem.clone()))?.get(&host.address);
        let address = address.ok_or_else(|| {
            HostError::Unusable("it is not in the Slurm job; `--hosts slurm:FILE` takes just those that are".to_owned())
        })?;
        let program = programs.of(host).map_err(|error| HostError::Unusable(format!("{error:#}")))?;
        let _turn = STARTS.acquire().await;
        let mut shell = Session::Wrapped(self.srun(host)).start(&program.script(host, SERVE)).await?;
        if shell.said("wants").is_some() {
            shell = shell.until_ready(&program.bytes).await?;
        }
        Ok((shell, address.clone()))
    }
}

async fn addresses() -> Result<HashMap<String, String>> {
    let nodes = allocated_nodes()?;
    let mut sinfo = Command::new("sinfo");
    sinfo.args(["--all", "--noheader", "--Node", "--format=%N %o"]).env_remove("SINFO_PARTITION");
    let output = sinfo.output().await.context("cannot run sinfo")?;
    ensure!(output.status.success(), last_line(&String::from_utf8_lossy(&output.stderr)).unwrap_or_default());
    let text = String::from_utf8_lossy(&output.stdout);
    let known: HashMap<&str, &str> = text.lines().filter_map(|line| line.trim().split_once(' ')).collect();
    Ok(nodes
        .iter()
        .map(|node| (node.clone(), known.get(node.as_str()).map_or(node.as_str(), |own| own).to_owned()))
        .collect())
}
