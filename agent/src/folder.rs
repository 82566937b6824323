//! The agent's folder on this host, `dir/<hostname>/`. Hosts may share `dir`.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub const SOCKET: &str = "agent.sock";
pub const LOCK: &str = "agent.lock";
pub const LOG: &str = "agent.log";
/// Present once systemd runs the daemon, so that `attach` does not start a rival.
pub const SERVICE_MARK: &str = "service";

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Makes this host's folder the working directory. A socket's path holds only 107 bytes, so the
/// socket is named relative to it.
pub fn enter(dir: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(dir)?.join(hostname());
    create_private(&folder).with_context(|| cannot_write(&folder))?;
    require_private(dir)?;
    require_private(&folder)?;
    std::env::set_current_dir(&folder)?;
    Ok(folder)
}

/// The context of any failure to write below `dir`.
pub fn cannot_write(folder: &Path) -> String {
    format!("cannot write in {} (make room, or set another `dir`)", folder.display())
}

pub fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn require_private(path: &Path) -> Result<()> {
    let meta = fs::symlink_metadata(path)?;
    let ours = meta.uid() == rustix::process::geteuid().as_raw();
    ensure!(
        meta.is_dir() && ours && meta.mode() & 0o077 == 0,
        "{} must be a folder of this user's with mode 700, and not a link; mend that, or set another `dir`",
        path.display()
    );
    Ok(())
}
