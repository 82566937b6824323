//! Secrets, tokens and a host's own environment reach no store, log or report.

use crate::support::User;

/// Nothing that fleetctl printed or stored has it.
#[track_caller]
fn is_nowhere(user: &User, secret: &str, printed: &[String]) {
    let commands = ["logs", "logs --stack s", "logs --format json", "report --format html", "export --launches"];
    for text in commands.map(|command| user.fleetctl(command).stdout).iter().chain(printed) {
        assert!(!text.contains(secret), "{text}");
    }
    assert_eq!(user.shell(&format!("grep -rl '{secret}' .fleet || true")), "");
}

#[test]
fn a_secret_reaches_the_benchmark_and_nothing_else_wherever_it_was_given() {
    let mut user = User::new();
    user.env =
        [("FROM_US", "hidden-1"), ("UNASKED", "hidden-5")].map(|(name, value)| (name.into(), value.into())).into();
    user.write("hosts.yaml", "hosts: [{name: a, transport: local, env: {FROM_HOST: hidden-2}}]");
    let plan = r#"
secrets: [FROM_US, FROM_HOST, IN_PLAN, HEADER]
vars: {token: null}
env: {IN_PLAN: hidden-3}
stacks: [{name: s, steps: [{name: a, run: 'echo $FROM_US $FROM_HOST'}]}]
benchmarks:
  - name: b
    env: {HEADER: "Bearer {{ token }}"}
    run: echo $FROM_US $FROM_HOST $IN_PLAN $HEADER >{{ plan_dir }}/seen; printf hid; sleep 0.1; echo den-1; cat {{ plan_dir }}/seen >&2; test -e {{ plan_dir }}/mended"#;
    let options = "--hosts hosts.yaml --set token=hidden-4";
    let said = [
        user.run(plan, &format!("{options} --dry-run")).exits(0),
        user.run(plan, options).exits(1).says("[secret] [secret] [secret]"),
    ];
    assert_eq!(user.read("seen"), "hidden-1 hidden-2 hidden-3 Bearer hidden-4\n");
    is_nowhere(&user, "hidden-", &said.map(|said| said.stdout + &said.stderr));

    user.shell("rm seen; touch mended");
    user.fleetctl("run --retry").exits(2).says("a secret in --set token; give it again");
    user.fleetctl("run --retry --set token=hidden-4").exits(0);
    assert_eq!(user.read("seen"), "hidden-1 hidden-2 hidden-3 Bearer hidden-4\n");
    user.run(plan, "--set token=x").exits(0);
    user.run(&plan.replace("hidden-3", "abc"), options).exits(2).says("IN_PLAN is shorter than 6 bytes");
}

#[test]
fn a_token_in_a_sources_url_is_used_and_not_kept() {
    let mut user = User::new();
    // They stand for a server that wants the token, and whose errors repeat the URL.
    user.script("bin/curl", r#"for last; do :; done; case "$*" in *good*token=hidden-token*) tar -cf "$last" plan.yaml ;; *) echo "error: $*" >&2; exit 1 ;; esac"#);
    user.script("bin/git", r#"echo "fatal: cannot reach $*" >&2; exit 1"#);
    user.env.push(("PATH".into(), format!("{}:{}", user.path("bin").display(), std::env::var("PATH").unwrap())));
    for (url, code) in [
        ("https://localhost/good.tar?token=hidden-token", 0),
        ("https://localhost/bad.tar?a=1&X-Amz-Signature=hidden-token", 3),
        ("https://me:hidden-token@localhost/bad.git#main", 3),
    ] {
        let plan = "vars: {url: null}\nstacks: [{name: s, source: '{{ url }}', steps: [{name: a, run: ls}]}]";
        let said = [
            user.run(plan, &format!("--set 'url={url}' --dry-run")).exits(0),
            user.run(plan, &format!("--set 'url={url}'")).exits(code),
        ];
        is_nowhere(&user, "hidden-", &said.map(|said| said.stdout + &said.stderr));
    }
}
