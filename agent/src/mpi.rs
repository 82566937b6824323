//! Starts the real mpirun, with a remote shell that asks the controller instead of using SSH.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, bail};
use fleet_proto::record::Kind;
use fleet_proto::{RANK_COMMAND_VARIABLE, RemoteCommand};

use crate::task::{BELL, is_schedulers, journal, own_folder, own_variables};

#[derive(clap::Args)]
pub struct Mpirun {
    /// ADDRESS:RANKS for each host, this one first
    #[arg(long, required = true, value_delimiter = ',')]
    hosts: Vec<String>,
    /// More arguments for mpirun
    #[arg(last = true)]
    arguments: Vec<String>,
}

impl Mpirun {
    pub fn exec(self) -> Result<()> {
        let version = Command::new("mpirun")
            .arg("--version")
            .output()
            .context("cannot run mpirun; install Open MPI, or give the benchmark the `openmpi` stack")?;
        let version = String::from_utf8_lossy(&[version.stdout, version.stderr].concat()).into_owned();
        let major = version.lines().find_map(|line| {
            line.split_once("(Open MPI) ").or(line.split_once("(OpenRTE) "))?.1.split('.').next()?.parse::<u32>().ok()
        });
        let (flag, launcher) = match major {
            Some(5..) => ("--prtemca", "ssh"),
            Some(4) => ("--mca", "rsh"),
            _ => {
                bail!(
                    "mpirun must be Open MPI 4.1 or later (the `openmpi` stack gives one), and says: {}",
                    version.lines().next().unwrap_or_default()
                )
            }
        };
        let own_program =
            std::env::var("FLEET_AGENT").context("cannot read FLEET_AGENT (fleetctl sets it in each task)")?;
        // Every host's daemon insists that the first word exists there.
        let remote_shell = format!("/usr/bin/env {} remote-shell", own_program);
        let (agent, no_tree) = (format!("plm_{launcher}_agent"), format!("plm_{launcher}_no_tree_spawn"));
        let ranks: u32 = self.hosts.iter().filter_map(|host| host.rsplit(':').next()?.parse::<u32>().ok()).sum();

        let mut mpirun = Command::new("mpirun");
        mpirun.args([flag, "plm", launcher, flag, &agent, &remote_shell, flag, &no_tree, "1"]);
        // Otherwise a remote daemon would fork away from its supervisor's leader, and be ended as a leftover.
        mpirun.args([
            "--leave-session-attached",
            "--allow-run-as-root",
            "-H",
            &self.hosts.join(","),
            "-np",
            &ranks.to_string(),
        ]);
        if major == Some(4) {
            mpirun.args(["--mca", "routed", "direct"]);
        }
        // The task is bound already, where it should be.
        if !self.arguments.iter().any(|argument| argument.contains("-bind-to") || argument.contains("-map-by")) {
            mpirun.args(["--bind-to", "none"]);
        }
        // A plan may tune PMIx itself.
        for (name, _) in own_variables().filter(|(name, _)| is_schedulers(name) && !name.starts_with("PMIX_MCA_")) {
            mpirun.env_remove(name);
        }
        // Each host's daemon has that host's own command in its environment.
        Err(mpirun
            .args(self.arguments)
            .args(["/bin/sh", "-ec", &format!("eval \"${RANK_COMMAND_VARIABLE}\"")])
            .exec()
            .into())
    }
}

/// Stands where `ssh` would. The words are shell text.
pub fn remote_shell(host: String, words: &[String]) -> Result<()> {
    let request = RemoteCommand { host, text: words.join(" ") };
    let task = own_folder()?;
    journal::Writer::open(&task)?.append(Kind::RemoteCommand(request))?;
    Ok(std::fs::write(task.join(BELL), ".")?)
}
