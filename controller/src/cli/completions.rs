use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;

use super::Cli;
use super::output::Destination;
use crate::exit::Exit;

/// Print completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl completions bash --output fleetctl.bash")]
pub struct Completions {
    /// The shell that they are for
    shell: clap_complete::Shell,
    #[command(flatten)]
    destination: Destination,
}

impl Completions {
    pub fn run(self) -> Result<Exit> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "fleetctl", &mut script);
        self.destination.write(|out| Ok(out.write_all(&script)?))?;
        Ok(Exit::Pass)
    }
}
