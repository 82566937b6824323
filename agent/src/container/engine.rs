//! The `podman` or `docker` program, and its images.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use fleet_proto::container::ENGINE_VARIABLE;
use serde::{Deserialize, Serialize};

/// The variables that say which daemon or storage is meant. Others stay off the disk.
const SETTINGS: [&str; 5] = ["DOCKER_", "CONTAINER", "XDG_", "HOME", "PATH"];

#[derive(Serialize, Deserialize)]
pub struct Engine {
    program: PathBuf,
    pub is_podman: bool,
    settings: BTreeMap<String, String>,
}

impl Engine {
    pub fn find(variables: impl Iterator<Item = (String, String)>) -> Result<Self> {
        let variables: BTreeMap<_, _> = variables.collect();
        let names = variables.get(ENGINE_VARIABLE).map_or(vec!["podman", "docker"], |name| vec![name]);
        let path = variables.get("PATH").map_or("", String::as_str);
        let mut places = names.iter().flat_map(|name| std::env::split_paths(path).map(move |folder| folder.join(name)));
        let program = places.find(|place| place.is_file()).with_context(|| {
            format!("it has no {} on its PATH; install one, or name it in {ENGINE_VARIABLE}", names.join(" or "))
        })?;
        Ok(Self {
            is_podman: program.file_name().is_some_and(|name| name.to_string_lossy().contains("podman")),
            program,
            settings: variables
                .into_iter()
                .filter(|(name, _)| SETTINGS.iter().any(|start| name.starts_with(start)))
                .collect(),
        })
    }

    pub fn of_this_process() -> Result<Self> {
        Self::find(crate::task::own_variables())
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.envs(&self.settings).env_remove("NOTIFY_SOCKET").env_remove(fleet_proto::stack::REQUEST_VARIABLE);
        command
    }

    fn ask(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command().args(arguments).stdin(Stdio::null()).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let last = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        ensure!(output.status.success(), "{} {} failed: {last}", self.program.display(), arguments[0]);
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    pub fn image_id(&self, image: &str) -> Option<String> {
        let id = self.ask(&["image", "inspect", "--format={{.Id}}", "--", image]).ok()?;
        Some(id.trim_start_matches("sha256:").to_owned())
    }

    pub fn pull(&self, image: &str) -> Result<()> {
        self.ask(&["pull", "--quiet", "--", image]).map(drop)
    }

    pub fn save(&self, image: &str, file: &Path) -> Result<()> {
        self.ask(&["save", &format!("--output={}", file.display()), "--", image]).map(drop)
    }

    pub fn load(&self, file: &Path) -> Result<()> {
        self.ask(&["load", "--quiet", &format!("--input={}", file.display())]).map(drop)
    }

    pub fn commit(&self, container: &str, image: &str) -> Result<()> {
        self.ask(&["commit", container, image]).map(drop)
    }

    pub fn remove_image(&self, image: &str) -> Result<()> {
        self.ask(&["rmi", image]).map(drop)
    }

    pub fn remove_container(&self, name: &str) -> Result<()> {
        let at_once: &[&str] = if self.is_podman { &["--time=0", "--ignore"] } else { &[] };
        let removed = self.ask(&[&["rm", "--force", "--volumes"], at_once, &[name]].concat());
        removed
            .map(drop)
            .or_else(|error| if error.to_string().contains("No such container") { Ok(()) } else { Err(error) })
    }
}
