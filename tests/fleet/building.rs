//! The stack engine: what is built, when, and what a failure says.

use rustix::process::Signal;

use crate::support::{Said, User, each, eventually, sorted};

/// The stacks that a run really built.
pub fn built(said: Said) -> Vec<String> {
    let builds = said.json()["builds"].take();
    sorted(
        each(&builds, &["host", "stack"])
            .into_iter()
            .filter_map(|build| Some(build.split_once(' ').filter(|(host, _)| *host != "null")?.1.to_owned()))
            .collect(),
    )
}

const CHAIN: &str = r#"
vars: {flag: a}
stacks:
  - name: base
    source: ./base
    steps: [{name: install, run: 'mkdir "$PREFIX/bin"; cp tool "$PREFIX/bin"; echo {{ flag }} >"$PREFIX/flag"'}]
    env: {BASE_HOME: "{{ prefix }}"}
  - name: top
    steps: [{name: make, run: 'test "$BASE_HOME" = {{ needs.base }}; tool >"$PREFIX/made"; test "$JOBS" = 1'}]
    memory_per_job: 1000TiB
  - {name: other, needs: [], steps: [{name: make, run: 'touch "$PREFIX/file"'}]}
benchmarks:
  - {name: b, run: 'cat {{ stacks.top.prefix }}/made', metrics: [{name: m, better: none, regex: '(\d+)'}]}
"#;

fn with_chain(hosts: usize) -> User {
    let user = User::with_local_hosts(hosts);
    user.script("base/tool", "echo 1");
    user
}

#[test]
fn a_change_rebuilds_that_stack_and_those_that_need_it_and_nothing_else() {
    let user = with_chain(2);
    let run = |options: &str| built(user.run(CHAIN, &format!("--format json {options}")).exits(0));
    assert_eq!(run("--build-only"), ["base", "other", "top"]);
    assert_eq!(run(""), [""; 0]);
    user.shell("touch -d yesterday base/tool");
    assert_eq!(run(""), [""; 0]);

    user.script("base/tool", "echo 2");
    assert_eq!(run(""), ["base", "top"]);
    assert_eq!(user.columns(&["value"]), ["2.0", "2.0"]);
    assert_eq!(run("--set flag=b"), ["base", "top"]);

    user.shell("rm agent/stacks/other-*/file");
    assert_eq!(run(""), ["other"]);
    user.fleetctl("report").says("build: other").says("From the cache: base, top");
}

#[test]
fn the_cache_is_listed_and_pruned() {
    let user = with_chain(1);
    user.run(CHAIN, "").exits(0);
    user.shell("touch -d '40 days ago' agent/stacks/other-*.files");
    user.fleetctl("cache").exits(0).says("base-").says("40 a1");
    user.fleetctl("cache --prune --unused-for 30d").exits(0).says("removed");
    assert_eq!(built(user.run(CHAIN, "--format json")), ["other"]);
    user.fleetctl("cache --prune").exits(0);
    user.fleetctl("cache").says("No stack is cached");
    assert_eq!(user.shell("ls agent/stacks"), "");
}

#[test]
fn a_failure_is_named_stops_only_what_needs_it_and_is_never_cached() {
    let user = User::with_local_hosts(1);
    user.write("src/main.c", "int main(void) { return VALUE; }\n");
    let plan = r#"
matrix: {value: ["0", oops]}
stacks:
  - {name: lib, source: src, steps: [{name: prepare, run: 'touch "$PREFIX/half"'}, {name: compile, run: 'cc -DVALUE={{ value }} main.c -o "$PREFIX/main" || { echo make: Error 1; false; }'}]}
  - {name: app, steps: [{name: link, run: "true"}]}
benchmarks: [{name: needs, run: "true"}, {name: free, needs: [], run: "true"}]"#;
    let said = user
        .run(plan, "")
        .exits(1)
        .says("stack lib (value=oops) failed in step compile on a1:")
        .says("error:")
        .says("oops")
        .says("logs/build-");
    said.says("3 of 3 launches passed").says("value=oops a1 0.0 s 0.0 s failed");
    user.fleetctl("logs --failed").says("== compile").says("make: Error 1");
    assert_eq!(built(user.run(plan, "--format json").exits(1)), ["lib"]);
    user.run(plan, "--skip lib").exits(0).says("2 of 2 launches passed");
    user.run("stacks: [{name: s, steps: [{name: a, run: 'true'}], check: 'echo no library; false'}]", "")
        .exits(1)
        .says("failed in step check on a1: no library");
}

#[test]
fn an_interrupted_build_is_not_cached() {
    let user = User::with_local_hosts(1);
    let plan = "stacks: [{name: slow, steps: [{name: wait, run: 'touch \"$PREFIX/half\" {{ plan_dir }}/started; test -e {{ plan_dir }}/go || sleep 600'}]}]";
    user.write("plan.yaml", plan);
    let running = user.start("run plan.yaml");
    eventually("the build runs", || user.path("started").exists());
    running.signal(Signal::INT);
    running.finish().exits(130);
    user.fleetctl("cache").says("No stack is cached");
    user.write("go", "");
    assert_eq!(built(user.run(plan, "--format json").exits(0)), ["slow"]);
}

#[test]
fn all_that_is_missing_is_listed_at_once_and_nothing_is_built_from_it() {
    let user = User::with_local_hosts(2);
    user.write("configs/packages.yaml", "nope/absent.h: {apt: libnope-dev, dnf: libnope-dev}");
    let plan = "stacks:
  - {name: a, programs: [sh, no-such-tool], headers: [stdio.h], steps: [{name: s, run: 'touch {{ plan_dir }}/ran'}]}
  - {name: b, headers: [nope/absent.h], steps: [{name: s, run: 'touch {{ plan_dir }}/ran'}]}";
    user.run(plan, "")
        .exits(3)
        .says("a[1-2] lacks, for building: no-such-tool, nope/absent.h")
        .says("install no-such-tool libnope-dev");
    assert!(!user.path("ran").exists());
}

#[test]
fn ccache_is_used_only_when_asked_for() {
    let mut user = User::with_local_hosts(1);
    user.script("bin/ccache", &format!("echo \"$1\" >>'{}'; exec \"$@\"", user.path("calls").display()));
    user.env.push(("PATH".into(), format!("{}:{}", user.path("bin").display(), std::env::var("PATH").unwrap())));
    let plan = |name: &str| {
        format!("stacks: [{{name: {name}, steps: [{{name: s, run: 'echo \"int x;\" >a.c; cc -c a.c'}}]}}]")
    };
    user.run(&plan("plain"), "").exits(0);
    assert_eq!(user.read("calls"), "");
    user.run(&plan("cached"), "--compiler-cache ccache").exits(0);
    assert_eq!(user.read("calls"), "cc\n");
}

#[test]
fn each_end_discovers_its_own_values() {
    let user = User::with_local_hosts(2);
    let plan = |discover: &str| {
        format!(
            "benchmarks: [{{name: b, discover: {{who: '{discover}'}}, server: 'echo {{{{ who }}}} is up', ready: 'a2; x is up', run: 'echo {{{{ who }}}}', must_match: '^{{{{ who }}}}$'}}]"
        )
    };
    user.run(&plan("printf \"%s; x\" {{ host }}"), "").exits(0);
    user.fleetctl("logs").says("$ echo 'a1; x'");
    user.run(&plan("echo no device >&2; test {{ host }} = a1"), "")
        .exits(1)
        .says("its `discover` on a2 exited with status 1: no device");
}

#[test]
fn only_the_user_accepts_a_licence() {
    let user = User::with_local_hosts(1);
    let plan =
        "stacks: [{name: tool, licence: the maker's terms, steps: [{name: a, run: 'touch {{ plan_dir }}/built'}]}]";
    user.run(plan, "").exits(3).says("the maker's terms. To accept it, add --accept-licence tool");
    user.run(plan, "--accept-licence tol").exits(2).says("did you mean `tool`?");
    assert!(!user.path("built").exists());
    user.run(plan, "--accept-licence tool").exits(0);
    assert!(user.path("built").exists());
}

#[test]
fn stacks_in_different_images_are_refused_before_anything_starts() {
    let user = User::new();
    let system = "steps: [{name: a, system: true, run: 'true'}]";
    let plan = |keys: &str, own: &str| {
        format!(
            "container: base\nstacks: [{{name: a, {system}}}, {{name: b, {keys} {system}}}]\nbenchmarks: [{{name: x, {own} run: 'true'}}]"
        )
    };
    user.run(&plan("", ""), "--dry-run").exits(0).says("a (as root)$ true").says("# in base + <a> + <b>");
    user.run(&plan("needs: [],", ""), "--dry-run").exits(2).says("lie in different images");
    user.run(&plan("", "container: other,"), "--dry-run").exits(2).says("exists only in base");
}
