//! Failures of similar tools that no other test covers. docs/reliability.md has the whole list.

use crate::devices::saying;
use crate::server::{Gpus, MLX5, fleet};
use crate::support::{User, each, sorted};

#[test]
fn a_failed_gpu_shifts_no_figure_onto_another() {
    let user = User::new();
    fleet(&user, &[(Gpus::Amd, MLX5)]);
    let run = "echo {{ gpu.index }}; test {{ gpu.index }} != 3";
    let metrics = "metrics: [{name: m, better: none, regex: '(\\d)'}]";
    let plan = format!("benchmarks: [{{name: b, placement: gpu, concurrent: true, run: '{run}', {metrics}}}]");
    user.run(&plan, "--hosts hosts.yaml").exits(1);
    let expected = [0, 1, 2, 4, 5, 6, 7].map(|index| format!("gpu{index} {index}.0"));
    assert_eq!(sorted(user.columns(&["device", "value"])), expected);
}

#[test]
fn a_long_sweep_outlives_its_idle_timeout_while_it_prints() {
    let sweep = "for size in $(seq 25); do echo $size; sleep 0.1; done";
    User::new().run(&format!("benchmarks: [{{name: b, idle_timeout: 2s, run: '{sweep}'}}]"), "").exits(0);
}

#[test]
fn a_small_size_whose_bandwidth_prints_as_zero_is_judged_by_its_time() {
    let user = User::new();
    for (label, time) in [("old", 10.0), ("new", 15.0)] {
        let rows = (1..=6).flat_map(|repeat| {
            let time = time + f64::from(repeat) / 100.0;
            [format!("b,h,8,{repeat},time,{time:.2},lower"), format!("b,h,8,{repeat},busbw,0.00,higher")]
        });
        user.import("benchmark,host,size_bytes,repeat,metric,value,better", rows, &format!("--label {label}")).exits(0);
    }
    let report = user.fleetctl("report --compare old new --format json").exits(1).json();
    assert!(each(&report["rows"], &["metric", "size_bytes", "verdict"]).contains(&"time 8 worse".to_owned()));
}

#[test]
fn each_nic_has_its_own_gid_index_and_a_launch_sees_it_move() {
    let user = User::new();
    let server = &fleet(&user, &[(Gpus::Amd, MLX5)])[0];
    let moving = |slot| {
        let port = server.root.join(server.nic_file(slot, "ports/1"));
        let files = "gids gid_attrs/types gid_attrs/ndevs";
        format!("cd {}; for file in {files}; do mv $file/3 $file/5; done", port.display())
    };
    user.shell(&moving(1));
    user.script("move", &moving(2));
    let report = saying("name: b, placement: nic", "{{ nic.gid_index }}");
    let plan = format!("benchmarks:\n  - {{name: move, run: '{{{{ plan_dir }}}}/move'}}\n{report}");
    user.run(&plan, "--hosts hosts.yaml").exits(0);
    assert_eq!(user.columns(&["case"])[..4], ["3", "5", "5", "3"]);
}

#[test]
fn a_device_on_no_numa_node_is_paired_by_position_and_runs() {
    let user = User::new();
    let server = &fleet(&user, &[(Gpus::Amd, MLX5)])[0];
    user.shell(&format!(
        "find {} -name numa_node | while read -r file; do echo -1 >$file; done",
        server.root.display()
    ));
    let plan = format!("benchmarks:\n{}", saying("name: b, placement: gpu", "{{ nic.name }}"));
    user.run(&plan, "--hosts hosts.yaml").exits(0);
    assert_eq!(user.columns(&["case"]), MLX5.nics);
}
