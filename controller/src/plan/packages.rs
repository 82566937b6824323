//! configs/packages.yaml: which package brings a program or a header.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fleet_reports::finding::{Finding, Severity};
use itertools::Itertools;
use serde::Deserialize;

use crate::library::Library;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Package {
    apt: String,
    dnf: String,
}

pub struct Packages(BTreeMap<String, Package>);

impl Packages {
    pub fn load(library: &Library) -> Result<Self> {
        library.table("packages.yaml").map(Self)
    }

    /// Only a warning, since another host may be able to build. A stack that none can has its own finding.
    pub fn finding(&self, host: &str, os: &str, missing: BTreeSet<String>) -> Option<Finding> {
        missing.first()?;
        let has_apt = ["Debian", "Ubuntu", "Mint", "Pop!"].iter().any(|name| os.contains(name));
        let package = |name: &String| match self.0.get(name) {
            Some(package) => Some(if has_apt { package.apt.clone() } else { package.dnf.clone() }),
            // Most programs are packaged under their own names. Headers are not.
            None => (!name.ends_with(".h")).then(|| name.clone()),
        };
        let packages = missing.iter().filter_map(package).unique().join(" ");
        let command = if packages.is_empty() {
            String::new()
        } else {
            format!(". Install with: sudo {} install {packages}", if has_apt { "apt-get" } else { "dnf" })
        };
        let message = format!("{host} lacks, for building: {}{command}", missing.iter().join(", "));
        Some(Finding { severity: Severity::Warn, message, ..Finding::default() }.on_host(host))
    }
}
