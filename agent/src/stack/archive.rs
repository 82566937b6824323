//! Folders as compressed tar files, streamed.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

/// The fastest level keeps up with a fast network.
const LEVEL: i32 = 1;

/// Of the names, contents, link targets and execute bits of `files`, which are relative to `root`.
/// Only the first `limit` bytes of a file count, with its size.
pub fn fingerprint(root: &Path, files: &[PathBuf], limit: u64) -> Result<String> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 256 << 10]);
    for file in files {
        let path = root.join(file);
        let meta = path.symlink_metadata().with_context(|| format!("cannot read {}", path.display()))?;
        hash.update(file.as_os_str().as_bytes());
        if meta.is_symlink() {
            hash.update([b"\0link ", path.read_link()?.as_os_str().as_bytes(), b"\0"].concat());
        } else if meta.is_file() {
            hash.update(format!("\0file {} {}\0", meta.len(), meta.permissions().mode() & 0o100));
            // An install may hold files that are not for us.
            let Ok(mut content) = File::open(&path).map(|content| content.take(limit)) else { continue };
            while let count @ 1.. = content.read(&mut buffer)? {
                hash.update(&buffer[..count]);
            }
        }
    }
    Ok(hex::encode(hash.finalize()))
}

pub fn pack(root: &Path, files: &[PathBuf], into: &Path) -> Result<()> {
    let file = File::create(into).with_context(|| format!("cannot write {}", into.display()))?;
    let mut encoder = zstd::Encoder::new(file, LEVEL)?;
    encoder.include_checksum(true)?;
    let mut archive = tar::Builder::new(encoder);
    archive.follow_symlinks(false);
    for file in files {
        archive
            .append_path_with_name(root.join(file), file)
            .with_context(|| format!("cannot pack {}", root.join(file).display()))?;
    }
    Ok(archive.into_inner()?.finish()?.flush()?)
}

/// No entry can land outside `into`. Times are kept, since make goes by them.
pub fn unpack(archive: &Path, into: &Path) -> Result<()> {
    let file = File::open(archive).with_context(|| format!("cannot read {}", archive.display()))?;
    let mut entries = tar::Archive::new(zstd::Decoder::new(file)?);
    entries.unpack(into).with_context(|| format!("cannot unpack into {}", into.display()))?;
    // The checksum comes after tar's own end.
    std::io::copy(&mut entries.into_inner(), &mut std::io::sink())
        .with_context(|| format!("the archive is damaged (try again, to copy {} anew)", archive.display()))?;
    Ok(())
}
