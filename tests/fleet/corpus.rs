//! Against captures from real hardware, in the folder that FLEET_CORPUS names.

use std::collections::BTreeMap;

use fleet_controller::Importer;
use serde_json::Value;

use crate::server::probe;
use crate::support::{User, each};

fn corpus(path: &str) -> String {
    format!("{}/{path}", std::env::var("FLEET_CORPUS").expect("FLEET_CORPUS names the captures"))
}

fn kfd_capture(name: &str) -> (User, Value) {
    let user = User::new();
    for (path, content) in std::fs::read_to_string(corpus(&format!("sysfs/{name}.tsv")))
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once('\t'))
    {
        user.write(&format!("sys/class/kfd/kfd/topology/{path}"), &content.replace("\\n", "\n"));
    }
    let facts = probe(&user.path(""), &[]);
    (user, facts)
}

#[test]
#[ignore = "needs FLEET_CORPUS: run scripts/test"]
fn a_partitioned_mi300x_host_has_eight_gpus_and_one_is_short_of_a_partition() {
    let (user, facts) = kfd_capture("kfd_mi300x_cpx");
    let gpus = crate::support::sorted(each(&facts["gpus"], &["vendor", "arch", "partitions"]));
    assert_eq!(gpus, [&["amd gfx942 7"][..], &["amd gfx942 8"; 7]].concat());

    user.write("hosts.yaml", "hosts: [{name: a, transport: local, sysroot: .}]");
    let report = user.fleetctl("check --hosts hosts.yaml --format json").exits(1).json();
    let failed: Vec<_> = each(&report["findings"], &["severity", "metric", "model", "value"])
        .into_iter()
        .filter(|finding| finding.starts_with("fail"))
        .collect();
    assert_eq!(failed, ["fail gpu_partitions MI300X 7"]);
}

#[test]
#[ignore = "needs FLEET_CORPUS: run scripts/test"]
fn an_mi210_host_has_eight_gpus_in_two_hives() {
    let (_user, facts) = kfd_capture("kfd_mi210_2hives");
    assert_eq!(each(&facts["gpus"], &["arch", "partitions"]), ["gfx90a 1"; 8]);
    let mut hives: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for links in facts["gpus"].as_array().unwrap().iter().map(|gpu| &gpu["links"]) {
        hives.entry(links["hive"].to_string()).or_default().push(links["up"].as_u64().unwrap());
    }
    assert_eq!(hives.into_values().collect::<Vec<_>>(), [[3; 4]; 2]);
}

/// The cells of each line of EXPECTED.tsv, after the name of the file's tool.
fn expectations() -> Vec<(String, Vec<String>)> {
    let expected = std::fs::read_to_string(corpus("EXPECTED.tsv")).unwrap();
    let line = |line: &str| (line.split('/').next().unwrap().to_owned(), line.split('\t').map(str::to_owned).collect());
    expected.lines().skip(1).map(line).collect()
}

/// Our unit's worth of one of the unit that a tool prints.
fn factor(tool: &str, name: &str, printed: &str) -> f64 {
    match (tool, name, printed) {
        ("rocshmem", _, "GB/s") => 1.073_741_824,
        ("perftest", _, "MB/sec" | "MiB/sec") | (_, "BW_average", _) | ("ucx_perftest", _, "MB/s") => 1.048_576e-3,
        ("fio", name, _) if name.ends_with(".bw") => 1.024e-6,
        (_, "MsgRate", _) | (_, _, "s") => 1e6,
        (_, _, "Gb/sec") => 0.125,
        (_, _, "bits_per_second") => 0.125e-9,
        (_, _, "MB/s" | "MBytes/sec" | "Gflops" | "Gflop/s") => 1e-3,
        (_, _, "us" | "usec" | "GB/s" | "Msg/s" | "Messages/s" | "-") => 1.0,
        _ => panic!("no factor for {tool}'s {printed}"),
    }
}

/// Our metric for a printed figure, and how its case ends.
fn ours(file: &str, name: &str) -> (String, String) {
    let (tool, parts) = (file.split('/').next().unwrap(), name.split('.').collect::<Vec<_>>());
    let number = |part: &str| part.trim_start_matches(char::is_alphabetic).parse::<u32>().unwrap();
    let (metric, case) = match (tool, &parts[..]) {
        ("babelstream" | "stream", _) => ("bandwidth", format!("kernel={}", name.to_lowercase())),
        ("nccl-tests", [.., place, metric]) => (*metric, format!("place={}", place.split('_').next().unwrap())),
        ("fio", [_, direction, metric]) => {
            (if *metric == "bw" { "bandwidth" } else { *metric }, format!("direction={direction}"))
        }
        ("gpu-burn", [_, gpu]) => ("compute", format!("gpu={}", number(gpu))),
        ("nvbandwidth", [row, column]) => ("bandwidth", format!("row={},column={}", number(row), number(column))),
        ("rocm-bandwidth-test", [row, column]) => ("bandwidth", format!("from={},to={}", number(row), number(column))),
        ("nvshmem", [kind, scope, metric]) => {
            (if *metric == "latency" { "time" } else { *metric }, format!("type={kind},scope={scope}"))
        }
        ("transferbench", [mode, pair]) => {
            let (from, to) = pair.split_once("->").unwrap();
            let (from, to) = (number(from.trim_end_matches('<')), number(to));
            ("bandwidth", format!("mode={mode}ectional,from=gpu{from},to=gpu{to}"))
        }
        _ => {
            let metric = match name {
                "BW average" | "BW_average" | "Bandwidth" | "MB/s" | "Peak BW" => "bandwidth",
                "final.bandwidth.overall" | "end.sum_received.bits_per_second" => "bandwidth",
                "BW peak" => "bandwidth_peak",
                "t_avg" if file.contains("duration") => "latency",
                "final.latency.overall" if file.contains("tag-bw") => "overhead",
                "t_avg" | "final.latency.overall" => "latency_mean",
                "final.overhead.overall" => "overhead",
                "t_typical" | "Latency" | "Avg Latency" => "latency",
                "Max Latency" => "latency_max",
                "MsgRate" | "Msg Rate" | "Messages/s" | "tps average" => "message_rate",
                "us" | "Time" | "Avg Time" | "Pure Comm." => "time",
                "Overall" => "time_overall",
                "Gflops" | "hipblaslt-Gflops" | "rocblas-Gflops" => "compute",
                "end.sum_sent.retransmits" => "retransmits",
                _ => panic!("no metric for {tool}'s {name}"),
            };
            (metric, String::new())
        }
    };
    (metric.to_owned(), case)
}

fn check_spot_value(tool: &str, file: &str, check: &str, figures: &[Value]) {
    let [size, name, printed, unit] = check.split(';').collect::<Vec<_>>()[..] else { panic!("{check}") };
    let (metric, case) = ours(file, name);
    let found: Vec<f64> = (figures.iter())
        .filter(|row| row["metric"] == metric && row["size_bytes"].as_u64() == size.parse().ok())
        .filter(|row| row["case"].as_str().unwrap_or_default().ends_with(&case))
        .map(|row| row["value"].as_f64().unwrap() / factor(tool, name, unit))
        .collect();
    let printed: f64 = printed.parse().unwrap();
    // Where a tool gives the same figure with more digits, we take that.
    let slack = match tool {
        "rocshmem" => 0.005,
        "fio" if metric == "bandwidth" => 1.0,
        _ => printed * 1e-9,
    };
    let is_unmeasured = metric == "bandwidth_peak" && printed == 0.0;
    let agrees =
        if is_unmeasured { found.is_empty() } else { found.iter().any(|ours| (ours - printed).abs() <= slack) };
    assert!(agrees, "{file}: {check} is {found:?}");
}

#[test]
#[ignore = "needs FLEET_CORPUS: run scripts/test"]
fn every_log_imports_with_its_outcome_and_values() {
    let user = User::new();
    for (tool, cells) in expectations() {
        let (file, outcome, rows) = (&cells[0], cells[4].as_str(), &cells[5]);
        let checks: Vec<&String> = cells[6..].iter().filter(|check| *check != "-").collect();
        let size = checks.first().and_then(|check| check.split(';').next()?.parse::<u64>().ok());
        let size = size.filter(|_| tool == "ucx_perftest").map(|size| format!("--size {size}")).unwrap_or_default();
        let label = file.trim_end_matches(".log").replace('/', "-");
        let code = [("ok", 0), ("failed", 1), ("incomplete", 3)].into_iter().find(|(name, _)| *name == outcome);
        user.fleetctl(&format!("import --tool {tool} --label {label} {size} '{}'", corpus(file)))
            .exits(code.unwrap().1);

        let figures = user.rows();
        if outcome != "ok" {
            assert!(figures.is_empty(), "{file}");
            continue;
        }
        checks.iter().for_each(|check| check_spot_value(&tool, file, check, &figures));
        if tool == "rocshmem" {
            assert_eq!(figures.iter().filter(|row| row["metric"] == "latency").count().to_string(), *rows);
        }
    }
    user.fleetctl("report --compare rocshmem-wgput-mi300a-july rocshmem-wgput-mi300a-august")
        .exits(3)
        .says("1 MiB 12.78 6.231 -51.2% inconclusive");
}

#[test]
#[ignore = "needs FLEET_CORPUS: run scripts/test"]
fn a_log_cut_at_any_line_gives_no_figure_that_it_does_not_print() {
    for (tool, cells) in expectations() {
        let (file, rules) = (&cells[0], Importer::named(&tool).unwrap().rules);
        let text = String::from_utf8_lossy(&std::fs::read(corpus(file)).unwrap()).into_owned();
        let whole = rules.read(&text, "").unwrap_or_default();
        for (end, _) in text.match_indices('\n') {
            let cut = &text[..=end];
            for figure in rules.read(cut, "").unwrap_or_default() {
                // The part before a failure, or an old table's progress row, has figures that the whole lacks.
                let is_printed = || {
                    let mut numbers = cut.split_whitespace().filter_map(|word| word.parse::<f64>().ok());
                    let factors = [1.0, 1.048_576e-3, 1.073_741_824];
                    numbers.any(|number| {
                        factors.iter().any(|factor| (number * factor - figure.value).abs() <= 0.0051 * factor)
                    })
                };
                let may_differ = cells[4] != "ok" || file.starts_with("ucx_perftest/old");
                assert!(whole.contains(&figure) || (may_differ && is_printed()), "{file}, cut at {end}: {figure:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs FLEET_CORPUS: run scripts/test"]
fn superbenchs_own_test_data_gives_its_verdicts_and_variances() {
    let (user, folder) = (User::new(), format!("{}/superbench", std::env::var("FLEET_CORPUS").unwrap()));
    user.fleetctl(&format!("import --tool superbench {folder}/test_results.jsonl")).exits(1);
    let options = format!("--rules {folder}/test_rules.yaml --baseline {folder}/test_baseline.json");
    let report = user.fleetctl(&format!("report {options} --format json")).exits(1).json();
    let summary = std::fs::read_to_string(format!("{folder}/diagnosis_summary.jsonl")).unwrap();
    let ours = report["violations"].as_array().unwrap();
    assert_eq!(ours.len(), summary.lines().count());
    for (ours, line) in ours.iter().zip(summary.lines()) {
        let theirs: serde_json::Map<_, _> = serde_json::from_str(line).unwrap();
        assert_eq!((&ours["host"], &ours["categories"]), (&theirs["index"], &serde_json::json!([theirs["Category"]])));
        for (name, value) in theirs.iter().filter(|(name, _)| name.contains('/')) {
            match value.as_f64() {
                Some(value) => assert!((ours["variances"][name].as_f64().unwrap() - value).abs() < 1e-9, "{name}"),
                None => assert!(ours["missing"].as_array().unwrap().contains(&name.as_str().into()), "{name}"),
            }
        }
    }
    assert_eq!(user.fleetctl(&format!("report {options} --format hostlist")).stdout, "sb-validation-[01,03]\n");
}
