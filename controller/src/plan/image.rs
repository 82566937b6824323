//! Which container image a stack or a benchmark runs in.

use anyhow::{Result, bail, ensure};

use super::Install;
use crate::template::{Scope, Template};

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// As the plan names it.
    pub base: String,
    /// The cache folders of the stacks whose system steps lie on top of it, in order.
    pub layers: Vec<String>,
}

impl Image {
    fn holds(&self, other: &Self) -> bool {
        self.base == other.base && self.layers.starts_with(&other.layers)
    }

    /// For a reader.
    pub fn describe(&self) -> String {
        let names = self.layers.iter().map(|slot| slot.rsplit('/').next().unwrap_or(slot));
        names.fold(self.base.clone(), |text, name| format!("{text} + {name}"))
    }
}

/// The inner `None` is the bare host.
fn named(template: Option<&Template>, scope: &Scope) -> Result<Option<Option<Image>>> {
    let Some(template) = template else { return Ok(None) };
    let name = scope.optional_text(template)?.filter(|name| name != "none");
    let is_plain = |name: &String| {
        !name.is_empty() && !name.starts_with('-') && (scope.is_rehearsal() || !name.contains(char::is_whitespace))
    };
    match name {
        Some(name) if !is_plain(&name) => Err(template.origin.error(format!("`{name}` is not the name of an image"))),
        name => Ok(Some(name.map(|base| Image { base, layers: Vec::new() }))),
    }
}

/// Its `own`, else that of the stacks that it `needs`, else the plan's. It must hold each of those stacks.
pub fn choose(
    own: Option<&Template>,
    plans: Option<&Template>,
    needs: &[(&str, &Install)],
    scope: &Scope,
) -> Result<Option<Image>> {
    let inside = needs.iter().filter(|(_, install)| install.is_in_image);
    let inside = inside.filter_map(|(name, install)| Some((name, install.image.as_ref()?)));
    let fullest = inside.clone().max_by_key(|(_, image)| image.layers.len());
    let inherited =
        fullest.map(|(_, image)| image).or(needs.iter().rev().find_map(|(_, install)| install.image.as_ref()));
    let chosen = match (named(own, scope)?, inherited) {
        (Some(Some(own)), Some(inherited)) if inherited.holds(&own) => Some(inherited.clone()),
        (Some(own), _) => own,
        (None, Some(inherited)) => Some(inherited.clone()),
        (None, None) => named(plans, scope)?.flatten(),
    };
    for (name, image) in inside {
        match fullest.filter(|(_, fullest)| !fullest.holds(image)) {
            Some((other, _)) => {
                bail!("the stacks {name} and {other} lie in different images; let the later one need the earlier")
            }
            None => ensure!(
                chosen.as_ref().is_some_and(|chosen| chosen.holds(image)),
                "the stack {name} exists only in {}, so what needs it must run there",
                image.base
            ),
        }
    }
    Ok(chosen)
}
