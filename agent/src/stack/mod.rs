//! Finds, builds, caches and packs stacks. Each request is one supervised task.

pub mod archive;
mod build;
mod cache;
mod install;
mod log;
mod sources;
mod workshop;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use fleet_proto::container::Container;
use fleet_proto::stack::{REQUEST_VARIABLE, Request};
use serde::Serialize;

use crate::container::Engine;
use cache::Slot;
use workshop::Workshop;

/// In a run's folder, beside its tasks.
pub const BLOBS: &str = "blobs";

pub fn serve() -> Result<()> {
    match serde_json::from_str(&std::env::var(REQUEST_VARIABLE)?)? {
        Request::Inspect { prefix, check } => {
            let identity = install::identify(Path::new(&prefix))?;
            run_check(check, &prefix, None)?;
            reply(&identity)
        }
        Request::LookUp { slot } => reply(&Slot::new(&slot).look_up()),
        Request::Missing { programs, headers } => reply(&install::missing(&programs, &headers)),
        Request::Build(build) => reply(&Slot::new(&build.slot).fill(|| build::run(&build))?),
        Request::Pack { slot, blob } => {
            reply(&archive::pack(Path::new(&slot), &Slot::new(&slot).files()?, &blob_path(&blob)?)?)
        }
        Request::Unpack { slot, blob, prefix, check, container } => reply(&Slot::new(&slot).fill(|| {
            archive::unpack(&blob_path(&blob)?, Path::new(&slot))?;
            std::fs::remove_file(blob_path(&blob)?)?;
            Slot::new(&slot).load_image()?;
            run_check(check, &prefix, container)
        })?),
        Request::FindImage { name, pull } => {
            let engine = Engine::of_this_process()?;
            pull.then(|| engine.pull(&name)).transpose()?;
            reply(&engine.image_id(&name))
        }
        Request::SaveImage { id, blob } => {
            Engine::of_this_process()?.save(&id, Path::new(cache::IMAGE))?;
            archive::pack(Path::new("."), &[cache::IMAGE.into()], &blob_path(&blob)?)?;
            reply(&std::fs::remove_file(cache::IMAGE)?)
        }
        Request::LoadImage { id, blob } => {
            let engine = Engine::of_this_process()?;
            archive::unpack(&blob_path(&blob)?, Path::new("."))?;
            std::fs::remove_file(blob_path(&blob)?)?;
            engine.load(Path::new(cache::IMAGE))?;
            ensure!(engine.image_id(&id).is_some(), "its engine gives the copied image another id; pull it there");
            reply(&std::fs::remove_file(cache::IMAGE)?)
        }
        Request::List { cache, prune_after_seconds } => reply(&cache::list(Path::new(&cache), prune_after_seconds)?),
    }
}

fn reply(value: &impl Serialize) -> Result<()> {
    crate::print_line(&serde_json::to_string(value)?)
}

fn blob_path(name: &str) -> Result<PathBuf> {
    let folder = crate::task::own_folder()?.with_file_name(BLOBS);
    std::fs::create_dir_all(&folder)?;
    Ok(folder.join(name))
}

fn run_check(check: Option<String>, prefix: &str, container: Option<Container>) -> Result<()> {
    let Some(check) = check else { return Ok(()) };
    let output =
        Workshop::new(prefix, container)?.command(&format!("exec >&2\n{check}"), Path::new(prefix))?.output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "its check failed: {}",
        said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or(&output.status.to_string())
    );
    Ok(())
}
