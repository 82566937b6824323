//! Reading small kernel files, any of which may be absent or refuse.

use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// Trimmed, and absent if empty.
pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let bytes = std::fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty())
}

/// The first word, as in `32.0 GT/s PCIe`.
pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.split_whitespace().next()?.parse().ok()
}

pub fn hex(path: impl AsRef<Path>) -> Option<u32> {
    u32::from_str_radix(text(path)?.trim_start_matches("0x"), 16).ok()
}

/// The value of `key` in lines such as `key: value` or `key value`.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let rest =
        text.lines().filter_map(|line| line.strip_prefix(key)).find(|rest| rest.starts_with([' ', '\t', ':', '=']))?;
    Some(rest.trim_start_matches([' ', '\t', ':', '=']).trim())
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The last part of where a link leads.
pub fn link_name(path: impl AsRef<Path>) -> Option<String> {
    std::fs::read_link(path).ok().map(|target| name(&target))
}

/// In natural order: `mlx5_2` comes before `mlx5_10`.
pub fn try_entries(folder: impl AsRef<Path>) -> io::Result<Vec<PathBuf>> {
    let mut paths = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by_cached_key(|path| natural_key(&name(path)));
    Ok(paths)
}

pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    try_entries(folder).unwrap_or_default()
}

pub fn natural_key(name: &str) -> String {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| {
        format!("{:0>width$}", String::from_utf8_lossy(run), width = if run[0].is_ascii_digit() { 20 } else { 0 })
    })
    .collect()
}
