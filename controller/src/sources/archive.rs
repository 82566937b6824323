//! Archives, by URL or on this machine. A download is kept under its hash.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::{digest, output_of};

fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    // It gives up on a server that has stalled for a minute.
    curl.args([
        "--fail",
        "--silent",
        "--show-error",
        "--location",
        "--globoff",
        "--connect-timeout",
        "20",
        "--speed-time",
        "60",
        "--speed-limit",
        "1",
        "--url",
        url,
    ]);
    curl
}

/// What the `*` in a URL's file name stands for in the newest of the files that its folder lists.
pub async fn newest(url: &str) -> Result<String> {
    let (folder, (before, after)) = url
        .rsplit_once('/')
        .and_then(|(folder, name)| Some((folder, name.split_once('*')?)))
        .context("only a file's name may have a `*`")?;
    let listing = String::from_utf8_lossy(&output_of(&mut curl(&format!("{folder}/"))).await?).into_owned();
    let pattern = regex::Regex::new(&format!(r"{}(\d[\w.]*?){}", regex::escape(before), regex::escape(after)))?;
    let numbers = |version: &&str| {
        version
            .split(|letter: char| !letter.is_ascii_digit())
            .filter_map(|number| number.parse::<u64>().ok())
            .collect_vec()
    };
    let versions = pattern.captures_iter(&listing).filter_map(|found| Some(found.get(1)?.as_str()));
    Ok(versions
        .max_by_key(numbers)
        .with_context(|| format!("{folder}/ lists no such file; check the name around the `*`"))?
        .to_owned())
}

async fn sha256(path: &Path) -> Result<String> {
    let mut file = std::fs::File::open(path).context("cannot read it")?;
    let hash = move || {
        let (mut hash, mut buffer) = (Sha256::new(), vec![0; 1 << 20]);
        while let count @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..count]);
        }
        Ok(hex::encode(hash.finalize()))
    };
    tokio::task::spawn_blocking(hash).await?
}

async fn download(url: &str, folder: &Path) -> Result<(tempfile::TempPath, String)> {
    let draft = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    output_of(curl(url).arg("--output").arg(&draft)).await?;
    let hash = sha256(&draft).await?;
    Ok((draft, hash))
}

/// For an archive that the plan gives no checksum for. A URL is taken to keep the content that it first had.
pub async fn hash_of(url: &str, folder: &Path) -> Result<String> {
    if url.starts_with('/') {
        return sha256(Path::new(url)).await;
    }
    let note = folder.join(format!("{}.sha256", digest(&[url])));
    if let Some(hash) = std::fs::read_to_string(&note).ok().filter(|hash| hash.len() == 64) {
        return Ok(hash);
    }
    let (draft, hash) = download(url, folder).await?;
    draft.persist(folder.join(&hash))?;
    std::fs::write(note, &hash)?;
    Ok(hash)
}

pub async fn fetch(url: &str, expected: &str, folder: &Path) -> Result<PathBuf> {
    ensure!(
        expected.len() == 64 && expected.bytes().all(|digit| digit.is_ascii_hexdigit()),
        "`sha256` must be 64 hexadecimal digits"
    );
    let verify = |actual: String| {
        ensure!(
            actual == expected,
            "its SHA-256 is {actual}, not {expected}; if the new content is right, change `sha256`"
        );
        Ok(())
    };
    if url.starts_with('/') {
        return verify(sha256(Path::new(url)).await?).map(|()| url.into());
    }
    let kept = folder.join(expected);
    if !kept.exists() {
        let (draft, hash) = download(url, folder).await?;
        verify(hash)?;
        draft.persist(&kept)?;
    }
    Ok(kept)
}
