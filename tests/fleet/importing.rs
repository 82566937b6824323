//! `import`, on synthetic logs.

use crate::support::User;

const LOG: &str = "### Creating Test:\tBlocking WG level Puts\tB=ipc PE=2 W=1 Z=64 ###
# Volume (B)   Msg Size (B)   # of timed Msgs        Latency (us)    Bandwidth (GB/s)    Msg Rate (Msg/s)
1073741824     1073741824     10                        100000.00               10.00               10.00
";

#[test]
fn each_file_is_a_repeat_however_it_was_saved() {
    let user = User::new();
    user.write("a.log", LOG);
    user.write("b.log", &format!("\u{feff}notes\n\n{}", LOG.replace('\n', " \r\n").trim_end()));
    user.fleetctl("import --tool rocshmem --host n1 a.log b.log").exits(0);
    let mut rows = user.columns(&["metric", "host", "case", "value", "repeat"]);
    rows.retain(|row| row.starts_with("bandwidth"));
    assert_eq!(
        rows,
        ["bandwidth n1 test=wgput,w=1,z=64 10.73741824 1", "bandwidth n1 test=wgput,w=1,z=64 10.73741824 2"]
    );
}

#[test]
fn the_exit_code_tells_failed_from_cut_short_from_foreign() {
    let user = User::new();
    for (text, code) in [
        (format!("{LOG}error = 700 \n"), 1),
        (LOG[..LOG.len() - 3].to_owned(), 3),
        (LOG[..120].to_owned(), 3),
        ("hello".to_owned(), 2),
    ] {
        user.write("a.log", &text);
        user.fleetctl("import --tool rocshmem a.log").exits(code).says("a.log");
        assert!(user.rows().is_empty());
    }
    user.fleetctl("import --tool rocshmen a.log").exits(2).says("did you mean `rocshmem`?");
}
