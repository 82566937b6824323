//! The `slurm` transport: a job step on each node runs a private agent, which is sent along if the node lacks it.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use fleet_reports::hostlist;
use fleet_reports::text::last_line;
use regex::Regex;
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

const STEP: [&str; 13] = [
    "--nodes=1",
    "--ntasks=1",
    "--overlap",
    "--mem=0",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    // A login node's limit on locked memory is too low for RDMA.
    "--propagate=NONE",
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
    nodes: OnceCell<Result<HashMap<String, Node>, String>>,
}

struct Node {
    /// Its name need not resolve.
    address: String,
    /// How many the job has there.
    gpus: u32,
}

impl Allocation {
    async fn node(&self, host: &Host) -> Result<&Node, HostError> {
        let nodes = self.nodes.get_or_init(async || nodes().await.map_err(|error| format!("{error:#}"))).await;
        nodes.as_ref().map_err(|problem| HostError::Unusable(problem.clone()))?.get(&host.address).ok_or_else(|| {
            HostError::Unusable("it is not in the Slurm job; `--hosts slurm:FILE` takes just those that are".to_owned())
        })
    }

    pub async fn srun(&self, host: &Host) -> Result<Session, HostError> {
        // A step that names no GPUs gets the job's request, which may be for one task or for all nodes.
        let gpus = Some(self.node(host).await?.gpus).filter(|&gpus| gpus > 0).map(|gpus| format!("--gres=gpu:{gpus}"));
        let words = ["srun".to_owned(), format!("--nodelist={}", host.address)].into_iter().chain(gpus);
        let is_slurms = |name: &str| (name.starts_with("SLURM_") || name.starts_with("SRUN_")) && !KEPT.contains(&name);
        Ok(Session::Wrapped(Wrapper {
            words: words.chain(STEP.map(str::to_owned)).collect(),
            without: std::env::vars_os()
                .map(|(name, _)| name)
                .filter(|name| is_slurms(&name.to_string_lossy()))
                .collect(),
        }))
    }

    /// Also gives the node's address.
    pub async fn start_agent(&self, host: &Host, programs: &Programs) -> Result<(Shell, String), HostError> {
        let session = self.srun(host).await?;
        let program = programs.of(host).map_err(HostError::unusable)?;
        let _turn = STARTS.acquire().await;
        let mut shell = session.start(&program.script(host, SERVE)).await?;
        if shell.said("wants").is_some() {
            shell = shell.until_ready(&program.bytes).await?;
        }
        Ok((shell, self.node(host).await?.address.clone()))
    }
}

async fn ask(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).env_remove("SINFO_PARTITION").output().await;
    let output = output.with_context(|| format!("cannot run {program} (Slurm's commands must be in PATH)"))?;
    ensure!(
        output.status.success(),
        "{program}: {}; check that the job is still running",
        last_line(&String::from_utf8_lossy(&output.stderr)).unwrap_or_default()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

async fn nodes() -> Result<HashMap<String, Node>> {
    let names = allocated_nodes()?;
    let job =
        std::env::var("SLURM_JOB_ID").context("there is no SLURM_JOB_ID; run fleetctl inside salloc or sbatch")?;
    let addresses = ask("sinfo", &["--all", "--noheader", "--Node", "--format=%N %o"]).await?;
    let addresses: HashMap<&str, &str> = addresses.lines().filter_map(|line| line.trim().split_once(' ')).collect();
    let gpus = gpus_by_node(&ask("scontrol", &["--details", "show", "job", &job]).await?)?;
    let node = |name: &String| Node {
        address: addresses.get(name.as_str()).copied().unwrap_or(name).to_owned(),
        gpus: gpus.get(name).copied().unwrap_or(0),
    };
    Ok(names.iter().map(|name| (name.clone(), node(name))).collect())
}

pub fn gpus_by_node(job: &str) -> Result<HashMap<String, u32>> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^ +Nodes=(\S+) .*GRES=(\S*)").expect("valid"));
    static GPUS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?:^|,)gpu(?::[^:,(]+)?:(\d+)\(").expect("valid"));
    let mut by_node = HashMap::new();
    for line in LINE.captures_iter(job) {
        let gpus = GPUS.captures_iter(&line[2]).filter_map(|kind| kind[1].parse().ok()).fold(0, u32::saturating_add);
        by_node.extend(hostlist::expand(&line[1])?.into_iter().map(|node| (node, gpus)));
    }
    Ok(by_node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gpus_of_every_type_are_counted_on_each_node() {
        let job = "   NumNodes=4 NumCPUs=8\n     Nodes=n[1-2] CPU_IDs=0-1 Mem=0 GRES=gpu:2(IDX:0,3)\n     \
                   Nodes=n3 CPU_IDs=0 Mem=0 GRES=nic:1(IDX:0),gpu:h100:4(IDX:0-3),gpu:1g.10gb:3(IDX:4-6)\n     \
                   Nodes=n4 CPU_IDs=0 Mem=0 GRES=\n";
        let gpus = gpus_by_node(job).unwrap();
        assert_eq!(["n1", "n2", "n3", "n4"].map(|node| gpus[node]), [2, 2, 7, 0]);
    }
}
