//! Finding the slow part, on sixteen hosts with shaped links.

use serde_json::Value;

use super::Cluster;
use crate::support::{each, shipped, sorted};

#[test]
#[ignore = "needs root: run scripts/test"]
fn slow_hosts_and_links_are_named_and_a_mended_host_is_retried() {
    let cluster = Cluster::deployed(16);
    let shape = |host: usize, rate: &str| drop(cluster.testbed(&["shape", &host.to_string(), rate]));
    (1..=16).for_each(|host| shape(host, "100mbit"));
    let run = |options: &str, exit| {
        cluster.fleetctl(&format!("run '{}' --format json {options}", shipped("plans/fabric.yaml"))).exits(exit).json()
    };
    let blamed = |report: &Value| each(&report["findings"], &["kind", "host", "peer"]);

    assert_eq!(blamed(&run("", 0)), [""; 0]);

    shape(5, "50mbit");
    let report = run("--label one", 1);
    assert_eq!(blamed(&report), ["host h5 null"]);
    assert_eq!(report["rounds"], 2);

    shape(6, "50mbit");
    let report = run("", 1);
    assert_eq!(blamed(&report), ["host h5 null", "host h6 null"]);
    assert_eq!(report["rounds"], 3);

    [5, 6].into_iter().for_each(|host| shape(host, "100mbit"));
    cluster.fleetctl("run --retry one").exits(0);
    let launches = cluster.fleetctl("export --launches --format json").exits(0).json();
    let anew =
        each(&launches, &["carried_from", "host", "peer"]).into_iter().filter(|launch| launch.starts_with("null"));
    assert_eq!(sorted(anew.collect()), ["null h5 h6", "null h6 h5"]);

    cluster.on(
        3,
        "tc qdisc replace dev eth0 root handle 1: htb default 1
         tc class add dev eth0 parent 1: classid 1:1 htb rate 200mbit
         tc class add dev eth0 parent 1: classid 1:2 htb rate 50mbit
         tc filter add dev eth0 parent 1: protocol ip u32 match ip dst 198.18.0.11 flowid 1:2",
    );
    let report = run("--all-pairs", 1);
    assert_eq!(blamed(&report), ["link h3 h11"]);
    assert_eq!(report["rounds"], 15);
}
