//! Reading plans: their values, and their mistakes.

use crate::support::{User, shipped, sorted};

#[test]
fn mistakes_are_refused_with_their_line_before_any_host_is_touched() {
    let user = User::new();
    user.write("ssh_config", "ProxyCommand touch touched\n");
    user.write("hosts.yaml", "hosts: [{name: a, ssh_config: ssh_config}]");
    for (entry, message) in [
        ("{name: b, run: x, timeuot: 1s}", "unknown key `timeuot`; did you mean `timeout`?"),
        ("{uses: tpc}", "did you mean `tcp`?"),
        ("{uses: tcp, with: {size: 8}}", "unknown parameter `size`; did you mean `sizes`?"),
        ("{uses: tcp, with: {test: latncy}}", "did you mean `latency`?"),
        ("{uses: tcp, with: {sizes: [1 Meg]}}", "`1 Meg` is not a size"),
        ("{uses: tcp, with: {streams: 0}}", "above zero"),
        ("{name: b, run: 'x {{ rcom }}'}", "`rcom` is not defined; did you mean `rocm`?"),
        ("{name: b, run: 'x \"{{ rocm }}\"'}", "inside shell quotes"),
        ("{name: b, run: 'x {{ peer }}'}", "`peer` is not defined"),
        ("{name: b, run: x, when: rocm == 7.10}", "write \"7.10\""),
        ("{name: b, run: x, timeout: soon}", "`soon` is not a time"),
        ("{name: b, run: x, placement: pair}", "did you mean `pairs`?"),
        ("{name: b, run: x, needs: [ucx]}", "no stack above is called `ucx`"),
        ("{name: b, run: x, server: y}", "must listen on {{ port }}"),
        ("{name: b, run: x, repeat: 0}", "must be from 1"),
        ("{name: b, run: x, metrics: [{name: m, better: lower, regex: '('}]}", "is not valid"),
        ("{name: b, run: x, metrics: [{name: m, better: lower, regex: 'a'}]}", "needs a group"),
        ("{name: b, run: x, metrics: [{name: m, regex: '(a)'}]}", "`better` is missing"),
        ("{name: a, run: x}", "two benchmarks called `a`"),
    ] {
        let plan = format!("matrix: {{rocm: [7.10]}}\nbenchmarks:\n  - {{name: a, run: x}}\n  - {entry}\n");
        user.run(&plan, "--hosts hosts.yaml").exits(2).says("plan.yaml:4:").says(message);
    }
    let plan = "matrix: {rocm: [7.10, 7.11]}\nbenchmarks: [{name: a, run: x}]";
    for (options, message) in [
        ("--set rcom=1", "did you mean `rocm`"),
        ("--only b", "no benchmark `b`"),
        ("--compare 7.10 7.1", "no value `7.1`"),
        ("--output no/file", "cannot write"),
    ] {
        user.run(plan, &format!("--hosts hosts.yaml {options}")).exits(2).says(message);
    }
    user.run(plan, "--hosts hosts.yaml --dry-run").exits(0).says("2 variants, 1 host, 2 launches, 2 rounds");
    assert!(!user.path("touched").exists() && !user.path(".fleet").exists());

    user.run(plan, "--hosts hosts.yaml").exits(3);
    assert!(user.path("touched").exists());
}

const ECHO: &str = r#"
matrix:
  rocm: [7.10, 7.1]
  path:
    tcp: {tls: "tcp,self"}
    auto: {tls: null}
vars: {text: "{{ word }}-{{ rocm }}", word: w, list: [1, 2]}
benchmarks:
  - name: echo
    env: {TLS: "{{ tls }}"}
    run: printf '%s|' {{ text }} {{ list }} "${TLS-unset}"; echo =1
    metrics: [{name: m, better: none, regex: '(?<case>.*)=(\d)'}]
"#;

#[test]
fn values_arrive_as_written() {
    let mut user = User::new();
    user.env.push(("TLS".into(), "inherited".into()));
    user.run(ECHO, "").exits(0);
    let expected = [
        "rocm=7.1,path=auto w-7.1|1|2|unset|",
        "rocm=7.1,path=tcp w-7.1|1|2|tcp,self|",
        "rocm=7.10,path=auto w-7.10|1|2|unset|",
        "rocm=7.10,path=tcp w-7.10|1|2|tcp,self|",
    ];
    assert_eq!(sorted(user.columns(&["variant", "case"])), expected);

    user.run(ECHO, "--set rocm=1.20 --set path=auto --set 'word=$(exit); a' --set list=3,4.0").exits(0);
    assert_eq!(user.columns(&["variant", "case"]), ["rocm=1.20,path=auto $(exit); a-1.20|3|4.0|unset|"]);
}

#[test]
fn a_plan_saved_on_windows_is_the_same_plan() {
    let user = User::new();
    let clean = user.run(ECHO, "--dry-run").exits(0).stdout;
    assert_eq!(user.run(&format!("\u{feff}{}", ECHO.replace('\n', "  \r\n")), "--dry-run").exits(0).stdout, clean);
}

#[test]
fn repeats_interleave_in_balanced_order() {
    let user = User::new();
    user.run(
        "matrix: {v: [a, b]}\nrepeat: 2\nbenchmarks: [{name: x, run: 'printf {{ v }} >>{{ plan_dir }}/order'}]",
        "--repeat 4",
    )
    .exits(0);
    assert_eq!(user.read("order"), "abbaabba");
}

#[test]
fn when_and_limit_choose_hosts_and_a_variant_that_runs_nowhere_is_no_pass() {
    let user = User::new();
    user.write(
        "hosts.yaml",
        "defaults: {transport: local}\nhosts: [{name: a, labels: {rack: r1}}, {name: 'b[1-2]', labels: {rack: r2}}, c]",
    );
    let plan = |when: &str| {
        format!(
            "matrix: {{v: [x, y]}}\nbenchmarks: [{{name: n, when: '{when}', run: echo 1, metrics: [{{name: m, better: none, regex: (1)}}]}}]"
        )
    };
    let hosts = |when: &str, limit: &str| {
        user.run(&plan(when), &format!("--hosts hosts.yaml --set v=x {limit}")).exits(0);
        sorted(user.columns(&["host"])).join(" ")
    };
    assert_eq!(hosts("rack == \"r2\"", ""), "b1 b2");
    assert_eq!(hosts("cpu.threads > 0", "--limit rack=r1"), "a");
    assert_eq!(hosts("true", "--limit 'b[2],c'"), "b2 c");
    assert_eq!(hosts("true", "--limit 'labels.rack != \"r2\"'"), "a c");
    user.fleetctl("status --hosts hosts.yaml --limit b3").exits(2).says("no host `b3`");
    user.run(&plan("v == \"x\""), "--hosts hosts.yaml").exits(3).says("no benchmark applies to the variant v=y");
    user.run(&plan("false"), "--hosts hosts.yaml").exits(3).says("nothing was measured");
}

#[test]
fn a_definition_of_ones_own_takes_parameters() {
    let user = User::new();
    user.write("configs/benchmarks/mine.yaml", "params: {sizes: {type: size, list: true, default: [1KiB]}}\neach: {size: '{{ sizes }}'}\nrun: echo {{ size }}\nmetrics: [{name: m, better: none, regex: '(\\d+)', size_bytes: '{{ size }}'}]");
    user.run("benchmarks: [{uses: mine, with: {sizes: [8, 2MB]}}]", "").exits(0);
    assert_eq!(user.columns(&["benchmark", "size_bytes", "value"]), ["mine 8 8.0", "mine 2000000 2000000.0"]);
    user.fleetctl("list mine").exits(0).says("Default: [1KiB]");
}

#[test]
fn init_writes_what_ships_and_overwrites_nothing() {
    let user = User::new();
    user.write("plans/ucx.yaml", "mine");
    user.fleetctl("init").exits(0).says("kept plans/ucx.yaml");
    assert_eq!(user.read("plans/ucx.yaml"), "mine");
    user.fleetctl("status --hosts hosts.yaml").exits(0).says("here: idle");

    user.write("hosts.yaml", "hosts: ['n[1-4]']");
    for plan in std::fs::read_dir(shipped("plans")).unwrap() {
        let preview = user
            .fleetctl(&format!("run '{}' --hosts hosts.yaml --dry-run --format json", plan.unwrap().path().display()))
            .exits(0)
            .json();
        assert!(preview["launches"].as_u64().unwrap() > 0);
    }
}
