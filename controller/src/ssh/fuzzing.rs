//! The way in to this module's parsers, for `fuzz/`.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::config::Settings;
use super::known_hosts::KnownHosts;
use super::resolver::{foresee_hostname, read_blocks};

pub fn ssh_config(text: &str, scratch: &Path) -> Result<()> {
    let file = scratch.join("ssh_config");
    std::fs::write(&file, text)?;
    read_blocks(&file.to_string_lossy()).and_then(|blocks| foresee_hostname(&blocks, "n1"));
    Ok(())
}

pub fn ssh_settings(dump: &str) -> Result<()> {
    Settings::parse(dump, "a").map(drop)
}

pub fn known_hosts(bytes: &[u8], scratch: &Path) -> Result<()> {
    let file = scratch.join("known_hosts");
    std::fs::write(&file, bytes)?;
    let settings = Settings { user_known_hosts: vec![file], ..Settings::parse("hostname n1\nport 23\nuser u", "n1")? };
    let trust = Arc::new(KnownHosts::default()).trust(&settings, false)?;
    trust.key_algorithms();
    trust.certificate_algorithms();
    Ok(())
}
