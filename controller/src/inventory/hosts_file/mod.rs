//! hosts.yaml. Every other kind of inventory is put into its keys, and so passes the same checks.

mod ansible;
mod form;
mod list;
#[cfg(test)]
mod other_forms_tests;
mod roster;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use fleet_proto::container::ENGINE_VARIABLE;
use fleet_reports::hostlist;
use fleet_reports::text::excerpt;
use serde::Deserialize;

use super::{Host, SshOptions, Transport, is_variable_name};
use crate::yaml::{Located, OneOrMany, Source};
use form::Form;
use roster::Roster;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HostsFile {
    defaults: Option<Located<Keys>>,
    hosts: Located<Vec<Located<Entry>>>,
}

#[derive(Deserialize)]
enum Entry {
    Text(String),
    Map(Box<Keys>),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Keys {
    name: Option<String>,
    address: Option<String>,
    peer_address: Option<String>,
    labels: BTreeMap<String, String>,
    transport: Option<Transport>,
    user: Option<String>,
    port: Option<u16>,
    identity_file: Option<PathBuf>,
    known_hosts_file: Option<PathBuf>,
    proxy_jump: Option<String>,
    ssh_config: Option<PathBuf>,
    sudo: Option<bool>,
    env: BTreeMap<String, Option<String>>,
    dir: Option<String>,
    ports: Option<String>,
    nics: Option<OneOrMany<String>>,
    sysroot: Option<String>,
    container_engine: Option<String>,
    container_args: Option<Vec<String>>,
    allow_system_changes: Option<bool>,
    isolated: Option<bool>,
}

pub fn read(path: &Path) -> Result<Vec<Host>> {
    parse(&Source::read(path)?, std::path::absolute(path)?.parent().unwrap_or(path))
}

fn parse(source: &Source, folder: &Path) -> Result<Vec<Host>> {
    let mut roster = Roster::new(folder);
    match source.parse::<HostsFile>() {
        Ok(file) => file.enrol(&mut roster)?,
        Err(error) => match form::of(source)? {
            Form::Yaml => ansible::yaml::read(source)?.ok_or(error)?.enrol(&mut roster)?,
            Form::AnsibleIni => ansible::ini::read(source)?.enrol(&mut roster)?,
            Form::List => list::read(source, &mut roster)?,
        },
    }
    ensure!(!roster.hosts.is_empty(), "{} lists no hosts", source.name);
    Ok(roster.hosts.into_values().collect())
}

impl HostsFile {
    fn enrol(self, roster: &mut Roster) -> Result<()> {
        if let Some(defaults) = self.defaults.as_ref().filter(|defaults| defaults.name.is_some()) {
            return Err(defaults.origin.error("`name` belongs to a host, not to the defaults"));
        }
        if self.hosts.is_empty() {
            return Err(self.hosts.origin.error("there are no hosts; list them under `hosts`"));
        }
        roster.defaults = self.defaults.map(|defaults| defaults.value).unwrap_or_default();
        for Located { origin, value } in self.hosts.value {
            let keys = match value {
                Entry::Text(name) => Keys { name: Some(name), ..Keys::default() },
                Entry::Map(keys) => *keys,
            };
            roster.add(keys).map_err(|error| origin.error(error))?;
        }
        Ok(())
    }
}

fn settings(own: Keys, defaults: Keys, folder: &Path) -> Result<Host> {
    // ssh expands `~` itself.
    let file = |path: Option<PathBuf>| path.map(|path| if path.starts_with("~") { path } else { folder.join(path) });
    let transport = own.transport.or(defaults.transport).unwrap_or_default();
    let engine =
        own.container_engine.or(defaults.container_engine).map(|name| (ENGINE_VARIABLE.to_owned(), Some(name)));
    let host = Host {
        labels: defaults.labels.into_iter().chain(own.labels).collect(),
        env: defaults.env.into_iter().chain(own.env).chain(engine).collect(),
        container_args: own.container_args.or(defaults.container_args).unwrap_or_default(),
        allow_system_changes: own.allow_system_changes.or(defaults.allow_system_changes).unwrap_or_default(),
        isolated: own.isolated.or(defaults.isolated).unwrap_or_default(),
        transport,
        ssh: SshOptions {
            user: own.user.or(defaults.user),
            port: own.port.or(defaults.port),
            identity_file: file(own.identity_file.or(defaults.identity_file)),
            known_hosts_file: file(own.known_hosts_file.or(defaults.known_hosts_file)),
            proxy_jump: own.proxy_jump.or(defaults.proxy_jump),
            ssh_config: file(own.ssh_config.or(defaults.ssh_config)),
        },
        sudo: own.sudo.or(defaults.sudo).unwrap_or_default(),
        dir: own.dir.or(defaults.dir).map(|dir| agent_dir(&dir)).transpose()?,
        ports: own.ports.or(defaults.ports).map(|ports| port_range(&ports)).transpose()?,
        nics: own.nics.or(defaults.nics).map_or(Ok(Vec::new()), |nics| hostlist::expand(&nics.join(",")))?,
        sysroot: own
            .sysroot
            .or(defaults.sysroot)
            .map(|root| if transport == Transport::Local { folder.join(root).display().to_string() } else { root }),
        ..Host::default()
    };
    if let Some(name) = host.env.keys().find(|name| !is_variable_name(name)) {
        bail!("{name:?} cannot be the name of an environment variable");
    }
    Ok(host)
}

/// A trailing `/` or `/.` would make the checks on the host look through a link.
fn agent_dir(dir: &str) -> Result<String> {
    let clean = Path::new(dir).components().collect::<PathBuf>().display().to_string();
    ensure!(
        clean.len() > 1 && (clean.starts_with('/') || clean.starts_with("~/")),
        "`dir` must be a folder on the host that starts with / or ~/, not `{dir}`"
    );
    ensure!(!clean.contains(char::is_control), "`dir` holds a control character");
    Ok(clean)
}

fn port(text: &str) -> Result<u16> {
    text.parse().ok().filter(|port| *port > 0).with_context(|| format!("`{}` is not a port", excerpt(text)))
}

fn port_range(text: &str) -> Result<(u16, u16)> {
    let range = text.split_once('-').and_then(|(first, last)| first.trim().parse().ok().zip(last.trim().parse().ok()));
    range
        .filter(|(first, last)| 0 < *first && first <= last)
        .with_context(|| format!("`ports` must be a range such as 20000-20100, not `{text}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(text: &str) -> Result<Vec<Host>> {
        parse(&Source { name: "hosts.yaml".into(), text: text.into() }, Path::new("/etc/fleet"))
    }

    #[test]
    fn defaults_lists_and_paths_are_resolved() {
        let text = "defaults: {user: ops, identity_file: id, labels: {rack: 01, row: a}}
hosts:
  - login
  - login
  - {name: 'n[09-10]', address: '192.0.2.[1-2]', user: me, labels: {row: b}, dir: /scratch/fleet/.}";
        let hosts = hosts(text).unwrap();
        let seen: Vec<_> = hosts
            .iter()
            .map(|host| (&*host.name, &*host.address, host.ssh.user.as_deref().unwrap(), &*host.labels["row"]))
            .collect();
        assert_eq!(
            seen,
            [("login", "login", "ops", "a"), ("n09", "192.0.2.1", "me", "b"), ("n10", "192.0.2.2", "me", "b")]
        );
        assert_eq!((&*hosts[2].labels["rack"], hosts[2].dir.as_deref()), ("01", Some("/scratch/fleet")));
        assert_eq!(hosts[0].ssh.identity_file.as_deref(), Some(Path::new("/etc/fleet/id")));
    }

    #[test]
    fn bad_entries_are_refused_with_their_line() {
        for (entry, cause) in [
            ("{name: b, adress: x}", "did you mean `address`"),
            ("{name: a, port: 23}", "listed twice"),
            ("-oProxyCommand=x", "cannot be a host's name"),
            ("n[1-999999999]", "more than 100000 hosts"),
            ("{name: 'b[1-3]', address: 'c[1-2]'}", "2 addresses for 3 names"),
            ("{name: b, transport: shh}", "did you mean `ssh`"),
            ("{name: b, dir: fleet}", "starts with /"),
            ("{address: b}", "no `name`"),
        ] {
            let error = format!("{:#}", hosts(&format!("hosts:\n  - a\n  - {entry}\n")).unwrap_err());
            assert!(error.starts_with("hosts.yaml:3: ") && error.contains(cause), "{error}");
        }
    }
}
