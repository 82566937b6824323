//! The shipped recipes, as far as they can be tried without their sources.

use crate::support::{User, shipped};

#[test]
fn without_rocm_the_rocshmem_plan_says_so_and_fetches_nothing() {
    let mut user = User::new();
    user.write("bare/sys/bus/none", "");
    user.write("hosts.yaml", "hosts: [{name: a, transport: local, sysroot: bare}]");
    for program in ["git", "curl"] {
        user.script(&format!("bin/{program}"), &format!("touch '{}'; false", user.path("fetched").display()));
    }
    user.env.push(("PATH".into(), format!("{}:{}", user.path("bin").display(), std::env::var("PATH").unwrap())));
    let run = format!("run '{}' --hosts hosts.yaml", shipped("plans/rocshmem.yaml"));
    user.fleetctl(&run).exits(3).says("ROCm 7.13 is not installed. Install it from").says("ROCm 7.14 is not installed");
    user.fleetctl(&format!("{run} --dry-run"))
        .exits(0)
        .says("-DGDA_IONIC=ON")
        .says("rocm-systems.git#develop")
        .says("mpirun")
        .says("-a <number> -w 1 -z 1");
    assert!(!user.path("fetched").exists());
}

#[test]
#[ignore = "needs shellcheck: run scripts/test"]
fn every_recipe_writes_sound_shell_for_either_vendor() {
    let user = User::new();
    let amd = [
        "rocm",
        "ucx",
        "openmpi",
        "rocshmem",
        "rocshmem-examples",
        "rocshmem-wheel",
        "rccl",
        "rccl-tests",
        "perftest",
        "osu",
    ];
    let nvidia = ["cuda", "ucx", "openmpi", "nccl", "nccl-tests", "nvshmem", "perftest", "osu"];
    for (recipes, flags) in
        [(&amd[..], ["--with-rocm=/toolkit", "HIP_HOME=/toolkit"]), (&nvidia[..], ["--with-cuda=/toolkit", "MPI=1"])]
    {
        let entries: String = recipes[1..].iter().map(|name| format!(", {{uses: {name}}}")).collect();
        let said = user
            .run(
                &format!("stacks: [{{uses: {}, with: {{version: /toolkit}}}}{entries}]", recipes[0]),
                "--dry-run --format json",
            )
            .exits(0);
        let stacks = said.says(flags[0]).says(flags[1]).json()["stacks"].take();
        assert_eq!(stacks.as_array().unwrap().len(), recipes.len());
        for step in stacks.as_array().unwrap().iter().flat_map(|stack| stack["steps"].as_array().unwrap()) {
            user.write("step.sh", &format!("set -e\n{}", step[1].as_str().unwrap()));
            user.shell("shellcheck --shell dash --severity warning --exclude SC2043 step.sh >&2");
        }
    }
}

#[test]
fn the_recipes_that_can_do_without_a_gpu_do() {
    let plan = "stacks: [{uses: ucx}, {uses: openmpi}, {uses: perftest}, {uses: osu}]";
    User::new().run(plan, "--dry-run").exits(0).says("--without-rocm --without-cuda");
}
