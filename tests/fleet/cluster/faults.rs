use super::Cluster;
use crate::support::{Running, eventually, fields, sorted};

/// Starts a run whose launches each print a figure, wait for the test's word, and print another.
pub fn start_gated(cluster: &Cluster, keys: &str, options: &str) -> Running {
    let run = "echo $$ >>/testbed/started-{{ host }}; echo before=1; until test -e /testbed/go; do sleep 0.05; done; echo after=2";
    cluster.write("plan.yaml", &format!("benchmarks: [{{name: gated, {keys} run: '{run}', metrics: [{{name: m, better: none, regex: '(?<case>\\w+)=(\\d)'}}]}}]"));
    let running = cluster.start(&format!("run plan.yaml {options}"));
    eventually("the first figure is in the log", || cluster.fleetctl("logs --host h1").stdout.contains("before=1"));
    running
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn with_one_host_down_the_others_finish() {
    let cluster = Cluster::deployed(4);
    cluster.testbed(&["halt", "3"]);
    let report = cluster
        .run("repeat: 2\nbenchmarks: [{uses: tcp, with: {duration: 20ms}, tolerance: 99%}]", "--format json")
        .exits(3)
        .json();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    let named = fields(finding, &["kind", "host", "message"]);
    assert!(named.starts_with("host h3 h3 is unreachable: ") && named.contains("198.18.0.3 port 22"), "{named}");
    assert_eq!(sorted(cluster.columns(&["host", "peer"])), ["h1 h2", "h1 h2", "h4 h1", "h4 h1"]);
    cluster.fleetctl("exec -- true").exits(3).says("h[1-2,4] (3 hosts)");
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn a_host_lost_in_mid_launch_is_named_and_its_partner_finds_another() {
    let cluster = Cluster::deployed(4);
    let running =
        start_gated(&cluster, "repeat: 2, server: 'echo up; sleep 600', ready: up,", "--reconnect 1s --format json");
    cluster.testbed(&["halt", "2"]);
    eventually("the loss is noticed", || cluster.fleetctl("report").stdout.contains("h2 was lost"));
    cluster.write("go", "");
    let report = running.finish().exits(3).json();
    assert_eq!(
        report["findings"].as_array().unwrap().iter().map(|finding| fields(finding, &["host"])).collect::<Vec<_>>(),
        ["h2"]
    );
    let mut launches = sorted(cluster.columns(&["host", "peer", "repeat", "case"]));
    launches.retain(|launch| launch.ends_with("after"));
    assert_eq!(launches, ["h1 h3 1 after", "h1 h3 2 after", "h3 h4 1 after", "h3 h4 2 after"]);
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn a_dropped_connection_loses_and_doubles_nothing() {
    let cluster = Cluster::deployed(1);
    let running = start_gated(&cluster, "", "");
    cluster.on(1, "kill -KILL $(ss -Htnp state established '( sport = :22 )' | grep -o 'pid=[0-9]*' | cut -d= -f2)");
    cluster.write("go", "");
    running.finish().exits(0);
    assert_eq!(cluster.columns(&["case"]), ["before", "after"]);
    assert_eq!(cluster.read("started-h1").lines().count(), 1);
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn a_killed_agent_ends_its_task_and_the_launch_counts_once() {
    let cluster = Cluster::deployed(1);
    let daemon = cluster.agent("pid");
    let running = start_gated(&cluster, "", "");
    let first = cluster.read("started-h1");
    cluster.on(1, &format!("kill -KILL {daemon}"));
    eventually("the launch is tried again", || cluster.read("started-h1").lines().count() == 2);
    eventually("the first attempt is gone", || {
        cluster.on(1, &format!("test -e /proc/{} || echo gone", first.trim())) == "gone"
    });
    cluster.write("go", "");
    running.finish().exits(0).says("gated was launched again: on h1");
    assert_eq!(cluster.columns(&["case"]), ["before", "after"]);
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn a_host_serves_one_run_at_a_time() {
    let cluster = Cluster::deployed(1);
    let running = start_gated(&cluster, "", "");
    cluster.write("other.yaml", "benchmarks: [{name: other, run: test -e /testbed/go}]");
    cluster.fleetctl("status").exits(0).says("busy with run");
    cluster.fleetctl("run other.yaml").exits(3).says("h1 is busy with run");
    cluster.fleetctl("deploy --remove").exits(3).says("is busy");
    cluster.fleetctl("exec -- true").exits(0);
    let waiting = cluster.start("run other.yaml --wait 60s");
    cluster.write("go", "");
    running.finish().exits(0);
    waiting.finish().exits(0);
}
