//! Whatever a benchmark starts, ends.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Running, User, eventually, is_alive};

/// Its second launch leaves a grandchild in a session of its own, deaf to SIGTERM, and then does `rest`.
fn stubborn(user: &User, rest: &str, timeout: &str) -> Running {
    user.script("stubborn", &format!("cd \"$(dirname \"$0\")\"\n(setsid sh -c 'trap \"\" TERM; echo $$ >child; exec sleep 600' &)\nuntil test -s child; do sleep 0.02; done\n{rest}"));
    let metrics = "metrics: [{name: m, better: none, regex: (1)}]";
    let hang = "echo $PPID >{{ plan_dir }}/supervisor; {{ plan_dir }}/stubborn";
    user.write("plan.yaml", &format!("benchmarks:\n- {{name: first, run: echo 1, {metrics}}}\n- {{name: hang, run: '{hang}', timeout: {timeout}}}"));
    let running = user.start("run plan.yaml");
    eventually("the grandchild runs", || user.read("child").ends_with('\n'));
    running
}

fn pid_in(user: &User, file: &str) -> String {
    user.read(file).trim().to_owned()
}

#[test]
fn a_time_out_ends_every_descendant_and_no_stranger() {
    let user = User::new();
    let mut stranger = Command::new("sleep").arg("600").spawn().unwrap();
    let said = stubborn(&user, "sleep 600", "2s").finish();
    let spared = stranger.try_wait().unwrap().is_none();
    stranger.kill().unwrap();
    stranger.wait().unwrap();
    said.exits(1).says("timed out after 2s");
    assert!(spared && !is_alive(&pid_in(&user, "child")));
}

#[test]
fn what_a_passing_benchmark_leaves_behind_is_ended() {
    let user = User::new();
    stubborn(&user, "true", "60s").finish().exits(0);
    assert!(!is_alive(&pid_in(&user, "child")));
}

#[test]
fn ctrl_c_ends_everything_and_keeps_what_was_measured() {
    let user = User::new();
    let running = stubborn(&user, "sleep 600", "60s");
    running.signal(Signal::INT);
    running.finish().exits(130).says("the run was interrupted");
    assert!(!is_alive(&pid_in(&user, "child")));
    assert_eq!(user.columns(&["benchmark"]), ["first"]);
    user.fleetctl("report").exits(3);
}

#[test]
fn a_killed_controller_leaves_a_run_that_opens_and_no_process() {
    let user = User::new();
    let running = stubborn(&user, "echo so far; sleep 600", "60s");
    eventually("its output is stored", || user.fleetctl("logs").stdout.contains("so far"));
    user.fleetctl("runs").says("running");
    running.signal(Signal::KILL);
    running.finish();
    user.fleetctl("runs").says("unfinished");
    user.fleetctl("report").exits(3).says("controller ended before the run did");
    assert_eq!(user.columns(&["benchmark"]), ["first"]);
    eventually("the grandchild is gone", || !is_alive(&pid_in(&user, "child")));
}

#[test]
fn a_killed_supervisor_costs_one_attempt_and_leaves_no_process() {
    let user = User::new();
    let running = stubborn(&user, "if mkdir once; then sleep 600; fi", "60s");
    eventually("the first attempt hangs", || user.path("once").exists());
    let first_child = pid_in(&user, "child");
    kill_process(Pid::from_raw(pid_in(&user, "supervisor").parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    running.finish().exits(0).says("2 of 2 launches passed").says("hang was launched again");
    assert!(!is_alive(&first_child));
}
