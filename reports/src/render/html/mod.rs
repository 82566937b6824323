//! The report as one file that needs no network. Rust writes the words and gathers the evidence, and the scripts
//! in `page/` draw it.

mod budget;
mod charts;
mod failures;
mod maps;
mod tables;
mod telemetry;
mod words;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::document::Block;
use crate::report::Report;
use crate::run::Run;
use crate::store::Store;
use budget::{Budget, Kept};

const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = concat!(
    include_str!("page/dom.js"),
    include_str!("page/format.js"),
    include_str!("page/table.js"),
    include_str!("page/plot.js"),
    include_str!("page/charts.js"),
    include_str!("page/grid.js"),
    include_str!("page/maps.js"),
    include_str!("page/failures.js"),
    include_str!("page/main.js"),
);

// The bytes that each part may take. With the style and the script they stay under 10 MB, which mail servers accept.
const WORDS: usize = 300_000;
const FINDINGS: usize = 1_500_000;
const SHEETS: usize = 1_500_000;
const CHARTS: usize = 700_000;
const MAPS: usize = 3_600_000;
const FAILURES: usize = 1_200_000;
const TELEMETRY: usize = 600_000;
const SETUP: usize = 200_000;

/// `page/types.d.ts` describes it to the scripts.
#[derive(Serialize)]
struct Data {
    findings: Kept<tables::Table>,
    charts: Kept<charts::Chart>,
    intervals: Kept<charts::Intervals>,
    maps: maps::Atlas,
    failures: Kept<failures::Failure>,
    builds: Kept<tables::Table>,
    telemetry: telemetry::Telemetry,
    figures: Kept<tables::Table>,
    setup: Kept<tables::Table>,
}

pub fn page(report: &Report, blocks: &[Block], runs: &[&Run], store: &Store) -> Result<String> {
    let runs = runs.iter().copied().unique_by(|run| &run.manifest.id).collect_vec();
    let (mut for_sheets, mut for_charts) = (Budget::new(SHEETS), Budget::new(CHARTS));
    let data = budget::embed(&Data {
        findings: tables::findings(report, &mut Budget::new(FINDINGS)),
        intervals: for_charts.keep(charts::intervals(report)),
        charts: for_charts.keep(charts::lines(report)),
        maps: maps::of_figures(&runs, report.findings(), &mut Budget::new(MAPS)),
        failures: failures::gather(&runs, store, &mut Budget::new(FAILURES)),
        builds: tables::builds(blocks, &mut for_sheets),
        telemetry: telemetry::gather(&runs, &mut Budget::new(TELEMETRY)),
        figures: tables::figures(blocks, &mut for_sheets),
        setup: tables::setup(&runs, &mut Budget::new(SETUP)),
    });
    let (title, words) = (words::title(blocks), words::html(blocks, &mut Budget::new(WORDS)));
    // No text in the report can know it, and the same report still gives the same file.
    let nonce = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one((&data, &words)));
    let version = env!("CARGO_PKG_VERSION");
    Ok(format!(
        r##"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style nonce="{nonce}">
{STYLE}</style>
</head>
<body>
<nav><a class="brand" href="#top">fleetctl report</a></nav>
<main>
<header>
{words}<noscript><p>The charts, tables and logs need JavaScript.</p></noscript>
</header>
</main>
<footer>Made by fleetctl {version}. This file holds all that it shows, and uses no network.</footer>
<script id="data" type="application/json">{data}</script>
<script type="module" nonce="{nonce}">
{SCRIPT}</script>
</body>
</html>
"##
    ))
}
