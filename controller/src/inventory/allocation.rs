//! `--hosts slurm`: the nodes of the job that we run in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fleet_reports::hostlist;

use super::{Host, Transport, hosts_file};

const WORD: &str = "slurm";

/// For `slurm` and `slurm:FILE`, the file if there is one.
pub fn named_by(hosts: &Path) -> Option<Option<PathBuf>> {
    match hosts.to_str()?.strip_prefix(WORD)? {
        "" => Some(None),
        rest => Some(Some(rest.strip_prefix(':')?.into())),
    }
}

/// The `--hosts` that `named_by` reads back.
pub fn name(file: Option<&Path>) -> PathBuf {
    file.map_or(WORD.to_owned(), |file| format!("{WORD}:{}", file.display())).into()
}

pub fn allocated_nodes() -> Result<Vec<String>> {
    let list = std::env::var("SLURM_JOB_NODELIST")
        .context("this is not a Slurm job (there is no SLURM_JOB_NODELIST); run fleetctl inside salloc or sbatch")?;
    hostlist::expand(&list).context("SLURM_JOB_NODELIST")
}

/// `file` gives labels and settings. A node that it does not list has its defaults.
pub fn hosts(file: Option<&Path>) -> Result<Vec<Host>> {
    let nodes = allocated_nodes()?;
    let (listed, defaults) = file.map(hosts_file::read_with_defaults).transpose()?.unwrap_or_default();
    let mut listed: HashMap<_, _> = listed.into_iter().map(|host| (host.name.clone(), host)).collect();
    let host = |name: String| {
        let settings = listed.remove(&name).unwrap_or_else(|| defaults.clone());
        Host { address: name.clone(), name, transport: Transport::Slurm, ..settings }
    };
    Ok(nodes.into_iter().map(host).collect())
}
