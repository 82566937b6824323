//! Runs `ssh -G`, once for all hosts to which the same parts of ssh_config apply. For each host it would cost a
//! third of what connecting does.
//!
//! It reads the files only to tell which hosts are alike, and asks about a host alone where it cannot tell.

use std::collections::HashMap;
use std::hash::Hash;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use fleet_reports::text::last_line;
use itertools::Itertools;
use tokio::process::Command;
use tokio::sync::{OnceCell, Semaphore};
use wildmatch::WildMatch;

use super::config::expand_home;
use crate::inventory::SshOptions;

/// A token in one of these would make `ssh -G` print something else for each host.
const EXPANDED: [&str; 6] = ["match", "include", "user", "userknownhostsfile", "identityagent", "revokedhostkeys"];

type Cells<K, V> = Mutex<HashMap<K, Arc<OnceCell<V>>>>;

#[derive(Default)]
pub struct Resolver {
    /// `None` where hosts cannot be compared.
    blocks: Cells<SshOptions, Option<Vec<Block>>>,
    /// `None` where the first such host was not as foreseen.
    dumps: Cells<Likeness, Option<String>>,
}

/// Hosts for which this is equal differ only in their names.
#[derive(PartialEq, Eq, Hash)]
struct Likeness {
    options: SshOptions,
    /// The blocks that apply, each time that ssh reads the files.
    passes: [Vec<String>; 2],
    /// A `HostName` may stand in a block that ssh passes over. A host of that very name cannot show whether it did.
    keeps_its_name: bool,
}

/// What stands under a `Host` or `Match` line, or above the first.
#[derive(Default)]
pub(super) struct Block {
    /// Each with whether it is negated. Empty: it applies to all hosts or to none.
    patterns: Vec<(WildMatch, bool)>,
    hostname: Option<String>,
    /// Its file and its lines, less the two that name the host.
    rest: String,
}

fn cell<K: Hash + Eq, V>(cells: &Cells<K, V>, key: K) -> Arc<OnceCell<V>> {
    cells.lock().expect("no holder panics").entry(key).or_default().clone()
}

impl Resolver {
    /// What `ssh -G` prints for it, as far as we read that.
    pub async fn dump(&self, destination: &str, options: &SshOptions) -> Result<String> {
        match self.shared(destination, options).await {
            Some(dump) => Ok(dump),
            None => Ok(ask(destination, options).await?.0),
        }
    }

    /// The dump of a like host under this one's names. `None` where it has to be asked about alone.
    async fn shared(&self, destination: &str, options: &SshOptions) -> Option<String> {
        if !is_plain(destination) {
            return None;
        }
        // The first host to come learns which files there are, and need not ask again.
        let mut own_dump = None;
        let read = async || {
            let (dump, files) = ask(destination, options).await.ok()?;
            own_dump = Some(dump);
            let by_file: Vec<_> = files.iter().map(|file| read_blocks(file)).collect::<Option<_>>()?;
            // An ssh that names no files may yet have read some.
            (!files.is_empty()).then(|| by_file.into_iter().flatten().collect())
        };
        let blocks = cell(&self.blocks, options.clone());
        let Some(blocks) = blocks.get_or_init(read).await else { return own_dump };
        let Some(hostname) = foresee_hostname(blocks, destination) else { return own_dump };

        let likeness = Likeness {
            options: options.clone(),
            keeps_its_name: hostname == destination,
            // After `Match final`, ssh reads all again with the real name.
            passes: [destination, &hostname]
                .map(|name| applying(blocks, name).map(|block| block.rest.clone()).collect()),
        };
        let ask_for_all = async || {
            let dump = if let Some(dump) = own_dump { dump } else { ask(destination, options).await.ok()?.0 };
            dump.lines().any(|line| line.strip_prefix("hostname ") == Some(&hostname)).then_some(dump)
        };
        let dump = cell(&self.dumps, likeness);
        Some(renamed(dump.get_or_init(ask_for_all).await.as_ref()?, destination, &hostname))
    }
}

/// Such a name has no user, port or token in it, and ssh does not change its case.
fn is_plain(name: &str) -> bool {
    name.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '.' | '-' | '_'))
}

fn applying<'a>(blocks: &'a [Block], name: &'a str) -> impl Iterator<Item = &'a Block> {
    blocks.iter().filter(move |block| block.applies_to(name))
}

/// `None` where several blocks give one, since we do not know in which order ssh meets them.
pub(super) fn foresee_hostname(blocks: &[Block], destination: &str) -> Option<String> {
    let given = applying(blocks, destination).filter_map(|block| block.hostname.as_deref()).at_most_one().ok()?;
    Some(given.unwrap_or("%h").replace("%h", destination)).filter(|name| is_plain(name))
}

fn renamed(dump: &str, host: &str, hostname: &str) -> String {
    let rename = |line: &str| match line.split(' ').next() {
        Some("host") => format!("host {host}\n"),
        Some("hostname") => format!("hostname {hostname}\n"),
        _ => format!("{line}\n"),
    };
    dump.lines().map(rename).collect()
}

impl Block {
    fn applies_to(&self, name: &str) -> bool {
        let any = |negated: bool| self.patterns.iter().any(|(pattern, is)| *is == negated && pattern.matches(name));
        self.patterns.is_empty() || (any(false) && !any(true))
    }
}

/// `None` if the file could tell hosts apart in a way that we do not follow.
pub(super) fn read_blocks(file: &str) -> Option<Vec<Block>> {
    let fresh = || Block { rest: file.to_owned(), ..Block::default() };
    let mut blocks = vec![fresh()];
    for line in std::fs::read_to_string(file).ok()?.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let is_gap = |letter: char| letter.is_whitespace() || letter == '=';
        let Some((key, value)) = line.split_once(is_gap) else { continue };
        let (key, value) = (key.to_lowercase(), value.trim_start_matches(is_gap));
        let asks_for_host = key == "canonicalizehostname" || (key == "match" && value.to_lowercase().contains("host"));
        let is_unusual = key.contains('"') || (key.starts_with("host") && value.contains(['"', '\'', '#', '\\']));
        if asks_for_host || is_unusual || (EXPANDED.contains(&key.as_str()) && value.contains('%')) {
            return None;
        }
        if key == "host" || key == "match" {
            blocks.push(fresh());
        }
        let block = blocks.last_mut()?;
        match key.as_str() {
            "host" => {
                let pattern = |word: &str| (WildMatch::new(word.trim_start_matches('!')), word.starts_with('!'));
                block.patterns = value.split_whitespace().map(pattern).collect();
            }
            "hostname" if block.hostname.is_none() => {
                block.hostname = Some(value.to_owned());
                block.rest += "\nhostname";
            }
            _ => block.rest += &format!("\n{line}"),
        }
    }
    Some(blocks)
}

/// Also gives the files that it read.
async fn ask(destination: &str, options: &SshOptions) -> Result<(String, Vec<String>)> {
    static PROCESSES: Semaphore = Semaphore::const_new(16);
    let mut ssh = Command::new("ssh");
    ssh.args(["-G", "-T", "-v"]).stdin(Stdio::null());
    let given = [
        ("-F", options.ssh_config.as_ref().map(|path| expand_home(&path.to_string_lossy()).display().to_string())),
        ("-l", options.user.clone()),
        ("-p", options.port.map(|port| port.to_string())),
        ("-o", options.proxy_jump.as_ref().map(|hops| format!("ProxyJump={hops}"))),
    ];
    for (flag, value) in given {
        ssh.args(value.iter().flat_map(|value| [flag, value]));
    }
    let _turn = PROCESSES.acquire().await?;
    let output = ssh.arg("--").arg(destination).output().await;
    let output = output.context("cannot run `ssh -G`, which reads ssh_config for us; install the OpenSSH client")?;
    let log = String::from_utf8_lossy(&output.stderr);
    let mut complaints = log.lines().filter(|line| !line.starts_with("debug") && !line.starts_with("OpenSSH"));
    ensure!(output.status.success(), "ssh: {}", complaints.find_map(last_line).unwrap_or_default());
    let files = log.lines().filter_map(|line| line.strip_prefix("debug1: Reading configuration data "));
    let files = files.unique().map(|file| file.trim_end().to_owned()).collect();
    Ok((String::from_utf8_lossy(&output.stdout).into_owned(), files))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[tokio::test]
    async fn a_host_name_that_ssh_passes_over_sends_no_host_to_another() {
        let config = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&config, "Match user somebody-else\nHostName b1\n").unwrap();
        let options = SshOptions { ssh_config: Some(config.path().to_owned()), ..Default::default() };
        let resolver = Resolver::default();
        for host in ["b1", "b2"] {
            let dump = resolver.dump(host, &options).await.unwrap();
            assert!(dump.contains(&format!("\nhostname {host}\n")), "{host} gets {dump}");
        }
    }

    #[tokio::test]
    async fn every_host_gets_what_ssh_itself_says_of_it() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(9));
        let [main, included] = ["config", "more"].map(|name| folder.path().join(name));
        let include = format!("Include {}", included.display());
        #[rustfmt::skip]
        let lines = [
            "Host a1", "Host a2", "Host a* !a3", "host=b? a3", "Host *", "Host *.lan", "Match final all", "Match user ops",
            "HostName %h.lan", "HostName 192.0.2.1", "Hostname = b1", "User ops", "Port 23", "Port 24", "IdentityFile /%h",
        ];
        let rare =
            ["Match host a2", "UserKnownHostsFile /%h", "Host \"a1\"", "Match exec \"test %n = b2\"", "HostName A"];
        let mut shared = 0;
        for _ in 0..40 {
            for (file, more) in [(&main, include.as_str()), (&included, "")] {
                let mut text: Vec<&str> =
                    (0..random.random_range(0..7)).map(|_| *lines.choose(&mut random).unwrap()).collect();
                text.extend(
                    [more].into_iter().chain(rare.choose(&mut random).copied().filter(|_| random.random_bool(0.1))),
                );
                text.shuffle(&mut random);
                std::fs::write(file, text.join("\n")).unwrap();
            }
            let (resolver, options) =
                (Resolver::default(), SshOptions { ssh_config: Some(main.clone()), ..Default::default() });
            for host in ["a1", "a2", "a3", "a4", "b1", "b2"] {
                let configs = [&main, &included].map(|file| std::fs::read_to_string(file).unwrap());
                let (ours, own) = tokio::join!(resolver.dump(host, &options), ask(host, &options));
                assert!(ours.unwrap() == own.unwrap().0, "{host} with {configs:#?}");
            }
            shared += usize::from((1..6).contains(&resolver.dumps.lock().unwrap().len()));
        }
        assert!(shared > 20, "{shared}");
    }
}
