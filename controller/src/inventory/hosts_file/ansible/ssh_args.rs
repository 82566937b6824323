//! ssh's command-line options, as the keys of hosts.yaml.

use anyhow::{Context, Result, bail};
use fleet_reports::text::excerpt;
use itertools::Itertools;

use super::super::{Keys, port};

/// These change neither where we connect nor as whom. Host keys are checked whatever an inventory says.
const HARMLESS: [&str; 16] = [
    "batchmode",
    "compression",
    "connectionattempts",
    "connecttimeout",
    "controlmaster",
    "controlpath",
    "controlpersist",
    "forwardagent",
    "identitiesonly",
    "loglevel",
    "passwordauthentication",
    "preferredauthentications",
    "serveralivecountmax",
    "serveraliveinterval",
    "stricthostkeychecking",
    "tcpkeepalive",
];
const HARMLESS_FLAGS: &str = "AaCqTtvXx";
const ADVICE: &str = "put it in ssh_config instead";

pub(super) fn apply(keys: &mut Keys, arguments: &str) -> Result<()> {
    let mut words = shlex::split(arguments).context("a quote is not closed")?.into_iter();
    while let Some(word) = words.next() {
        let unknown = || format!("`{}` cannot be followed; {ADVICE}", excerpt(&word));
        let mut letters = word.strip_prefix('-').with_context(unknown)?.chars();
        let Some(flag) = letters.find(|flag| !HARMLESS_FLAGS.contains(*flag)) else { continue };
        let attached = Some(letters.as_str().to_owned()).filter(|value| !value.is_empty());
        let value = attached.or_else(|| words.next()).with_context(unknown)?;
        match flag {
            'F' => keys.ssh_config = Some(value.into()),
            'J' => set(keys, "ProxyJump", &value)?,
            'i' => set(keys, "IdentityFile", &value)?,
            'l' => set(keys, "User", &value)?,
            'p' => set(keys, "Port", &value)?,
            'o' => {
                let (option, value) = value.split_once(['=', ' ']).with_context(unknown)?;
                set(keys, option, value.trim_start_matches(['=', ' ']))?;
            }
            _ => bail!(unknown()),
        }
    }
    Ok(())
}

/// As in ssh, an option keeps its first value.
pub(super) fn set(keys: &mut Keys, option: &str, value: &str) -> Result<()> {
    fn first<T>(key: &mut Option<T>, value: impl Into<T>) {
        key.get_or_insert(value.into());
    }
    match option.to_lowercase().as_str() {
        "user" => first(&mut keys.user, value),
        "port" => first(&mut keys.port, port(value)?),
        "identityfile" => first(&mut keys.identity_file, value),
        "userknownhostsfile" => first(&mut keys.known_hosts_file, value),
        "proxyjump" => first(&mut keys.proxy_jump, value),
        "proxycommand" => first(
            &mut keys.proxy_jump,
            jump_host(value)
                .with_context(|| format!("this ProxyCommand is more than `ssh -W %h:%p HOST`; {ADVICE}"))?,
        ),
        known if HARMLESS.contains(&known) => {}
        _ => bail!("`{}` cannot be followed; {ADVICE}", excerpt(option)),
    }
    Ok(())
}

/// The way to write a jump host before there was `ProxyJump`.
fn jump_host(command: &str) -> Option<&str> {
    match command.split_whitespace().filter(|word| *word != "-q").collect_vec()[..] {
        ["ssh", "-W", "%h:%p", host] | ["ssh", host, "-W", "%h:%p"] => Some(host),
        _ => None,
    }
}
