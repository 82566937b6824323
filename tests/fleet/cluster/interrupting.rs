//! Ctrl-C reaches whatever runs, wherever it runs.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::containers::with_image;
use crate::support::eventually;

const GRACE: Duration = Duration::from_secs(5);

#[test]
#[ignore = "needs root: run scripts/test"]
fn ctrl_c_ends_containers_and_remote_ranks_and_a_second_does_so_at_once() {
    let cluster = with_image();
    let sleepers = || [1, 2].map(|host| cluster.on(host, "pgrep -xf 'sleep 601' || true"));
    for host in [1, 2] {
        cluster.on(host, "setsid -f sleep 601 >/dev/null 2>&1");
    }
    let strangers = sleepers();
    for keys in ["container: localhost/base:1", "launcher: mpi, placement: pairs"] {
        let run = "trap \"\" TERM; (setsid sleep 601 &); sleep 601";
        cluster.write("plan.yaml", &format!("benchmarks: [{{name: deaf, {keys}, run: '{run}'}}]"));
        for (presses, limit) in [(1, 3 * GRACE), (2, GRACE)] {
            let running = cluster.start("run plan.yaml");
            eventually("it hangs on both hosts", || sleepers().iter().all(|pids| pids.lines().count() == 3));
            let since = Instant::now();
            for _ in 0..presses {
                running.signal(Signal::INT);
                // Two signals that arrive together are one.
                std::thread::sleep(Duration::from_millis(300));
            }
            running.finish().exits(130);
            eventually("only the strangers are left", || sleepers() == strangers);
            assert!(since.elapsed() < limit, "{keys}: {:?} after {presses}", since.elapsed());
            eventually("no container is left", || {
                [1, 2].iter().all(|&host| cluster.on(host, "podman ps --all --quiet").is_empty())
            });
        }
    }
}
