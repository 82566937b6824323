//! Against captures from real hardware, in the folder that FLEET_CORPUS names.

use std::collections::BTreeMap;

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

/// Our unit's worth of one of the unit that a tool prints.
fn factor(tool: &str, printed: &str) -> f64 {
    match (tool, printed) {
        ("rocshmem", "GB/s") => 1.073_741_824,
        (_, "us" | "Msg/s") => 1.0,
        _ => panic!("no factor for {tool}'s {printed}"),
    }
}

#[test]
#[ignore = "needs FLEET_CORPUS: run scripts/test"]
fn rocshmem_logs_import_with_their_outcomes_and_values() {
    let user = User::new();
    let expected = std::fs::read_to_string(corpus("EXPECTED.tsv")).unwrap();
    let files: Vec<Vec<&str>> =
        expected.lines().filter(|line| line.starts_with("rocshmem/")).map(|line| line.split('\t').collect()).collect();
    assert_eq!(files.len(), std::fs::read_dir(corpus("rocshmem")).unwrap().count());
    for file in files {
        let (name, outcome, rows, checks) = (file[0], file[4], file[5], &file[6..]);
        let label = name.trim_end_matches(".log").rsplit('-').next().unwrap();
        user.fleetctl(&format!("import --tool rocshmem --label {label} '{}'", corpus(name)))
            .exits(i32::from(outcome == "failed"));
        let figures = user.rows();
        assert_eq!(
            figures.iter().filter(|row| row["metric"] == "latency").count().to_string(),
            if outcome == "ok" { rows } else { "0" }
        );
        for check in checks.iter().filter(|check| **check != "-") {
            let [size, metric, value, unit] = check.split(';').collect::<Vec<_>>()[..] else { panic!("{check}") };
            let metric = metric.to_lowercase().replace("msg ", "message_");
            let ours = figures
                .iter()
                .find(|row| row["metric"] == *metric && row["size_bytes"] == size.parse::<u64>().unwrap())
                .unwrap()["value"]
                .as_f64()
                .unwrap();
            assert!(
                (ours / factor("rocshmem", unit) - value.parse::<f64>().unwrap()).abs() <= 0.005,
                "{name}: {check} is {ours}"
            );
        }
    }
    user.fleetctl("report --compare july august").exits(3).says("1 MiB 12.78 6.231 -51.2% inconclusive");
}
