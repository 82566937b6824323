//! Inventories of other tools, and files as editors save them.

use crate::support::{User, sorted};

const PLAN: &str = "benchmarks:\n  - name: b\n    run: |\n      echo \\\n        {{ rack }}\n";
const INVENTORY: &str = "login\n[gpu]\nn[1:2] rack=r2\n[gpu-spares]\nn2\nn3\n[all:vars]\nrack=r1\n";

/// Each host, with the rack that its command names.
fn dry_run(user: &User, plan: &str, options: &str) -> Vec<String> {
    let preview = user.run(plan, &format!("--dry-run --format json --hosts inventory {options}")).exits(0).json();
    let launches = preview["benchmarks"][0]["first"].as_array().unwrap().iter().map(|launch| &launch["commands"][0]);
    let rack = |command: &str| ["r1", "r2"].into_iter().find(|rack| command.contains(rack)).unwrap();
    sorted(
        launches
            .map(|run| format!("{}:{}", run["host"].as_str().unwrap(), rack(run["command"].as_str().unwrap())))
            .collect(),
    )
}

#[test]
fn groups_narrow_the_fleet_and_variables_reach_templates() {
    let user = User::new();
    user.write("inventory", INVENTORY);
    let hosts = |limit: &str| dry_run(&user, PLAN, &format!("--limit {limit}")).join(" ");
    assert_eq!(hosts("all"), "login:r1 n1:r2 n2:r2 n3:r1");
    assert_eq!(hosts("gpu"), "n1:r2 n2:r2");
    assert_eq!(hosts("gpu-spares,login"), "login:r1 n2:r2 n3:r1");
    assert_eq!(hosts("rack=r1"), "login:r1 n3:r1");
    user.run(PLAN, "--dry-run --hosts inventory --limit gpus").exits(2).says("did you mean `gpu`");
}

#[test]
fn a_plan_saved_on_windows_gives_the_same_commands() {
    let user = User::new();
    user.write("inventory", INVENTORY);
    let preview = |plan: &str| user.run(plan, "--dry-run --format json --hosts inventory").exits(0).json();
    assert_eq!(preview(&format!("\u{feff}\r\n{}", PLAN.replace('\n', "\r\n"))), preview(PLAN));
}
