//! The files that ship inside the program, and the user's own folders that add to them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fleet_reports::text::suggestion;
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use serde::de::DeserializeOwned;

use crate::yaml::Source;

static CONFIGS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../configs");
pub static PLANS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../plans");
pub const UNIT: &str = include_str!("../../configs/fleet-agent.service");
pub const HOSTS_EXAMPLE: &str = include_str!("../../configs/hosts.yaml");

#[derive(Clone, Copy)]
pub enum Shelf {
    Benchmarks,
    Stacks,
}

impl Shelf {
    fn folder(self) -> &'static str {
        match self {
            Self::Benchmarks => "benchmarks",
            Self::Stacks => "stacks",
        }
    }
}

/// The user's folders, in the order in which they win over each other and over what ships.
pub struct Library {
    folders: Vec<PathBuf>,
    /// A stored run's definitions, which win over all.
    stored: Vec<Source>,
}

impl Library {
    pub fn new(own: Option<&Path>, plan: Option<&Path>) -> Result<Self> {
        if let Some(own) = own.filter(|own| !own.is_dir()) {
            bail!("--configs: {} is not a folder", own.display());
        }
        let beside_plan = plan.map(|plan| plan.with_file_name("configs"));
        let folders = own.map(Path::to_owned).into_iter().chain(beside_plan).chain(["configs".into()]).collect();
        Ok(Self { folders, stored: Vec::new() })
    }

    /// Without any folder of the user's.
    pub fn shipped() -> Self {
        Self { folders: Vec::new(), stored: Vec::new() }
    }

    pub fn with_stored(self, stored: Vec<Source>) -> Self {
        Self { stored, ..self }
    }

    pub fn names(&self, shelf: Shelf) -> Vec<String> {
        let own = self
            .folders
            .iter()
            .flat_map(|root| root.join(shelf.folder()).read_dir())
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let shipped =
            CONFIGS.get_dir(shelf.folder()).into_iter().flat_map(Dir::files).map(|file| file.path().to_owned());
        own.chain(shipped)
            .filter_map(|path| Some(path.file_name()?.to_str()?.strip_suffix(".yaml")?.to_owned()))
            .sorted()
            .dedup()
            .collect()
    }

    pub fn find(&self, shelf: Shelf, name: &str) -> Result<Source> {
        let file = format!("{}/{name}.yaml", shelf.folder());
        if let Some(stored) = self.stored.iter().find(|source| Path::new(&*source.name).ends_with(&file)) {
            return Ok(stored.clone());
        }
        if let Some(path) = self.folders.iter().map(|root| root.join(&file)).find(|path| path.is_file()) {
            return Source::read(&path);
        }
        shipped(&file).with_context(|| {
            format!("there is no `{name}` among the {}{}", shelf.folder(), suggestion(name, &self.names(shelf)))
        })
    }

    /// The entries of a file that is one map, the user's over the shipped.
    pub fn table<T: DeserializeOwned>(&self, file: &str) -> Result<BTreeMap<String, T>> {
        self.layers(file)?.iter().map(Source::parse::<BTreeMap<String, T>>).flatten_ok().collect()
    }

    /// The shipped file, then the user's that add to it, in rising order of precedence.
    pub fn layers(&self, file: &str) -> Result<Vec<Source>> {
        let own = self.folders.iter().rev().map(|root| root.join(file)).filter(|path| path.is_file());
        shipped(file).map(Ok).into_iter().chain(own.map(|path| Source::read(&path))).collect()
    }
}

fn shipped(file: &str) -> Option<Source> {
    Some(Source { name: format!("configs/{file}").into(), text: CONFIGS.get_file(file)?.contents_utf8()?.to_owned() })
}
