//! Puts a stack's sources into its build folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use fleet_proto::stack::{Form, Source};
use walkdir::WalkDir;

use super::{archive, blob_path};

pub fn unpack_all(sources: &[Source], work: &Path, folder: &Path) -> Result<()> {
    sources.iter().try_for_each(|source| unpack(source, work, folder))?;
    backdate(folder)
}

fn unpack(source: &Source, work: &Path, folder: &Path) -> Result<()> {
    let (blob, into) = (blob_path(&source.blob)?, folder.join(&source.folder));
    let name = if let Form::File(name) = &source.form { name } else { "" };
    // An earlier source may have put a link there.
    let is_link = |path: &&Path| path.starts_with(folder) && path.is_symlink();
    if let Some(link) = into.join(name).components().collect::<PathBuf>().ancestors().find(is_link) {
        bail!("{} is a link, so no source may go there; give it another folder", link.strip_prefix(folder)?.display());
    }
    fs::create_dir_all(&into)?;
    match &source.form {
        Form::Packed => return archive::unpack(&blob, &into),
        Form::File(name) => return Ok(fs::copy(&blob, into.join(name)).map(drop)?),
        Form::Archive => {}
    }
    let scratch = tempfile::tempdir_in(work)?;
    let output = Command::new("tar")
        .args(["--no-same-owner", "-xf"])
        .arg(&blob)
        .arg("-C")
        .arg(scratch.path())
        .output()
        .context("cannot run tar (install it on this host)")?;
    ensure!(output.status.success(), "tar cannot unpack a source: {}", String::from_utf8_lossy(&output.stderr));
    // Most archives hold one folder, named for their version.
    let entries =
        |folder: &Path| folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<PathBuf>>>();
    let top = match entries(scratch.path())?.as_slice() {
        [only] if only.is_dir() && !only.is_symlink() && !only.ends_with("bin") => entries(only)?,
        several => several.to_vec(),
    };
    top.iter().try_for_each(|entry| Ok(fs::rename(entry, into.join(entry.file_name().unwrap_or_default()))?))
}

/// By this host's clock the sources may be newer than anything that it builds from them, which sends make in circles.
fn backdate(folder: &Path) -> Result<()> {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let files: Vec<_> =
        files.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.into_path()))).collect();
    let Some(ahead) = files.iter().filter_map(|(time, _)| time.duration_since(SystemTime::now()).ok()).max() else {
        return Ok(());
    };
    for (time, path) in files {
        let earlier = time.checked_sub(ahead + Duration::from_secs(1)).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH);
        File::open(path)?.set_modified(earlier)?;
    }
    Ok(())
}
