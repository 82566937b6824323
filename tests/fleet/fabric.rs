//! Rails, localisation, `expect` and `--retry`, on synthetic servers whose speeds are files.

use serde_json::Value;

use crate::server::{Gpus, MLX5, fleet};
use crate::support::{User, each, shipped, sorted};

/// A pair prints 20 if a file called `slow-HOST-NIC` names its sender, else 40.
fn plan(user: &User, keys: &str) -> String {
    format!(
        r#"
telemetry: false
benchmarks:
  - name: b
    run: if test -e '{}'-{{{{ host }}}}-{{{{ nic.name }}}}; then echo =20; else echo =40; fi
    metrics: [{{name: bandwidth, unit: GB/s, better: higher, regex: '=(\d+)'}}]
    {}"#,
        user.path("slow").display(),
        keys.replace("; ", "\n    ")
    )
}

fn servers(count: usize) -> User {
    let user = User::new();
    fleet(&user, &vec![(Gpus::Amd, MLX5); count]);
    user
}

fn launches(user: &User, columns: &[&str]) -> Vec<String> {
    sorted(each(&user.fleetctl("export --launches --format json").exits(0).json(), columns))
}

fn blamed(report: &Value) -> Vec<String> {
    each(&report["findings"], &["kind", "host", "device"])
}

#[test]
fn a_scan_names_the_nic_and_its_direction_and_a_retry_tests_only_that() {
    let user = servers(4);
    user.write("slow-s2-mlx5_3", "");
    let said = user.run(&plan(&user, "placement: scan; rails: true"), "--hosts hosts.yaml --format json").exits(1);
    let report = said.says("s2 mlx5_3 is slow outbound").json();
    assert_eq!(blamed(&report), ["nic s2 mlx5_3"]);
    assert!(report["findings"][0]["pci"].is_string());
    let rounds = launches(&user, &["round", "device", "peer_device"]);
    assert_eq!(rounds.iter().filter(|launch| launch.starts_with("1 ")).count(), 4 * 8);
    assert!(rounds.iter().all(|launch| launch.split(' ').nth(1) == launch.split(' ').nth(2)));

    user.fleetctl("run --retry --hosts hosts.yaml").exits(1).says("s2 mlx5_3 is slow outbound");
    user.shell("rm slow-*");
    user.fleetctl("run --retry --hosts hosts.yaml").exits(0).says("carried over");
    let mut anew = launches(&user, &["carried_from", "host", "peer", "device"]);
    anew.retain(|launch| launch.starts_with("null"));
    assert_eq!(anew, ["null s1 s2 mlx5_3", "null s2 s1 mlx5_3"]);
    user.fleetctl("logs --host s4").exits(0).says("=40");

    user.fleetctl("run --retry --hosts hosts.yaml --repeat 2").exits(2);
    user.write("other.yaml", "hosts: [{name: other, transport: local}]");
    user.fleetctl("run --retry --hosts other.yaml").exits(2).says("hosts that this fleet lacks: s[1-4]");
    user.shell("sed -i s/=40/=41/ plan.yaml");
    user.fleetctl("run --retry --hosts hosts.yaml").exits(2).says("has changed");
}

#[test]
fn all_pairs_meet_once_each_way_and_only_across_a_label_if_asked() {
    let user = servers(5);
    let run = |keys| user.run(&plan(&user, keys), "--hosts hosts.yaml --format json").exits(0).json();
    assert_eq!(run("placement: all-pairs")["rounds"], 5);
    let mut pairs = launches(&user, &["host", "peer"]);
    assert_eq!(pairs.len(), 20);
    pairs.dedup();
    assert_eq!(pairs.len(), 20);
    assert_eq!(run("placement: all-pairs; across: switch")["launches"], 16);
}

#[test]
fn a_figure_that_the_plan_does_not_expect_is_a_finding() {
    let user = servers(1);
    let run = |expect: &str| {
        user.run(
            &plan(&user, &format!("placement: nic; concurrent: true; expect: {expect}")),
            "--hosts hosts.yaml --format json",
        )
    };
    user.write("slow-s1-mlx5_4", "");
    run("{bandwidth: {min: 20}}; tolerance: 60%").exits(0);
    assert_eq!(blamed(&run("{bandwidth: {min: '{{ nic.rate_gbps / 8 * 0.7 }}'}}").exits(1).json()), ["nic s1 mlx5_4"]);
    assert_eq!(blamed(&run("{bandwidth: {max: 10}}; tolerance: 60%").exits(1).json()), ["fleet null null"]);
    run("{bandwidth: {min: 1, size: 1MiB}}; tolerance: 60%").exits(3).says("gave no figure");
    assert_eq!(blamed(&run("{}; tolerance: 10%").exits(1).says("good ones have 40").json()), ["nic s1 mlx5_4"]);
    run("{bandwith: {min: 1}}").exits(2).says("bandwidth");
    run("{bandwidth: {min: fast}}").exits(2).says("`fast` is not a number");
}

#[test]
fn the_shipped_plans_write_their_commands_for_either_vendor() {
    for (gpus, stack) in [(Gpus::Amd, "stack rccl-tests"), (Gpus::Nvidia, "stack nccl-tests")] {
        let user = User::new();
        fleet(&user, &[(gpus, MLX5); 4]);
        user.fleetctl("probe --hosts hosts.yaml");
        let preview =
            |plan: &str| user.fleetctl(&format!("run '{}' --hosts hosts.yaml --dry-run", shipped(plan))).exits(0);
        preview("plans/fabric.yaml").says("rdma: 32 launches").says("tcp: 0 launches").says("ib_write_bw -d mlx5_11");
        preview("plans/acceptance.yaml").says(stack).says("rdma: 32 launches");
        preview("plans/burn-in.yaml").says("rdma: 640 launches");
    }
}

#[test]
fn a_pair_that_hangs_costs_only_that_pair() {
    let user = servers(4);
    let plan = "benchmarks: [{name: b, placement: scan, timeout: 2s, run: 'test {{ host }} != s1 || sleep 600'}]";
    let said = user.run(plan, "--hosts hosts.yaml --format json").exits(1);
    assert_eq!(blamed(&said.says("s1 fails outbound").says("timed out").json()), ["host s1 null"]);
}
