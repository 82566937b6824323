//! A host's SSH settings, as `ssh -G` resolves them. No library reads `Match` and `Include` as it does.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::inventory::SshOptions;

const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Settings {
    pub hostname: String,
    pub port: u16,
    pub user: String,
    pub identity_files: Vec<PathBuf>,
    pub certificate_files: Vec<PathBuf>,
    pub identities_only: bool,
    pub agent_socket: Option<PathBuf>,
    pub batch_mode: bool,
    /// New keys go into the first.
    pub user_known_hosts: Vec<PathBuf>,
    pub global_known_hosts: Vec<PathBuf>,
    pub revoked_keys: Option<PathBuf>,
    pub host_key_alias: Option<String>,
    pub accept_new_keys: bool,
    pub hash_known_hosts: bool,
    pub proxy_jump: Option<String>,
    pub proxy_command: Option<String>,
    pub connect_timeout: Duration,
    pub key_exchanges: Vec<String>,
}

impl Settings {
    pub fn new(dump: &str, destination: &str, options: &SshOptions, is_jump_host: bool) -> Result<Self> {
        let mut settings = Self::parse(dump, destination)?;
        if let Some(file) = &options.identity_file {
            let file = expand_home(&file.to_string_lossy());
            ensure!(file.exists(), "the identity_file {} does not exist; correct it in the hosts file", file.display());
            settings.identity_files.insert(0, file);
        }
        if let Some(file) = &options.known_hosts_file {
            // The hosts file names where its hosts' keys are. A jump host may be known in the usual place.
            settings.user_known_hosts.retain(|_| is_jump_host);
            settings.user_known_hosts.insert(0, expand_home(&file.to_string_lossy()));
        }
        Ok(settings)
    }

    /// Names the sshd that a new connection meets first. A ProxyCommand is taken to lead through one.
    pub fn first_server(&self) -> String {
        match &self.proxy_command {
            Some(command) => command.replace(&self.hostname, ""),
            None => format!("{}:{} {}", self.hostname, self.port, self.proxy_jump.as_deref().unwrap_or_default()),
        }
    }

    pub(super) fn parse(dump: &str, destination: &str) -> Result<Self> {
        let values: HashMap<&str, Vec<&str>> = dump.lines().filter_map(|line| line.split_once(' ')).into_group_map();
        let all = |key: &str| values.get(key).into_iter().flatten().copied().filter(|value| *value != "none");
        let one = |key: &str| all(key).next();
        let required =
            |key: &str| one(key).with_context(|| format!("`ssh -G` gave no {key}; check that `ssh` is OpenSSH's"));
        let enabled = |key: &str| matches!(one(key), Some("yes" | "true"));

        let (hostname, port, user) = (required("hostname")?, required("port")?, required("user")?);
        let home = std::env::home_dir().unwrap_or_default().display().to_string();
        let tokens = [
            ('h', hostname.to_owned()),
            ('p', port.to_owned()),
            ('r', user.to_owned()),
            ('n', one("host").unwrap_or(destination).to_owned()),
            ('k', one("hostkeyalias").or(one("host")).unwrap_or(destination).to_owned()),
            ('d', home),
            ('u', std::env::var("USER").unwrap_or_default()),
            ('i', rustix::process::getuid().as_raw().to_string()),
            ('l', rustix::system::uname().nodename().to_string_lossy().into_owned()),
            ('%', "%".to_owned()),
        ];
        let path = |text: &str| expand_home(&expand_tokens(&expand_variables(text), &tokens));
        let agent_socket = match values.get("identityagent").map(|socket| socket[0]) {
            None | Some("SSH_AUTH_SOCK") => std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from),
            Some("none") => None,
            Some(socket) => socket
                .strip_prefix('$')
                .map_or_else(|| Some(path(socket)), |name| std::env::var_os(name).map(PathBuf::from)),
        };
        Ok(Self {
            hostname: hostname.to_owned(),
            port: port.parse()?,
            user: user.to_owned(),
            identity_files: all("identityfile").map(path).collect(),
            certificate_files: all("certificatefile").map(path).collect(),
            identities_only: enabled("identitiesonly"),
            agent_socket,
            batch_mode: enabled("batchmode"),
            user_known_hosts: one("userknownhostsfile").map(split_paths).unwrap_or_default(),
            global_known_hosts: one("globalknownhostsfile").map(split_paths).unwrap_or_default(),
            revoked_keys: one("revokedhostkeys").map(path),
            host_key_alias: one("hostkeyalias").map(str::to_owned),
            accept_new_keys: matches!(one("stricthostkeychecking"), Some("accept-new" | "false" | "no" | "off")),
            hash_known_hosts: enabled("hashknownhosts"),
            proxy_jump: one("proxyjump").map(|hops| expand_tokens(hops, &tokens)),
            proxy_command: one("proxycommand").map(|command| expand_tokens(command, &tokens)),
            key_exchanges: all("kexalgorithms").flat_map(|names| names.split(',')).map(str::to_owned).collect(),
            connect_timeout: one("connecttimeout")
                .and_then(|seconds| seconds.parse().ok())
                .filter(|&seconds| seconds > 0)
                .map_or(DEFAULT_CONNECT_TIMEOUT, Duration::from_secs),
        })
    }
}

/// `ssh -G` joins paths with spaces and does not quote them, so a word that starts no path continues one.
fn split_paths(text: &str) -> Vec<PathBuf> {
    let words = text.split(' ').map(str::to_owned);
    words
        .coalesce(
            |path, next| if next.starts_with(['/', '~']) { Err((path, next)) } else { Ok(format!("{path} {next}")) },
        )
        .map(|path| expand_home(&path))
        .collect()
}

pub fn expand_home(path: &str) -> PathBuf {
    path.strip_prefix("~/").zip(std::env::home_dir()).map_or_else(|| path.into(), |(rest, home)| home.join(rest))
}

fn expand_variables(text: &str) -> String {
    let mut parts = text.split("${");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        let (name, rest) = part.split_once('}').unwrap_or((part, ""));
        done + &std::env::var(name).unwrap_or_default() + rest
    })
}

fn expand_tokens(text: &str, tokens: &[(char, String)]) -> String {
    let (mut expanded, mut letters) = (String::new(), text.chars().peekable());
    while let Some(letter) = letters.next() {
        match tokens.iter().find(|(token, _)| letter == '%' && letters.peek() == Some(token)) {
            Some((_, value)) => {
                expanded += value;
                letters.next();
            }
            None => expanded.push(letter),
        }
    }
    expanded
}
