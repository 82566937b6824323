//! Health for a terminal.

use console::style;
use fleet_reports::finding::Severity;
use fleet_reports::hostlist::{compress, fold};
use fleet_reports::render::{findings, item, severity_mark, verdict_line};
use fleet_reports::text::count;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::{CHECKS, CheckResult, Health, Status};

impl Health {
    pub fn render(&self, every_check: bool) -> String {
        let sentence = format!("{} on {}", count(self.findings.len(), "finding"), count(self.hosts, "host"));
        let details = if every_check { self.every_check() } else { self.overview() };
        format!("{}{}\n{details}", verdict_line(self.verdict, &sentence), findings(&self.findings))
    }

    fn overview(&self) -> String {
        let by_check = self.checks.iter().into_group_map_by(|result| result.check);
        let mut passed = Vec::new();
        let mut unchecked: IndexMap<(&str, String), IndexSet<&str>> = IndexMap::new();
        for (name, results) in CHECKS.iter().filter_map(|(name, _)| Some((*name, by_check.get(name)?))) {
            let any = |status| results.iter().any(|result| result.status == status);
            if any(Status::Pass) && !any(Status::Warn) && !any(Status::Fail) {
                passed.push(name);
            }
            let gaps = results.iter().filter(|result| result.status == Status::NotChecked);
            for (reason, hosts) in fold(gaps.map(|result| (result.host.as_str(), result.message.as_str()))) {
                unchecked.entry((reason, compress(&hosts))).or_default().insert(name);
            }
        }
        let passed = (!passed.is_empty()).then(|| item("Passed: ", &passed.join(", ")));
        let heading = (!unchecked.is_empty()).then(|| "Not checked, wholly or in part:\n".to_owned());
        let gaps = unchecked.iter().map(|((reason, hosts), checks)| {
            item("  - ", &format!("{} on {hosts}: {reason}", checks.iter().join(", ")))
        });
        passed.into_iter().chain(heading).chain(gaps).collect()
    }

    fn every_check(&self) -> String {
        let line = |result: &CheckResult| {
            let mark = match result.status {
                Status::Pass => style("pass").green().to_string(),
                Status::Warn => severity_mark(Severity::Warn),
                Status::Fail => severity_mark(Severity::Fail),
                Status::NotChecked => style("-   ").dim().to_string(),
            };
            let devices = result
                .device
                .as_ref()
                .map(|names| format!("{}: ", compress(&names.split(',').collect_vec())))
                .unwrap_or_default();
            let limit = result
                .limit
                .as_ref()
                .filter(|_| result.status == Status::Pass)
                .map(|limit| format!(" (limit: {limit})"))
                .unwrap_or_default();
            item(&format!("  {mark}  {:15}  ", result.check), &format!("{devices}{}{limit}", result.message))
        };
        let by_host = self.checks.iter().chunk_by(|result| result.host.as_str());
        let blocks = fold(by_host.into_iter().map(|(host, results)| (host, results.map(line).collect::<String>())));
        blocks.iter().map(|(block, hosts)| format!("{}\n{block}", style(compress(hosts)).bold())).join("\n")
    }
}
