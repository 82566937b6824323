//! Fetches stacks' sources on the controller, so that hosts need no internet.
//!
//! A source is first resolved to an identity, once for the whole run, which is cheap. It is fetched
//! only if something has to be built from it.

mod archive;
mod git;
mod local;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use fleet_proto::stack::Form;
use fleet_reports::text::first_error;
use sha2::{Digest, Sha256};
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::plan::{Source, without_credentials};
pub use archive::newest;

pub struct Sources {
    /// In the store. All of it can be fetched again.
    folder: PathBuf,
    store: PathBuf,
    resolved: RefCell<HashMap<Source, Result<Rc<Resolved>, String>>>,
}

pub struct Resolved {
    /// With its commit, version or nothing left open.
    source: Source,
    /// Equal for equal content.
    pub id: String,
    pub description: String,
    fetched: OnceCell<Result<Fetched, String>>,
}

enum Fetched {
    Kept(PathBuf),
    /// A local folder changes too often to be worth keeping.
    Temporary(tempfile::TempPath),
}

pub fn digest(parts: &[&str]) -> String {
    hex::encode(&Sha256::digest(parts.join("\0"))[..8])
}

impl Resolved {
    pub fn form(&self) -> Form {
        match &self.source {
            Source::Archive { unpack: true, .. } => Form::Archive,
            Source::Archive { url, .. } => Form::File(file_name(url).to_owned()),
            _ => Form::Packed,
        }
    }
}

fn file_name(url: &str) -> &str {
    url.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or(url)
}

impl Sources {
    pub fn new(store: &Path) -> Self {
        Self { folder: store.join("sources"), store: store.to_owned(), resolved: RefCell::default() }
    }

    pub async fn resolve(&self, source: &Source) -> Result<Rc<Resolved>, String> {
        if let Some(known) = self.resolved.borrow().get(source) {
            return known.clone();
        }
        let resolved = self.identify(source).await.map(Rc::new).map_err(|error| explain(source, &error));
        self.resolved.borrow_mut().entry(source.clone()).or_insert(resolved).clone()
    }

    async fn identify(&self, source: &Source) -> Result<Resolved> {
        std::fs::create_dir_all(&self.folder)?;
        let (pinned, id, description) = match source {
            Source::Local { path, sparse } => {
                let id = local::Tree::list(path, sparse, &self.store).await?.fingerprint().await?;
                (source.clone(), digest(&[&id]), format!("{source} ({})", &id[..12]))
            }
            Source::Git { url, reference, submodules, sparse } => {
                let commit = git::commit_of(url, reference).await?;
                let id = digest(&[&commit, &submodules.to_string(), &sparse.join("\0")]);
                let description =
                    if commit == *reference { source.to_string() } else { format!("{source} ({commit})") };
                (
                    Source::Git {
                        url: url.clone(),
                        reference: commit,
                        submodules: *submodules,
                        sparse: sparse.clone(),
                    },
                    id,
                    description,
                )
            }
            Source::Archive { url, sha256, unpack } => {
                let url = if url.contains('*') { url.replace('*', &newest(url).await?) } else { url.clone() };
                let hash = match sha256 {
                    Some(hash) => hash.clone(),
                    None => archive::hash_of(&url, &self.folder).await?,
                };
                let id = digest(&[&hash, if *unpack { "" } else { file_name(&url) }]);
                let pinned = Source::Archive { url, sha256: Some(hash.clone()), unpack: *unpack };
                (pinned.clone(), id, format!("{pinned} (sha256 {hash:.12})"))
            }
        };
        Ok(Resolved { source: pinned, id, description, fetched: OnceCell::new() })
    }

    /// A file that holds it, fit to be sent to a host.
    pub async fn fetch<'a>(&self, resolved: &'a Resolved) -> Result<&'a Path, String> {
        let fetch = async || self.download(resolved).await.map_err(|error| explain(&resolved.source, &error));
        Ok(match resolved.fetched.get_or_init(fetch).await.as_ref().map_err(String::clone)? {
            Fetched::Kept(path) => path,
            Fetched::Temporary(path) => path,
        })
    }

    async fn download(&self, resolved: &Resolved) -> Result<Fetched> {
        let draft = tempfile::NamedTempFile::new_in(&self.folder)?.into_temp_path();
        match &resolved.source {
            Source::Archive { url, sha256, .. } => {
                Ok(Fetched::Kept(archive::fetch(url, sha256.as_deref().unwrap_or_default(), &self.folder).await?))
            }
            Source::Local { path, sparse } => {
                let tree = local::Tree::list(path, sparse, &self.store).await?;
                tree.pack(&draft).await?;
                ensure!(digest(&[&tree.fingerprint().await?]) == resolved.id, "it changed during the run; run again");
                Ok(Fetched::Temporary(draft))
            }
            Source::Git { url, reference, submodules, sparse } => {
                let kept = self.folder.join(format!("{}.tar.zst", resolved.id));
                if !kept.exists() {
                    let checkout = tempfile::tempdir_in(&self.folder)?;
                    git::check_out(url, reference, *submodules, sparse, checkout.path()).await?;
                    local::Tree::everything(checkout.path())?.pack(&draft).await?;
                    draft.persist(&kept)?;
                }
                Ok(Fetched::Kept(kept))
            }
        }
    }
}

fn explain(source: &Source, error: &anyhow::Error) -> String {
    without_credentials(&format!("cannot get its source {source}: {error:#}"))
}

/// The user's own git and curl know their proxies and credentials.
async fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let output = command
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output()
        .await
        .with_context(|| format!("cannot run {program}; install it"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{}",
        said.lines()
            .find(|line| line.starts_with("fatal:"))
            .map(str::to_owned)
            .or_else(|| first_error(&said))
            .unwrap_or_else(|| format!("{program} failed"))
    );
    Ok(output.stdout)
}
