use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use super::Cli;
use crate::exit::Exit;

/// Write the man pages into a folder
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl man man1 && man man1/fleetctl-run.1")]
pub struct Man {
    /// It is made if need be
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> Result<Exit> {
        let write = |command| {
            std::fs::create_dir_all(&self.folder)?;
            clap_mangen::generate_to(command, &self.folder)
        };
        [Cli::command(), fleet_agent::command_line()]
            .into_iter()
            .try_for_each(write)
            .with_context(|| format!("cannot write in {}", self.folder.display()))?;
        Ok(Exit::Pass)
    }
}
