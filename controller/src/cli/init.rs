use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::output::note;
use crate::exit::Exit;
use crate::library::{HOSTS_EXAMPLE, PLANS};

/// Write a commented hosts.yaml and the shipped plans, overwriting nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl init && fleetctl run plans/quickstart.yaml")]
pub struct Init {
    /// The folder to write in
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<Exit> {
        let plans = PLANS.files().map(|plan| (Path::new("plans").join(plan.path()), plan.contents()));
        for (name, contents) in [("hosts.yaml".into(), HOSTS_EXAMPLE.as_bytes())].into_iter().chain(plans) {
            let path = self.folder.join(&name);
            let created = create(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
            note(&format!("{} {}", if created { "wrote" } else { "kept " }, name.display()));
        }
        note(
            "Try `fleetctl run plans/quickstart.yaml`. For a cluster, list its hosts in\nhosts.yaml and run `fleetctl deploy --hosts hosts.yaml`.",
        );
        Ok(Exit::Pass)
    }
}

fn create(path: &Path, contents: &[u8]) -> std::io::Result<bool> {
    path.parent().map(fs::create_dir_all).transpose()?;
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(contents).map(|()| true),
    }
}
