//! Git sources.

use std::path::Path;

use anyhow::{Context, Result};
use tokio::process::Command;

use super::output_of;

pub fn git(folder: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(folder).args(arguments).env("GIT_TERMINAL_PROMPT", "0");
    // Set inside a git hook, where they would lead us into the user's own repository.
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(name);
    }
    git
}

async fn run(folder: &Path, arguments: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(&output_of(&mut git(folder, arguments)).await?).into_owned())
}

pub async fn commit_of(url: &str, reference: &str) -> Result<String> {
    if matches!(reference.len(), 40 | 64) && reference.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Ok(reference.to_owned());
    }
    let listed = run(Path::new("/"), &["ls-remote", "--", url, reference, &format!("{reference}^{{}}")]).await?;
    let named = |name: String| {
        listed
            .lines()
            .find_map(|line| line.split_once('\t').filter(|(_, found)| *found == name))
            .map(|(commit, _)| commit.to_owned())
    };
    // `^{}` is the commit behind an annotated tag.
    let mut names = ["", "refs/", "refs/tags/", "refs/heads/"]
        .into_iter()
        .flat_map(|kind| [format!("{kind}{reference}^{{}}"), format!("{kind}{reference}")]);
    names
        .find_map(named)
        .with_context(|| format!("it has no branch or tag `{reference}`; a commit must be given in full"))
}

pub async fn check_out(url: &str, commit: &str, submodules: bool, sparse: &[String], into: &Path) -> Result<()> {
    // The checkout lies in the store, so a token in the URL stays out of its config.
    let plain = crate::plan::without_credentials(url);
    // For the whole server, since submodules with relative URLs need it too.
    let server = |url: &str| url.split('/').take(3).collect::<Vec<_>>().join("/");
    let config = [
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", &format!("url.{}/.insteadOf", server(url))),
        ("GIT_CONFIG_VALUE_0", &format!("{}/", server(&plain))),
    ];
    let run = async |folder: &Path, arguments: &[&str]| {
        output_of(git(folder, arguments).envs(config.into_iter().filter(|_| plain != url))).await
    };
    run(into, &["init", "--quiet"]).await?;
    run(into, &["remote", "add", "origin", "--", &plain]).await?;
    let filter = if sparse.is_empty() { "--no-filter" } else { "--filter=blob:none" };
    run(into, &["fetch", "--quiet", "--depth", "1", filter, "origin", commit]).await?;

    // A fork or an old commit may have the project at its top, and is then taken whole.
    let paths: Vec<&str> = sparse.iter().map(String::as_str).collect();
    if !sparse.is_empty() && !run(into, &[&["ls-tree", commit, "--"], &paths[..]].concat()).await?.is_empty() {
        run(into, &[&["sparse-checkout", "set", "--cone", "--"], &paths[..]].concat()).await?;
    }
    run(into, &["checkout", "--quiet", "--detach", commit]).await?;
    if submodules {
        run(into, &["submodule", "--quiet", "update", "--init", "--recursive", "--depth", "1"]).await?;
    }
    Ok(())
}
