use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::output::note;
use crate::exit::Exit;
use crate::library::{HOSTS_EXAMPLE, Library, PLANS};
use crate::schema::{self, Kind};

/// Write a commented hosts.yaml, the shipped plans and their schemas, overwriting nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl init && fleetctl run plans/quickstart.yaml")]
pub struct Init {
    /// The folder to write in
    #[arg(default_value = ".")]
    folder: PathBuf,
}

impl Init {
    pub fn run(self) -> Result<Exit> {
        // The first line is how an editor finds a file's schema.
        let with_schema = |schema: &str, text: &str| format!("# yaml-language-server: $schema={schema}\n{text}");
        let mut files = vec![(PathBuf::from("hosts.yaml"), with_schema("schemas/hosts.json", HOSTS_EXAMPLE))];
        for plan in PLANS.files() {
            let text = with_schema("../schemas/plan.json", plan.contents_utf8().unwrap_or_default());
            files.push((Path::new("plans").join(plan.path()), text));
        }
        for (name, kind) in [("schemas/hosts.json", Kind::Hosts), ("schemas/plan.json", Kind::Plan)] {
            files.push((name.into(), format!("{:#}\n", schema::of(kind, &Library::shipped())?)));
        }
        for (name, contents) in files {
            let path = self.folder.join(&name);
            let created =
                create(&path, contents.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
            note(&format!("{} {}", if created { "wrote" } else { "kept " }, name.display()));
        }
        note(
            "Try `fleetctl run plans/quickstart.yaml`. For a cluster, list its hosts in hosts.yaml and run `fleetctl deploy --hosts hosts.yaml`.",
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
