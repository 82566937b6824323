//! The agent's program, as a file to send to hosts.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};

use super::Script;
use crate::inventory::Host;

pub struct Program {
    pub bytes: Vec<u8>,
    pub hash: String,
    /// As `uname -m` has it. Empty if we do not know the ELF machine number.
    arch: &'static str,
}

/// Each file is read once.
#[derive(Default)]
pub struct Programs {
    /// For hosts that name none. By default the one that was built or installed beside fleetctl.
    common: Option<PathBuf>,
    loaded: Mutex<HashMap<PathBuf, Arc<Program>>>,
}

impl Programs {
    pub fn new(common: Option<PathBuf>) -> Self {
        Self { common, ..Self::default() }
    }

    pub fn of(&self, host: &Host) -> Result<Arc<Program>> {
        let path = match host.agent.as_ref().or(self.common.as_ref()) {
            Some(path) => path.clone(),
            None => std::env::current_exe()?.with_file_name("fleet-agent"),
        };
        let mut loaded = self.loaded.lock().expect("no holder panics");
        if !loaded.contains_key(&path) {
            loaded.insert(path.clone(), Program::load(&path)?.into());
        }
        Ok(loaded[&path].clone())
    }
}

impl Program {
    fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).with_context(|| {
            format!(
                "cannot read the agent at {} (`cargo build --release` builds it; --agent names another)",
                path.display()
            )
        })?;
        ensure!(
            bytes.starts_with(b"\x7fELF") && bytes.len() > 20,
            "{} is not a Linux program; name a fleet-agent with --agent",
            path.display()
        );
        let arch = match bytes[18] {
            21 => "ppc64le",
            62 => "x86_64",
            183 => "aarch64",
            _ => "",
        };
        Ok(Self { hash: fleet_agent::hash(&bytes), arch, bytes })
    }

    /// For a body that starts with receive.sh.
    pub fn script(&self, host: &Host, body: &'static str) -> Script {
        Script::new(host, body)
            .with("size", &self.bytes.len().to_string())
            .with("hash", &self.hash)
            .with("arch", self.arch)
    }
}
