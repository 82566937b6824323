use std::io::Write;

use anyhow::Result;

use super::ConfigArgs;
use super::output::Destination;
use crate::exit::Exit;
use crate::schema::{self, Kind};

/// Print a JSON Schema, with which an editor completes and checks a file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl schema plan --output plan.schema.json")]
pub struct Schema {
    /// The kind of file
    #[arg(value_enum, default_value = "plan")]
    kind: Kind,
    #[command(flatten)]
    configs: ConfigArgs,
    #[command(flatten)]
    destination: Destination,
}

impl Schema {
    pub fn run(self) -> Result<Exit> {
        let schema = schema::of(self.kind, &self.configs.library(None)?)?;
        self.destination.write(|out| Ok(writeln!(out, "{schema:#}")?))?;
        Ok(Exit::Pass)
    }
}
