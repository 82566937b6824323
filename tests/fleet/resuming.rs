//! `run --resume`, with private agents. cluster/resuming.rs has those that outlast their controller.

use rustix::process::Signal;

use crate::support::{User, eventually, sorted};

const PLAN: &str = r#"
repeat: 2
stacks: [{name: s, source: './repo#main', steps: [{name: a, run: 'cp figure "$PREFIX"'}]}]
benchmarks:
  - uses: mine"#;
const MINE: &str = r#"
run: echo {{ host }} >>{{ plan_dir }}/started; test $(grep -c {{ host }} {{ plan_dir }}/started) = 1 || test -e {{ plan_dir }}/go || sleep 600; cat {{ stacks.s.prefix }}/figure
metrics: [{name: m, better: none, regex: (.+)}]"#;

/// Stops a run on two hosts in its second repeat.
fn stopped(signal: Signal) -> User {
    let user = User::with_local_hosts(2);
    user.shell("git init -qb main repo; cd repo; echo 1 >figure; git add .; git commit -qm one");
    user.write("configs/benchmarks/mine.yaml", MINE);
    user.write("plan.yaml", PLAN);
    let running = user.start("run plan.yaml");
    eventually("the second repeat hangs", || user.read("started").lines().count() == 4);
    running.signal(signal);
    running.finish();
    user.write("go", "");
    user
}

#[test]
fn it_finishes_with_the_stored_plan_and_commit_whatever_has_changed() {
    for signal in [Signal::KILL, Signal::INT] {
        let user = stopped(signal);
        user.shell("rm -r plan.yaml agent/stacks; echo 'run: exit 1' >configs/benchmarks/mine.yaml; cd repo; echo 2 >figure; git commit -qam two");
        // A write that the kill cut short.
        user.shell("printf '{\"finis' >>$(echo .fleet/runs/*)/events.jsonl");
        user.fleetctl("run --resume").exits(0).says("4 of 4 launches passed");
        assert_eq!(
            sorted(user.columns(&["host", "repeat", "value"])),
            ["a1 1 1.0", "a1 2 1.0", "a2 1 1.0", "a2 2 1.0"]
        );
        assert_eq!(user.read("started").lines().count(), 6);

        user.fleetctl("run --resume").exits(0);
        user.fleetctl("run --resume --repeat 1").exits(2).says("has reached repeat 2");
        user.fleetctl("run --resume --repeat 3").exits(0).says("6 of 6 launches passed");
        assert_eq!((user.read("started").lines().count(), user.fleetctl("runs").stdout.lines().count()), (8, 2));
    }
}

#[test]
fn it_does_not_mix_two_installs_or_join_a_run_that_is_going() {
    let user = User::new();
    user.write("install/bin/tool", "one");
    let plan = "stacks: [{uses: prefix, with: {path: install}}]\nbenchmarks: [{name: b, run: 'touch {{ plan_dir }}/began; until test -e {{ plan_dir }}/go; do sleep 0.05; done'}]";
    user.write("plan.yaml", plan);
    let running = user.start("run plan.yaml");
    eventually("it runs", || user.path("began").exists());
    user.fleetctl("run --resume").exits(2).says("is still going");
    user.write("go", "");
    running.finish().exits(0);

    user.write("install/bin/tool", "two");
    user.fleetctl("run --resume --repeat 2")
        .exits(3)
        .says("it has changed since the run began")
        .says("1 of 1 launch passed");
    user.fleetctl("run --resume --set a=b").exits(2).says("--set can only give again");
}
