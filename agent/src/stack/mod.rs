//! Finds, builds, caches and packs stacks. Each request is one supervised task.

pub mod archive;
mod build;
mod cache;
mod install;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fleet_proto::stack::{REQUEST_VARIABLE, Request};
use serde::Serialize;

use crate::task::processes::TASK_MARK;
use cache::Slot;

/// In a run's folder, beside its tasks.
pub const BLOBS: &str = "blobs";

pub fn serve() -> Result<()> {
    match serde_json::from_str(&std::env::var(REQUEST_VARIABLE)?)? {
        Request::Inspect { prefix, check } => {
            let identity = install::identify(Path::new(&prefix))?;
            run_check(check.as_deref(), &prefix)?;
            reply(&identity)
        }
        Request::LookUp { prefix } => reply(&Slot::new(&prefix).look_up()),
        Request::Missing { programs, headers } => reply(&install::missing(&programs, &headers)),
        Request::Build(build) => reply(&Slot::new(&build.prefix).fill(|| build::run(&build))?),
        Request::Pack { prefix, blob } => {
            let slot = Slot::new(&prefix);
            reply(&archive::pack(Path::new(&prefix), &slot.files()?, &blob_path(&blob)?)?)
        }
        Request::Unpack { prefix, blob, check } => reply(&Slot::new(&prefix).fill(|| {
            archive::unpack(&blob_path(&blob)?, Path::new(&prefix))?;
            std::fs::remove_file(blob_path(&blob)?)?;
            run_check(check.as_deref(), &prefix)
        })?),
        Request::List { cache, prune_after_seconds } => reply(&cache::list(Path::new(&cache), prune_after_seconds)?),
    }
}

fn reply(value: &impl Serialize) -> Result<()> {
    crate::print_line(&serde_json::to_string(value)?)
}

fn blob_path(name: &str) -> Result<PathBuf> {
    let folder = PathBuf::from(std::env::var_os(TASK_MARK).context("not in a task")?).with_file_name(BLOBS);
    std::fs::create_dir_all(&folder)?;
    Ok(folder.join(name))
}

fn shell(text: &str, prefix: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", text]).env("PREFIX", prefix).env_remove(REQUEST_VARIABLE).stdin(Stdio::null());
    shell
}

fn run_check(check: Option<&str>, prefix: &str) -> Result<()> {
    let Some(check) = check else { return Ok(()) };
    let output = shell(&format!("exec >&2\n{check}"), prefix).current_dir(prefix).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "its check failed: {}",
        said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or(&output.status.to_string())
    );
    Ok(())
}
