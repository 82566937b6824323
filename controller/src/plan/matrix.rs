//! Every combination of the matrix's values, with `--set` applied.

use anyhow::{Context, Result, bail, ensure};
use fleet_reports::event::Variant;
use fleet_reports::text::suggestion;
use indexmap::IndexMap;
use itertools::Itertools;

use super::PlanVariant;
use super::file::{Axis, Vars};
use super::scope::check_name;
use crate::template::Data;
use crate::yaml::{Located, Origin, plain_value};

const MAX_VARIANTS: usize = 10_000;

struct Values {
    origin: Origin,
    named: bool,
    values: Vec<(String, Vars)>,
}

pub fn variants(matrix: IndexMap<String, Located<Axis>>, vars: Vars, settings: &[String]) -> Result<Vec<PlanVariant>> {
    let mut axes: IndexMap<String, Values> = IndexMap::new();
    for (name, Located { origin, value }) in matrix {
        let (named, values) = match value {
            Axis::Text(only) => (false, vec![(only, Vars::new())]),
            Axis::List(values) => (false, values.into_iter().map(|value| (value, Vars::new())).collect()),
            Axis::Map(values) => (true, values.into_iter().collect()),
        };
        check_name(&name, &origin)?;
        axes.insert(name, Values { origin, named, values });
    }
    let carried = axes.values().flat_map(|axis| &axis.values).flat_map(|(_, vars)| vars.clone());
    let declared: Vars = carried.chain(vars.clone()).collect();
    for (name, data) in &declared {
        check_name(name, &data.origin)?;
        if axes.contains_key(name) {
            return Err(data.origin.error(format!("`{name}` is both a var and a matrix axis")));
        }
    }

    let mut set_vars = Vars::new();
    for setting in settings {
        apply(setting, &mut axes, &declared, &mut set_vars).with_context(|| format!("--set {setting}"))?;
    }
    let mut count: usize = 1;
    for (name, Values { origin, values, .. }) in &axes {
        count = count.saturating_mul(values.len());
        let problem = match values.iter().map(|(value, _)| value).duplicates().next() {
            Some(twice) => format!("`{name}` has the value {twice} twice"),
            None if values.is_empty() || values.iter().any(|(value, _)| value.is_empty()) => {
                format!("`{name}` needs values, none of them empty")
            }
            None if count > MAX_VARIANTS => format!("the matrix has more than {MAX_VARIANTS} variants"),
            None => continue,
        };
        return Err(origin.error(problem));
    }

    let combinations = axes.values().map(|axis| &axis.values).multi_cartesian_product();
    let variant = |combination: Vec<&(String, Vars)>| {
        let axes = Variant(axes.keys().cloned().zip(combination.iter().map(|(value, _)| value.clone())).collect());
        let carried = combination.iter().flat_map(|(_, vars)| vars.clone());
        PlanVariant {
            name: axes.name(),
            axes,
            vars: vars.clone().into_iter().chain(carried).chain(set_vars.clone()).collect(),
        }
    };
    Ok(combinations.map(variant).collect())
}

fn apply(setting: &str, axes: &mut IndexMap<String, Values>, declared: &Vars, set_vars: &mut Vars) -> Result<()> {
    let (key, text) = setting.split_once('=').context("write KEY=VALUE")?;
    let origin = Origin::option(&format!("--set {key}"));
    let items = || text.split(',').map(str::trim);
    if let Some(axis) = axes.get_mut(key) {
        let known: IndexMap<String, Vars> = std::mem::take(&mut axis.values).into_iter().collect();
        // A value of the plan's may itself hold a comma.
        let wanted = if known.contains_key(text) { vec![text] } else { items().collect() };
        for value in wanted {
            ensure!(
                !axis.named || known.contains_key(value),
                "`{key}` has no value `{value}`{}",
                suggestion(value, &known.keys().collect_vec())
            );
            axis.values.push((value.to_owned(), known.get(value).cloned().unwrap_or_default()));
        }
        axis.origin = origin;
    } else if let Some(default) = declared.get(key) {
        let value = if default.is_array() {
            items().filter(|item| !item.is_empty()).map(plain_value).collect()
        } else {
            plain_value(text)
        };
        set_vars.insert(key.to_owned(), Data { origin, value });
    } else {
        bail!(
            "the plan has no var or axis `{key}`{}",
            suggestion(key, &axes.keys().chain(declared.keys()).collect_vec())
        );
    }
    Ok(())
}
