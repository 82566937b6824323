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
