//! A tool may print anything, and any amount.

use crate::support::User;

/// A window title, a cleared screen, the same in C1 form, a backspace and a bare escape.
pub const ESCAPES: &str = "a\x1b]0;title\x07b\x1b[2Jc\u{9b}2Jd\u{9d}0;title\u{9c}e\x08f\x1b";

const METRICS: &str = "metrics: [{name: m, better: none, regex: '(?<case>.*) =(1)'}]";

#[track_caller]
pub fn assert_inert(user: &User, commands: &[&str]) {
    let drives = |line: &&str| line.contains(|letter: char| letter.is_control() && letter != '\t');
    let mut found = Vec::new();
    for command in commands {
        let said = user.fleetctl(command);
        assert!([0, 1, 3].contains(&said.code), "{command}: {}", said.stderr);
        let all = said.stdout + &said.stderr;
        found.extend(all.lines().find(drives).map(|line| format!("{command}: {line}")));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn gigabytes_in_one_line_are_cut_and_memory_stays_flat() {
    let user = User::new();
    // The task's ancestors are its supervisor, the daemon and fleetctl.
    user.script(
        "peaks",
        "pid=$1; for _ in 1 2 3; do
            awk '/^VmHWM/ { print int($2 / 1024) }' /proc/$pid/status; pid=$(awk '/^PPid/ { print $2 }' /proc/$pid/status)
        done >\"$(dirname \"$0\")/$2\"",
    );
    let plan = format!(
        "benchmarks:
  - {{name: before, run: '{{{{ plan_dir }}}}/peaks $PPID before'}}
  - {{name: flood, run: 'echo x =1; head -c 2G /dev/zero; {{{{ plan_dir }}}}/peaks $PPID during', {METRICS}}}
  - {{name: after, run: '{{{{ plan_dir }}}}/peaks $PPID after'}}"
    );
    user.run(&plan, "").exits(1).says("printed more than 64 MiB, and the rest was cut");
    let mib = |file: &str| user.read(file).lines().map(|peak| peak.parse().unwrap()).collect::<Vec<i64>>();
    let (before, during, after) = (mib("before"), mib("during"), mib("after"));
    let growth = [during[0] - before[0], after[1] - before[1], after[2] - before[2]];
    assert!(growth.iter().all(|mib| *mib < 48), "{growth:?}");
    assert!(user.shell("du -sm .fleet | cut -f1").parse::<u32>().unwrap() < 70);
    user.fleetctl("exec -- head -c 100M /dev/zero").exits(0).says("more were cut");
}

#[test]
fn bytes_that_are_not_text_are_stored_as_they_came_and_hide_no_figure() {
    let user = User::new();
    user.run(&format!(r#"benchmarks: [{{name: b, run: 'printf "\377\376\0\303\nx =1\n\342\202"', {METRICS}}}]"#), "")
        .exits(0);
    assert_eq!(user.columns(&["case"]), ["x"]);
    assert_eq!(user.shell("od -An -tx1 .fleet/runs/*/logs/*.out"), "ff fe 00 c3 0a 78 20 3d 31 0a e2 82");
    assert_inert(&user, &["logs", "logs --format json"]);
}

#[test]
fn a_tools_output_cannot_drive_the_terminal() {
    let user = User::with_local_hosts(1);
    user.write("words", &format!("error: {ESCAPES} =1\n"));
    let say = "cat {{ plan_dir }}/words";
    let plan = format!(
        "stacks: [{{name: s, steps: [{{name: a, run: '{say}; false'}}]}}]
benchmarks:
  - {{name: passes, needs: [], run: '{say}', {METRICS}}}
  - {{name: fails, needs: [], run: '{say} >&2; false'}}
  - {{name: unbuilt, run: 'true'}}"
    );
    user.write("plan.yaml", &plan);
    let exec = format!("-- cat {}", user.path("words").display());
    assert_inert(&user, &["run plan.yaml", &format!("exec {exec}"), &format!("exec --format json {exec}"), "export"]);
    assert_inert(&user, &["logs", "logs --format json", "report", "report --format json", "report --format junit"]);
    user.fleetctl("logs").says("error: abc");
}
