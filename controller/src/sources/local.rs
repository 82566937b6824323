//! A folder on this machine, with its uncommitted changes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fleet_agent::archive;
use tokio::task::spawn_blocking;
use walkdir::WalkDir;

use super::git::git;
use super::output_of;

#[derive(Clone)]
pub struct Tree {
    root: PathBuf,
    /// Relative, and sorted.
    files: Vec<PathBuf>,
}

impl Tree {
    /// Without what git ignores, and without our own `store`, which changes with every run.
    pub async fn list(path: &Path, sparse: &[String], store: &Path) -> Result<Self> {
        let root = path.canonicalize().context("it does not exist")?;
        if let Some(name) = path.file_name().filter(|_| root.is_file()) {
            return Ok(Self { root: path.parent().unwrap_or(path).to_owned(), files: vec![name.into()] });
        }
        let mut files = Box::pin(files_below(&root)).await?;
        let store = store.canonicalize().ok().and_then(|store| Some(store.strip_prefix(&root).ok()?.to_owned()));
        let is_sparse = sparse.iter().any(|path| root.join(path).exists());
        let is_wanted = |file: &Path| {
            !is_sparse || file.parent() == Some(Path::new("")) || sparse.iter().any(|path| file.starts_with(path))
        };
        files.retain(|file| is_wanted(file) && store.as_ref().is_none_or(|store| !file.starts_with(store)));
        files.sort();
        files.dedup();
        Ok(Self { root, files })
    }

    pub fn everything(root: &Path) -> Result<Self> {
        let entries = WalkDir::new(root)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git");
        let files = entries.map(|entry| Ok(entry?.path().strip_prefix(root)?.to_owned())).collect::<Result<_>>()?;
        Ok(Self { root: root.to_owned(), files })
    }

    pub async fn fingerprint(&self) -> Result<String> {
        let Self { root, files } = self.clone();
        spawn_blocking(move || archive::fingerprint(&root, &files, u64::MAX)).await?
    }

    pub async fn pack(&self, into: &Path) -> Result<()> {
        let (Self { root, files }, into) = (self.clone(), into.to_owned());
        spawn_blocking(move || archive::pack(&root, &files, &into)).await?
    }
}

async fn files_below(root: &Path) -> Result<Vec<PathBuf>> {
    // A folder that git tracks nothing in is not part of the repository around it.
    if output_of(&mut git(root, &["ls-files", "-z"])).await.unwrap_or_default().is_empty() {
        return Ok(Tree::everything(root)?.files);
    }
    let listed = output_of(&mut git(root, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"])).await?;
    let mut files = Vec::new();
    for file in listed
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| PathBuf::from(OsStr::from_bytes(name)))
    {
        match root.join(&file).symlink_metadata() {
            // A submodule.
            Ok(meta) if meta.is_dir() => {
                files.extend(Box::pin(files_below(&root.join(&file))).await?.into_iter().map(|inner| file.join(inner)))
            }
            Ok(_) => files.push(file),
            // Deleted, and not committed.
            Err(_) => {}
        }
    }
    Ok(files)
}
