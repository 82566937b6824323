//! The `ansible_*` variables that say how a host is reached, as the keys of hosts.yaml.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use fleet_reports::text::excerpt;
use regex::Regex;

use super::super::{Keys, port};
use super::ssh_args;
use super::variables::InForce;
use crate::inventory::Transport;

type Apply = fn(&mut Keys, &str) -> Result<()>;

/// Each setting's spellings, of which the first that is set wins. The settings are in the order of Ansible's ssh
/// command, where the first value of an option wins too.
const SETTINGS: [(&[&str], Apply); 14] = [
    (&["ansible_connection"], transport),
    (&["ansible_ssh_host", "ansible_host"], |keys, address| {
        keys.address = Some(address.to_owned());
        Ok(())
    }),
    (&["ansible_ssh_args"], ssh_args::apply),
    (&["ansible_ssh_port", "ansible_port"], |keys, number| {
        keys.port.get_or_insert(port(number)?);
        Ok(())
    }),
    (&["ansible_ssh_private_key_file", "ansible_private_key_file"], |keys, file| {
        ssh_args::set(keys, "IdentityFile", file)
    }),
    (&["ansible_ssh_user", "ansible_user"], |keys, user| ssh_args::set(keys, "User", user)),
    (&["ansible_ssh_common_args"], ssh_args::apply),
    (&["ansible_ssh_extra_args"], ssh_args::apply),
    (&["ansible_ssh_executable"], |keys, program| {
        let is_ssh = Path::new(program).ends_with("ssh");
        ensure!(is_ssh || is_local(keys), "fleetctl has its own SSH client; use a ProxyCommand in ssh_config");
        Ok(())
    }),
    (&["ansible_become", "ansible_sudo"], |keys, flag| {
        keys.sudo = Some(boolean(flag)?).filter(|sudo| *sudo);
        Ok(())
    }),
    (&["ansible_become_method"], |keys, method| {
        only_for_sudo(keys, method.trim_start_matches("ansible.builtin."), "sudo")
    }),
    (&["ansible_sudo_user", "ansible_become_user"], |keys, user| only_for_sudo(keys, user, "root")),
    (&["ansible_sudo_exe", "ansible_become_exe"], |keys, program| {
        only_for_sudo(keys, program.trim_start_matches("/usr/bin/"), "sudo")
    }),
    (&["ansible_ssh_pkcs11_provider"], |_, _| bail!("add the token's key to ssh-agent instead")),
];

/// Ways to log in that we lack. They do no harm beside a key file.
const OTHER_LOGINS: [&str; 5] =
    ["ansible_password", "ansible_ssh_pass", "ansible_ssh_password", "ansible_private_key", "ansible_ssh_private_key"];

pub(super) fn keys(host: &str, variables: &InForce, folder: &Path) -> Result<Keys> {
    let first_set = |names: &[&'static str]| {
        names.iter().find_map(|&name| {
            let variable = variables.get(name)?;
            Some((name, &variable.origin, variable.value.as_deref().filter(|text| !text.is_empty())?))
        })
    };
    let lookup = |name: &str| match name {
        "inventory_hostname" => Some(host),
        "inventory_hostname_short" => host.split('.').next(),
        "inventory_dir" => folder.to_str(),
        _ => variables.get(name)?.value.as_deref(),
    };
    let mut keys = Keys { name: Some(host.to_owned()), ..Keys::default() };
    for (spellings, apply) in SETTINGS {
        if let Some((name, origin, text)) = first_set(spellings) {
            filled(text, lookup)
                .and_then(|text| apply(&mut keys, &text))
                .context(name)
                .map_err(|error| origin.error(error))?;
        }
    }
    match first_set(&OTHER_LOGINS) {
        Some((name, origin, _)) if keys.identity_file.is_none() && !is_local(&keys) => Err(origin.error(format!(
            "{name}: fleetctl logs in only with key files and ssh-agent; remove it, or add ansible_ssh_private_key_file"
        ))),
        _ => Ok(keys),
    }
}

/// Fills each `{{ name }}` that stands for plain text. The rest of Jinja would need Ansible's filters and look-ups.
fn filled<'a>(text: &str, lookup: impl Fn(&str) -> Option<&'a str>) -> Result<String> {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{\s*(\w+)\s*\}\}").expect("valid"));
    const MAX_BYTES: usize = 4096;
    let (mut filled, mut end) = (String::new(), 0);
    for found in PLACEHOLDER.captures_iter(text) {
        let value =
            lookup(&found[1]).with_context(|| format!("the inventory gives `{}` no value", excerpt(&found[1])))?;
        filled.extend([&text[end..found.get_match().start()], value]);
        end = found.get_match().end();
        ensure!(filled.len() <= MAX_BYTES, "it is longer than {MAX_BYTES} bytes");
    }
    filled += &text[end..];
    ensure!(!filled.contains("$ANSIBLE_VAULT"), "it is encrypted; write the value itself");
    ensure!(
        !filled.contains("{{") && !filled.contains("{%"),
        "only Ansible can fill this template; write the value itself"
    );
    Ok(filled)
}

fn is_local(keys: &Keys) -> bool {
    keys.transport == Some(Transport::Local)
}

fn transport(keys: &mut Keys, connection: &str) -> Result<()> {
    match connection.trim_start_matches("ansible.builtin.") {
        "ssh" | "smart" | "paramiko" | "paramiko_ssh" => {}
        "local" => keys.transport = Some(Transport::Local),
        other => bail!("`{}` is not ssh or local; describe such a host in a hosts.yaml", excerpt(other)),
    }
    Ok(())
}

fn only_for_sudo(keys: &Keys, given: &str, possible: &str) -> Result<()> {
    ensure!(keys.sudo.is_none() || given == possible, "only `{possible}` is supported, not `{}`", excerpt(given));
    Ok(())
}

fn boolean(text: &str) -> Result<bool> {
    match text.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Ok(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Ok(false),
        _ => bail!("`{}` is not true or false", excerpt(text)),
    }
}
