//! configs/floors.yaml: what others have published for a tool on some hardware.

use anyhow::Result;
use fleet_reports::event::Floor;
use itertools::Itertools;
use serde::Deserialize;

use super::size;
use crate::library::Library;
use crate::template::{Scope, Template};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    uses: String,
    when: Option<Template>,
    metric: String,
    #[serde(default)]
    case: Vec<String>,
    #[serde(default)]
    sizes: Vec<Template>,
    value: f64,
    source: String,
}

pub struct Floors(Vec<Keys>);

impl Floors {
    pub fn load(library: &Library) -> Result<Self> {
        let layers: Vec<Vec<Keys>> =
            library.layers("floors.yaml")?.iter().rev().map(|source| source.parse()).try_collect()?;
        Ok(Self(layers.into_iter().flatten().collect()))
    }

    /// Those for a launch of this definition on so many hosts.
    pub fn of(&self, definition: &str, scope: &Scope, hosts: usize) -> Result<Vec<Floor>> {
        let mut floors = Vec::new();
        for Keys { when, metric, case, sizes, value, source, .. } in
            self.0.iter().filter(|keys| keys.uses == definition)
        {
            let mut scope = scope.clone();
            scope.set("hosts", hosts);
            let end = |index: usize, open: u64| {
                sizes
                    .get(index)
                    .map_or(Ok(open), |text: &Template| size(text).map_err(|error| text.origin.error(error)))
            };
            let sizes = (end(0, 0)?, end(1, u64::MAX)?);
            // A user's own definition of this name may lack the parameters that the condition reads.
            if scope.holds(when.as_ref()).unwrap_or(false) {
                floors.push(Floor {
                    metric: metric.clone(),
                    case: case.clone(),
                    sizes,
                    value: *value,
                    source: source.clone(),
                });
            }
        }
        Ok(floors)
    }
}
