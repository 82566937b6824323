//! `report --compare`, on benchmarks that print what the test chose.

use serde_json::json;

use crate::support::{User, fields};

const PLAN: &str = r#"
matrix:
  rocm:
    7.1: {bandwidth: 40.00}
    7.10: {bandwidth: 36.00}
    7.11: {bandwidth: 40.10}
  backend: [gda]
vars: {latency: 5.00, broken: none}
repeat: 4
benchmarks:
  - name: put
    run: test {{ rocm }} != {{ broken }}; echo bw={{ bandwidth }} lat={{ latency }}
    metrics:
      - {name: bandwidth, unit: GB/s, better: higher, regex: 'bw=(\S+)', size_bytes: 1MiB}
      - {name: latency, unit: us, better: lower, regex: 'lat=(\S+)'}
  - {name: extra, when: rocm == "7.1", run: echo 1, metrics: [{name: m, better: lower, regex: (1)}]}
"#;

#[test]
fn matrix_values_compare_with_the_promised_fields_and_exit_codes() {
    let user = User::with_local_hosts(2);
    user.run(PLAN, "").exits(0).says("WORSE: 7.10, 7.11 against 7.1");

    let report = user.fleetctl("report --compare 7.1 rocm=7.10 --format json").exits(1).json();
    assert_eq!((&report["verdict"], &report["interleaved"]), (&json!("worse"), &json!(true)));
    let [bandwidth, latency] = &report["rows"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(
        fields(bandwidth, &["benchmark", "variant", "metric", "case", "size_bytes", "unit", "verdict", "samples"]),
        "put backend=gda bandwidth  1048576 GB/s worse 8"
    );
    let number = |name: &str| bandwidth[name].as_f64().unwrap();
    assert!(
        (number("base") - 40.0).abs() < 1e-9
            && (number("change") + 0.1).abs() < 1e-9
            && number("ci_low") < -0.1
            && number("ci_high") > -0.1
    );
    assert_eq!(latency["verdict"], "same");

    user.fleetctl("report --compare 7.10 7.1").exits(0).says("BETTER").says("+11.1%");
    user.fleetctl("report --compare 7.1 7.11").exits(0).says("SAME");
    user.fleetctl("report --compare 7.1 7.10 --threshold 15%").exits(0).says("SAME");
    user.fleetctl("report --compare 7.1 7.12").exits(3).says("no stored run has `7.12`");
    user.fleetctl("report --compare 7.1 7.1").exits(2);
    user.fleetctl("report --compare 7.1 7.10 --threshold 0.05").exits(2).says("write 0.05% or 5%");
    user.fleetctl("run plan.yaml --compare 7.1 7.10").exits(1);
}

#[test]
fn labels_compare_across_runs_and_say_what_else_differs() {
    let user = User::with_local_hosts(2);
    user.run(PLAN, "--set rocm=7.10 --label before").exits(0);
    user.run(PLAN, "--set rocm=7.10 --set latency=7.50 --label after --limit a1").exits(0);
    let said = user.fleetctl("report --compare before after").exits(1);
    said.says("+50.0%").says("not interleaved").says("only before ran on a2").says("lat=5.00 → ");
}

#[test]
fn too_little_evidence_is_no_verdict() {
    let user = User::new();
    user.run(PLAN, "--repeat 1").exits(0);
    user.fleetctl("report --compare 7.1 7.10").exits(3).says("INCONCLUSIVE");

    user.run(PLAN, "--set broken=7.11").exits(1);
    let report = user.fleetctl("report --compare 7.1 7.11 --format json").exits(3).json();
    assert_eq!(fields(&report["rows"][0], &["verdict", "value"]), "missing null");
    user.fleetctl("report --compare 7.10 7.1").exits(0);

    user.run("matrix: {v: [a, b]}\nbenchmarks: [{name: smoke, run: 'true'}]", "").exits(0);
    user.fleetctl("report --compare a b").exits(3).says("no figures to judge");
}
