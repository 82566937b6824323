//! What a host already has: installs, programs and headers.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use fleet_proto::stack::Identity;
use itertools::Itertools;
use rustix::fs::{Access, access};

use super::archive;

/// A program's build id lies in its first page, and version files are small.
const SAMPLED_BYTES: u64 = 64 << 10;
const SAMPLED_FOLDERS: [&str; 7] = ["", "bin", "lib", "lib64", "include", ".info", "share/therock"];

fn names(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name())).sorted()
}

pub fn programs(prefix: &Path) -> Vec<String> {
    names(&prefix.join("bin")).map(|name| name.display().to_string()).collect()
}

/// The same on every host that has the same files, whenever they were put there.
pub fn identify(prefix: &Path) -> Result<Identity> {
    let real = prefix
        .canonicalize()
        .ok()
        .filter(|real| real.is_dir())
        .with_context(|| format!("{} does not exist", prefix.display()))?;
    let files = SAMPLED_FOLDERS
        .iter()
        .flat_map(|folder| names(&real.join(folder)).map(move |name| Path::new(folder).join(name)))
        .collect_vec();
    Ok(Identity {
        fingerprint: archive::fingerprint(&real, &files, SAMPLED_BYTES)?,
        programs: programs(&real),
        prefix: real.display().to_string(),
    })
}

fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path)
        .map(|folder| folder.join(name))
        .find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
}

pub fn missing(programs: &[String], headers: &[String]) -> Vec<String> {
    let programs = programs.iter().filter(|program| find_program(program).is_none());
    programs.chain(headers.iter().filter(|header| !has_header(header))).cloned().collect()
}

/// The compiler knows best where it looks. Without one, the usual place has to do.
fn has_header(header: &str) -> bool {
    let preprocess = || {
        let mut compiler = Command::new("cc")
            .args(["-E", "-x", "c", "-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        write!(compiler.stdin.take().expect("piped"), "#if !__has_include(<{header}>)\n#error\n#endif\n")?;
        compiler.wait()
    };
    Path::new("/usr/include").join(header).exists() || preprocess().is_ok_and(|status| status.success())
}
