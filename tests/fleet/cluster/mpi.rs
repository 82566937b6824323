use super::Cluster;
use crate::support::{eventually, shipped, sorted};

fn launches_across_hosts(cluster: &Cluster, prefix: &str) {
    let plan = |keys: &str, run: &str| {
        format!(
            r#"
env: {{OMPI_MCA_pml: ob1, OMPI_MCA_btl: "tcp,self", OMPI_MCA_mpi_yield_when_idle: 1, OMPI_CC: gcc}}
stacks:
  - {{name: openmpi, uses: prefix, with: {{path: {prefix}}}}}
  - name: ring
    source: {}
    steps: [{{name: build, run: 'mkdir "$PREFIX/bin"; gcc ring.c -I{prefix}/include -I{prefix}/lib/x86_64-linux-gnu/openmpi/include -L{prefix}/lib -lmpi -o "$PREFIX/bin/ring"'}}]
benchmarks:
  - {{name: ring, launcher: mpi, {keys}, run: '{run}', discover: {{own: uname -n}}, env: {{WORD: "{{{{ own }}}}/{{{{ host }}}}"}},
     metrics: [{{name: rank, better: none, regex: 'rank (\d+) on (?<case>.*)'}}]}}"#,
            shipped("tests/stand-ins/ring.c")
        )
    };
    let ranks = || sorted(cluster.columns(&["value", "case"])).join(", ");

    // Nothing that could log in elsewhere is left on the first host.
    cluster.on(1, "rm /usr/bin/ssh");
    cluster.run(&plan("placement: fleet", "ring"), "").exits(0);
    assert_eq!(ranks(), "0.0 h1 says h1/h1, 1.0 h2 says h2/h2, 2.0 h3 says h3/h3, 3.0 h4 says h4/h4");
    assert_eq!(cluster.columns(&["host", "peer"])[0], "h1 h[2-4]");
    cluster.run(&plan("placement: groups, group_size: 3", "ring"), "").exits(0);
    assert_eq!(sorted(cluster.columns(&["host", "peer"]))[2..4], ["h1 h[2-3]", "h4 h[1-2]"]);
    cluster.run(&plan("placement: pairs, ranks_per_host: 2", "ring"), "--limit 'h[2-3]'").exits(0);
    assert_eq!(ranks(), "0.0 h2 says h2/h2, 1.0 h2 says h2/h2, 2.0 h3 says h3/h3, 3.0 h3 says h3/h3");

    cluster
        .run(
            &plan("placement: pairs", "if test $(uname -n) = h2; then echo bad rank >&2; exit 3; fi; ring"),
            "--limit 'h[1-2]'",
        )
        .exits(1)
        .says("bad rank");
    let hang = "setsid sleep 600 & echo $! >/tmp/stray; sleep 600";
    cluster.run(&plan("placement: pairs, timeout: 4s", hang), "--limit 'h[1-2]'").exits(1).says("timed out after 4s");
    eventually("the remote rank's child is gone", || {
        cluster.on(2, "test -e /proc/$(cat /tmp/stray) || echo gone") == "gone"
    });

    let elsewhere = "\"$FLEET_AGENT\" remote-shell 198.18.0.4 touch /tmp/intruder; sleep 600";
    cluster.run(&plan("placement: host", elsewhere), "--limit h1").exits(1).says("not one of its other hosts");
    assert_eq!(cluster.on(4, "ls /tmp | grep intruder || true"), "");
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn open_mpi_4_runs_without_ssh_between_hosts() {
    launches_across_hosts(&Cluster::deployed(4), "/usr");
}

#[test]
#[ignore = "needs root and Open MPI 5: run scripts/test"]
fn open_mpi_5_runs_without_ssh_between_hosts() {
    let cluster = Cluster::deployed(4);
    launches_across_hosts(&cluster, &cluster.tool_at_own_path("openmpi-5", 4));
}
