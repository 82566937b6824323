//! `--format drain`: the commands that take bad hosts out of Slurm's service, each with its reason.

use fleet_proto::quote;
use fleet_reports::finding::Finding;
use fleet_reports::run::Run;
use fleet_reports::text::{excerpt, printable};
use itertools::Itertools;

pub fn commands(findings: &[Finding], runs: &[&Run]) -> String {
    let source = runs.last().map_or("fleetctl".to_owned(), |run| format!("fleetctl run {}", run.manifest.id));
    let by_host = findings.iter().filter_map(|finding| Some((finding.host_to_drain()?, finding))).into_group_map();
    let command = |(host, own): (&str, Vec<&Finding>)| {
        let more = if own.len() > 1 { format!(" (and {} more)", own.len() - 1) } else { String::new() };
        let reason = format!("{} [{source}]{more}", excerpt(&own[0].message.split_whitespace().join(" ")));
        // Slurm takes `ALL` for every node, and an imported name may be a whole list.
        let is_one_node =
            !host.eq_ignore_ascii_case("all") && !host.contains([',', '[', ' ']) && !host.starts_with('/');
        let line = format!("scontrol update NodeName={} State=DRAIN Reason={}", quote(host), quote(&reason));
        format!("{}{}\n", if is_one_node { "" } else { "# not a node's name: " }, printable(&line).replace('\n', " "))
    };
    by_host.into_iter().sorted_by_key(|(host, _)| *host).map(command).collect()
}
