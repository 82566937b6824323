//! Gives each stack that has to be built its cache key. Hosts and variants with one key share one build.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use fleet_proto::EnvChange;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::images::Images;
use super::survey::{Survey, closure};
use crate::hardware::first_gpu;
use crate::link::{Link, environment};
use crate::plan::{Install, Plan, Recipe, Way};
use crate::run::command::stack_changes;
use crate::run::site::{Setting, Site, StackState};
use crate::sources::{Resolved, Sources, digest};

#[derive(Default)]
pub struct Graph {
    /// By slot. A node comes after those that it needs.
    pub nodes: IndexMap<String, Node>,
    pub wishes: Vec<Wish>,
}

pub struct Node {
    pub key: String,
    pub stack: String,
    pub variants: IndexSet<String>,
    pub install: Install,
    pub recipe: Recipe,
    /// Each with its folder.
    pub sources: Vec<(String, Rc<Resolved>)>,
    /// The built stacks that it needs to run, and to be built.
    pub needs: Vec<usize>,
    pub build_needs: Vec<usize>,
    /// With all that it needs on the paths.
    pub env: Vec<EnvChange>,
    pub build_env: Vec<EnvChange>,
    /// What a container of its build gets, and one of its check.
    pub volumes: Vec<String>,
    pub check_volumes: Vec<String>,
    /// The sites that it is the right build for, each with what it would lack to make it.
    pub sites: BTreeMap<usize, Vec<String>>,
}

impl Node {
    pub fn descriptions(&self) -> Vec<String> {
        self.sources
            .iter()
            .map(|(_, source)| source.description.clone())
            .pad_using(1, |_| "its recipe".to_owned())
            .collect()
    }
}

/// A variant's stack must be on a site.
pub struct Wish {
    pub site: usize,
    pub variant: usize,
    pub stack: usize,
    pub node: usize,
}

impl Graph {
    /// Also writes each built stack's real prefix into the sites' settings.
    pub async fn new(
        plan: &Plan,
        sites: &mut [Site],
        links: &[Link],
        surveys: &[Survey],
        sources: &Sources<'_>,
        images: &Images<'_>,
    ) -> Self {
        let mut graph = Self::default();
        for (index, (site, link, survey)) in itertools::izip!(sites, links, surveys).enumerate() {
            let platform = site.facts.as_ref().map(|facts| {
                format!("{:?}", (&facts.os, &facts.cpu.arch, &facts.cpu.model, first_gpu(facts).map(|gpu| &gpu.arch)))
            });
            let platform = format!(
                "{}{} {} {:?}",
                link.host.circle(),
                platform.unwrap_or_default(),
                link.cache_folder(),
                build_variables(link)
            );
            for (variant, (setting, wanted)) in site.settings.iter_mut().zip(&survey.wanted).enumerate() {
                let Ok(setting) = setting else { continue };
                let mut here = Here {
                    plan,
                    setting,
                    link,
                    sources,
                    images,
                    site: index,
                    platform: &platform,
                    nodes: HashMap::new(),
                };
                for stack in closure(plan, wanted.iter().copied()) {
                    let state = match here.node(stack).await {
                        Ok(None) => continue,
                        Ok(Some(node)) => {
                            let entry = graph.nodes.entry(node.install.slot.clone());
                            let position = entry.index();
                            let node = entry.or_insert(node);
                            node.variants.insert(plan.variants[variant].name.clone());
                            node.sites
                                .insert(index, survey.missing.get(&(variant, stack)).cloned().unwrap_or_default());
                            here.nodes.insert(stack, (position, node.key.clone()));
                            graph.wishes.extend(wanted.contains(&stack).then_some(Wish {
                                site: index,
                                variant,
                                stack,
                                node: position,
                            }));
                            continue;
                        }
                        Err(state) => state,
                    };
                    here.setting.stacks[stack].iter_mut().for_each(|stack| stack.state = state.clone());
                }
            }
        }
        graph
    }
}

/// Those of a host's variables that change what a compiler makes. Others differ from host to host to no effect.
fn build_variables(link: &Link) -> Vec<(&String, &Option<String>)> {
    link.host
        .env
        .iter()
        .filter(|(name, _)| {
            ["CC", "CXX", "FC"].contains(&name.as_str()) || name.ends_with("FLAGS") || name.ends_with("PATH")
        })
        .collect()
}

/// One variant on one site.
struct Here<'a> {
    plan: &'a Plan,
    setting: &'a mut Setting,
    link: &'a Link,
    sources: &'a Sources<'a>,
    images: &'a Images<'a>,
    site: usize,
    platform: &'a str,
    /// For each built stack so far, its node's position and key.
    nodes: HashMap<usize, (usize, String)>,
}

impl Here<'_> {
    /// `None` for a stack that is not built.
    async fn node(&mut self, index: usize) -> Result<Option<Node>, StackState> {
        let (plan, stack) = (self.plan, &self.plan.stacks[index]);
        let mut needed_keys = Vec::new();
        for (need, here) in self.setting.needed(&stack.build_needs) {
            needed_keys.push(match (&here.state, self.nodes.get(&need)) {
                (StackState::Found { key, .. }, _) | (_, Some((_, key))) => {
                    format!("{key} {:?} {:?}", here.install.exports, here.install.paths)
                }
                _ => return Err(StackState::Blocked),
            });
        }
        // The prefix follows from the key, so the key is made from the recipe without it.
        let unusable = |error: anyhow::Error| StackState::Unusable(format!("{error:#}"));
        let Some(Install { way: Way::Build(recipe), prefix, .. }) =
            self.setting.place(plan, index, "$PREFIX").map_err(unusable)?
        else {
            return Ok(None);
        };
        let mut sources = Vec::new();
        for (folder, source) in &recipe.sources {
            sources.push((folder.clone(), self.sources.resolve(source).await.map_err(StackState::Unusable)?));
        }
        let content = sources.iter().map(|(folder, source)| format!("{folder}={}", source.id)).join(" ");
        let image = match &recipe.image {
            Some(image) => {
                self.images.id(&image.base, self.site).await.map_err(|error| StackState::Unusable(error.to_string()))?
            }
            None => String::new(),
        };
        let key = digest(&[
            &image,
            &prefix,
            &stack.name,
            &format!("{:?} {:?}", recipe.steps, recipe.env),
            &content,
            &needed_keys.join(" "),
            self.platform,
        ]);

        // Hosts may share a cache, but not their systems.
        let owner =
            if recipe.changes_host() { format!("-{}", self.link.host.name.replace(':', "-")) } else { String::new() };
        let slot = format!("{}/{}-{key}{owner}", self.link.cache_folder(), stack.name);
        let Some(install) = self.setting.place(plan, index, &slot).map_err(unusable)? else { return Ok(None) };
        let Way::Build(recipe) = install.way.clone() else { return Ok(None) };
        let built = |needs: &[usize]| needs.iter().filter_map(|need| Some(self.nodes.get(need)?.0)).collect();
        let env = |needs: &[usize]| {
            self.setting
                .needed(needs)
                .flat_map(|(_, stack)| stack_changes(&stack.install))
                .chain(stack_changes(&install))
                .collect_vec()
        };
        Ok(Some(Node {
            stack: stack.name.clone(),
            variants: IndexSet::new(),
            needs: built(&stack.needs),
            build_needs: built(&stack.build_needs),
            env: env(&stack.needs),
            build_env: env(&stack.build_needs).into_iter().chain(environment(&recipe.env)).collect(),
            volumes: self.setting.volumes(&stack.build_needs),
            check_volumes: self.setting.volumes(&stack.needs),
            sites: BTreeMap::new(),
            recipe: *recipe,
            key,
            install,
            sources,
        }))
    }
}
