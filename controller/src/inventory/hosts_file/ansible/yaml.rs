//! Ansible's YAML form.

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::Deserialize;

use super::super::form::SAVE_DYNAMIC;
use super::variables::{Written, from_yaml};
use super::{Inventory, Listing};
use crate::yaml::{Located, Source};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Group {
    hosts: Option<Located<Members<Written>>>,
    children: Option<Located<Members<Group>>>,
    vars: Written,
}

#[derive(Deserialize)]
enum Members<T> {
    Text(String),
    Map(IndexMap<String, Located<T>>),
}

impl<T: Default> Members<T> {
    fn each(members: Option<Located<Self>>) -> IndexMap<String, Located<T>> {
        match members {
            Some(Located { origin, value: Self::Text(only) }) => {
                [(only, Located { origin, value: T::default() })].into()
            }
            Some(Located { value: Self::Map(members), .. }) => members,
            None => IndexMap::new(),
        }
    }
}

/// `None` if no key at the top is a group. The file is then a hosts.yaml with a mistake.
pub fn read(source: &Source) -> Result<Option<Inventory>> {
    let top: serde_json::Value = source.parse()?;
    let Some(top) = top.as_object().filter(|top| !top.get("hosts").is_some_and(|hosts| hosts.is_array())) else {
        return Ok(None);
    };
    ensure!(
        !top.get("plugin").is_some_and(|name| name.is_string()),
        "{} sets up a plugin; {SAVE_DYNAMIC}",
        source.name
    );
    if !top.iter().any(|(name, group)| name == super::ALL || group.get("hosts").or(group.get("children")).is_some()) {
        return Ok(None);
    }
    let mut inventory = Inventory::default();
    for (name, group) in source.parse::<IndexMap<String, Group>>()? {
        add(&mut inventory, &name, group)?;
    }
    Ok(Some(inventory))
}

fn add(inventory: &mut Inventory, name: &str, group: Group) -> Result<()> {
    inventory.group(name).variables.extend(from_yaml(group.vars));
    for (pattern, Located { origin, value }) in Members::each(group.hosts) {
        inventory.list(&pattern, Listing { origin, group: name.to_owned(), variables: from_yaml(value) })?;
    }
    for (child, Located { origin, value }) in Members::each(group.children) {
        inventory.group(&child).parents.push(Located { origin, value: name.to_owned() });
        add(inventory, &child, value)?;
    }
    Ok(())
}
