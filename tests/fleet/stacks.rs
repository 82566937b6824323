//! The `prefix` stack.

use crate::support::{User, sorted};

const PLAN: &str = r#"
matrix: {version: [1, 2]}
stacks:
  - {name: tool, uses: prefix, with: {path: "opt/{{ version }}"}, env: {TOOL_HOME: "{{ prefix }}"}}
benchmarks:
  - name: version
    from_stack: seq
    run: test "$TOOL_HOME" = {{ stacks.tool.prefix }}; seq 9 9
    metrics: [{name: m, better: higher, regex: '(\d+)'}]
"#;

#[test]
fn each_variant_gets_its_own_install_and_never_the_hosts() {
    let user = User::new();
    user.script("opt/1/bin/seq", "echo 100");
    user.run(PLAN, "").exits(3).says("stack tool is not usable").says("opt/2 does not exist");

    user.write("opt/2/bin/other", "");
    user.run(PLAN, "").exits(3).says("there is no bin/seq in");
    assert_eq!(user.columns(&["variant", "value"]), ["version=1 100.0"]);

    user.script("opt/2/bin/seq", "echo 200");
    user.run(PLAN, "--label before").exits(0);
    assert_eq!(sorted(user.columns(&["variant", "value"])), ["version=1 100.0", "version=2 200.0"]);

    user.script("opt/2/bin/seq", "echo 2000");
    user.run(PLAN, "--label after").exits(0);
    let comparison = user.fleetctl("report --compare before after --format json").json();
    assert_eq!(comparison["differences"].as_array().unwrap().len(), 1);
    assert!(comparison["differences"][0].as_str().unwrap().contains("opt/2 changed"));
}

#[test]
fn a_failing_check_stops_only_what_needs_the_stack() {
    let user = User::new();
    let plan = "stacks: [{uses: prefix, with: {path: /usr}, check: 'echo too old; false'}]
benchmarks: [{name: needs, run: 'true'}, {name: free, needs: [], run: 'true'}]";
    user.run(plan, "").exits(3).says("too old").says("1 of 1 launch passed");
}
