//! Installed ROCm and CUDA versions, oldest first.

use std::path::{Path, PathBuf};

use fleet_proto::facts::Toolchain;
use itertools::Itertools;

use super::sysfs::{self, entries, natural_key, text};

pub fn find(root: &Path) -> Vec<Toolchain> {
    let starting = |folder: &str, start: &'static str| {
        entries(root.join(folder)).into_iter().filter(move |path| sysfs::name(path).starts_with(start))
    };
    let rocm = starting("opt", "rocm")
        .chain(starting("opt/rocm", "core"))
        .filter_map(|folder| Some(("rocm", rocm_version(&folder)?, folder)));
    let cuda = starting("usr/local", "cuda")
        .chain(starting("opt", "cuda"))
        .filter_map(|folder| Some(("cuda", (cuda_version(&folder)?, None), folder)));

    // Real folders first, so that an install goes by its own name and not by a link's.
    let installs = rocm
        .chain(cuda)
        .sorted_by_key(|(.., folder)| folder.is_symlink())
        .unique_by(|(.., folder)| folder.canonicalize().ok());
    let toolchain = |(kind, (version, build), folder): (&str, _, PathBuf)| Toolchain {
        kind: kind.to_owned(),
        version,
        build,
        path: Path::new("/").join(folder.strip_prefix(root).unwrap_or(&folder)).display().to_string(),
    };
    installs
        .map(toolchain)
        .sorted_by_key(|toolchain| (toolchain.kind.clone(), natural_key(&toolchain.version)))
        .collect()
}

fn json_text(file: &Path, pointer: &str) -> Option<String> {
    Some(serde_json::from_str::<serde_json::Value>(&text(file)?).ok()?.pointer(pointer)?.as_str()?.to_owned())
}

/// The version and the build. Two TheRock nightlies differ only in their manifests.
fn rocm_version(folder: &Path) -> Option<(String, Option<String>)> {
    let stated = text(folder.join(".info/version"))?;
    let manifest = folder.join("share/therock/therock_manifest.json");
    let (version, build) =
        stated.split_once('-').map_or((stated.as_str(), None), |(version, build)| (version, Some(build.to_owned())));
    Some((
        version.to_owned(),
        ["/rocm_package_version", "/the_rock_commit"].iter().find_map(|key| json_text(&manifest, key)).or(build),
    ))
}

fn cuda_version(folder: &Path) -> Option<String> {
    json_text(&folder.join("version.json"), "/cuda/version").or_else(|| {
        let number: u32 = sysfs::field(&text(folder.join("include/cuda.h"))?, "#define CUDA_VERSION")?.parse().ok()?;
        Some(format!("{}.{}", number / 1000, number % 1000 / 10))
    })
}
