//! The README and the two guides, followed on test hosts.

use super::Cluster;
use crate::manual::follow;
use crate::support::Said;

fn codes(answers: &[Said]) -> Vec<i32> {
    answers.iter().map(|said| said.code).collect()
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn the_readme_and_the_acceptance_guide_find_a_slow_host() {
    let mut cluster = Cluster::new(4);
    // The README's hosts file has only names, so the user's own ssh_config must know them.
    cluster.write("ssh_config", &cluster.read("ssh_config").replace("Host h", "Host node"));
    cluster.script("bin/ssh", &format!("exec /usr/bin/ssh -F '{}' \"$@\"", cluster.path("ssh_config").display()));
    cluster.env = vec![("PATH".into(), format!("{}:/usr/bin:/bin", cluster.path("bin").display()))];
    for host in 1..=4 {
        cluster.testbed(&["shape", &host.to_string(), if host == 3 { "50mbit" } else { "100mbit" }]);
    }
    let mut answers = follow(&cluster, "README.md", "").into_iter();
    let mut next = || answers.next().unwrap();
    next().exits(0);
    next().exits(0).says("node[1-4]: installed");
    // Four hosts share this machine's cores, so what their loopbacks measure is anybody's guess.
    next().says("auto against small");
    next().says("auto against small");
    next().exits(1).says("node3 is slow");
    next().exits(1);
    assert!(cluster.read("report.html").contains("node3 is slow"));

    let answers = follow(&cluster, "docs/accepting.md", "");
    assert_eq!(codes(&answers[1..]), [1, 1, 1, 0, 1]);
    assert_eq!((answers[0].code == 2, answers[2].stdout.as_str()), (false, "node3\n"));
}

#[test]
#[ignore = "needs root and UCX: run scripts/test"]
fn ucx_versions_are_compared_as_the_guide_says() {
    let cluster = Cluster::deployed(2);
    (1..=2).for_each(|host| drop(cluster.testbed(&["shape", &host.to_string(), "1gbit"])));
    let answers = follow(&cluster, "docs/comparing.md", "run gate.yaml");
    assert_eq!(codes(&answers[..2]), [0, 0]);
    assert!(answers[2].stdout.contains("1.22.0 against 1.18.1") && cluster.read("report.html").contains("1.22.0"));
    assert_eq!(cluster.columns(&["metric"]).iter().filter(|metric| *metric == "bandwidth").count(), 16);
}
