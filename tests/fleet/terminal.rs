//! What every command owes a terminal and a pipe.

use crate::server::{Gpus, MLX5, fleet};
use crate::support::{FLEETCTL, User};

const PLAN: &str = "matrix: {version: [one, two]}\nrepeat: 2\nbenchmarks:
  - {name: a-benchmark-with-a-long-name, placement: gpu, run: echo 5, metrics: [{name: m, better: higher, regex: '(\\d)'}]}
  - {name: broken, run: 'test {{ host }} = s1'}";

#[test]
fn output_fits_80_columns_has_colour_only_if_wanted_and_survives_a_closed_pipe() {
    let user = User::new();
    fleet(&user, &[(Gpus::Amd, MLX5), (Gpus::Amd, MLX5)]);
    user.write("plan.yaml", PLAN);
    for command in [
        "init",
        "deploy --hosts hosts.yaml",
        "status",
        "probe --topology",
        "check --all",
        "exec true",
        "cache",
        "run plan.yaml --label a-long-label-for-a-run",
        "runs",
        "report",
        "report --compare one two",
        "report --by version",
        "report --history",
        "list",
        "list nothing",
        "exec --timeout never true",
        "deploy --remove --agent x --hosts y --limit z --format json --nothing",
        "logs --stack nothing",
        "run plan.yaml --set nothing=1",
        "report --where nothing=1",
    ] {
        let said = user.fleetctl(command);
        let long: Vec<_> =
            said.stdout.lines().chain(said.stderr.lines()).filter(|line| line.chars().count() > 80).collect();
        assert!(long.is_empty(), "{command}: {long:#?}");
        let on_terminal = |variable: &str| {
            user.shell(&format!("env -u NO_COLOR TERM=xterm {variable} script -qc '{FLEETCTL} {command}' /dev/null"))
        };
        if !command.starts_with("run ") {
            assert!(!on_terminal("NO_COLOR=1").contains('\x1b'), "{command}");
        }
        assert!(command != "report" || on_terminal("").contains("\x1b[31m"));
    }
    for command in
        ["list", "logs", "export", "report --format html", "schema", "completions bash", "--help", "baseline"]
    {
        let code = user.fleetctl(command).code;
        let closed = format!(
            "rm -f code; {{ sleep 0.05; {FLEETCTL} {command} 2>&1 || echo $? >code; }} | true; cat code 2>/dev/null || echo 0"
        );
        assert_eq!(user.shell(&closed), code.to_string(), "{command}");
    }
}

#[test]
#[ignore = "needs groff: run scripts/test"]
fn completions_and_man_pages_work() {
    let user = User::new();
    user.fleetctl("completions bash --output words").exits(0);
    let complete =
        "source ./words; COMP_WORDS=(fleetctl run --res) COMP_CWORD=2; _fleetctl fleetctl --res run; echo $COMPREPLY";
    assert_eq!(user.shell(&format!("bash -c '{complete}'")), "--resume");
    user.fleetctl("man pages").exits(0);
    assert!(user.shell("groff -man -Tascii -P-cbou pages/fleetctl-run.1 pages/fleet-agent.1").contains("--dry-run"));
}
