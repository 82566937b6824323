//! Plain lists and MPI hostfiles: `[user@]hosts[:slots] [key=value ...]` on each line.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use fleet_reports::hostlist;
use fleet_reports::text::excerpt;
use itertools::Itertools;
use regex::Regex;

use super::form::{lines, without_comment};
use super::{Keys, Roster, port};
use crate::yaml::Source;

const USER_KEYS: [&str; 4] = ["user", "username", "user_name", "user-name"];

/// Open MPI's and Hydra's words for how ranks are placed. Here a plan decides that.
fn places_ranks(key: &str) -> bool {
    let counted = key.split(['-', '_']).filter(|part| *part != "max").exactly_one();
    counted.is_ok_and(|word| ["slots", "cpu", "count"].contains(&word)) || ["binding", "ifhn"].contains(&key)
}

pub fn is_mpi_key(key: &str) -> bool {
    places_ranks(key) || key == "port" || USER_KEYS.contains(&key)
}

/// Takes `:8` from the end of a name. An IPv6 address has such a number only after brackets.
pub fn split_number(entry: &str) -> (&str, Option<&str>) {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:\[([^\[\]]*:[^\[\]]*:[^\[\]]*)\]|((?:[^:\[\]]|\[[^\]]*\])+)):([0-9]+)$").expect("valid")
    });
    let found = entry.contains(':').then(|| NUMBERED.captures(entry)).flatten();
    found.map(|found| found.extract().1).map_or((entry, None), |[name, number]| (name, Some(number)))
}

pub fn read(source: &Source, roster: &mut Roster) -> Result<()> {
    // A scheduler's node file has a line for each core.
    for (origin, line) in lines(source).unique_by(|(_, line)| *line) {
        add_line(without_comment(line), roster).map_err(|error| origin.error(error))?;
    }
    Ok(())
}

fn add_line(line: &str, roster: &mut Roster) -> Result<()> {
    static SPACED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\s*([,=])\s*").expect("valid"));
    let line = SPACED.replace_all(line, "$1");
    let mut words = line.split_whitespace();
    let (hosts, mut keys) = (words.next().unwrap_or_default(), Keys::default());
    for word in words {
        match word.split_once('=') {
            Some(("port", number)) => keys.port = Some(port(number)?),
            Some((key, user)) if USER_KEYS.contains(&key) => keys.user = Some(user.to_owned()),
            Some((key, _)) if places_ranks(key) => {}
            Some((key, _)) => {
                bail!("unknown key `{}` in an MPI hostfile; it takes slots, max_slots, user and port", excerpt(key))
            }
            None => bail!("`{}` follows a host; give each host a line, or put commas between them", excerpt(word)),
        }
    }
    for entry in hostlist::entries(hosts) {
        let (user, entry) = entry.rsplit_once('@').map_or((None, entry), |(user, rest)| (Some(user), rest));
        let (name, _slots) = split_number(entry);
        ensure!(name.matches(':').count() != 1, "`{}` is not HOST or HOST:SLOTS", excerpt(entry));
        let user =
            user.into_iter().chain(keys.user.as_deref()).dedup().at_most_one().ok().context("it names two users")?;
        roster.add(Keys { name: Some(name.to_owned()), user: user.map(str::to_owned), ..keys.clone() })?;
    }
    Ok(())
}
