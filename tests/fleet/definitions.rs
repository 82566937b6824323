//! The shipped benchmark definitions: their commands, and real launches where no special hardware is needed.

use crate::server::{Gpus, MLX5, fleet};
use crate::support::{User, shipped, sorted};

fn plan(entries: &[&str]) -> String {
    format!("benchmarks:\n{}", entries.iter().map(|entry| format!("  - {{{entry}}}\n")).collect::<String>())
}

#[test]
fn every_definition_has_a_dry_run() {
    let user = User::with_local_hosts(2);
    for file in std::fs::read_dir(shipped("configs/benchmarks")).unwrap() {
        let name = file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned();
        let with = match name.as_str() {
            "rvs" => "config: /gst.conf",
            "hpl" => "folder: /hpl",
            _ => "",
        };
        user.run(&plan(&[&format!("uses: {name}, with: {{{with}}}")]), "--hosts hosts.yaml --dry-run")
            .exits(0)
            .says(&name);
    }
}

#[test]
fn perftest_names_the_device_and_gpu_of_its_end() {
    let user = User::new();
    fleet(&user, &[(Gpus::Amd, MLX5), (Gpus::Amd, MLX5)]);
    user.fleetctl("probe --hosts hosts.yaml").exits(0);
    let entries = [
        "name: a, uses: perftest, with: {verb: read, bidirectional: true, memory: gpu, duration: 2s}",
        "name: b, uses: perftest, placement: nic, with: {verb: send, test: latency}",
    ];
    user.run(&plan(&entries), "--hosts hosts.yaml --dry-run")
        .exits(0)
        .says(&format!("ib_read_bw -d {} -i 1", MLX5.nics[0]))
        .says("-s 1048576 -F -D 2 -q 1 -b --use_rocm=0")
        .says(&format!("ib_send_lat -d {} -i 1", MLX5.nics[7]))
        .says("-s 8 -F -n 10000 127.0.0.1");
}

#[test]
fn a_benchmark_of_ones_own_reads_a_table() {
    let user = User::new();
    user.write(
        "out.txt",
        "# Bytes  Kind  Mean rate (Gb/s)\n4K  Warm  1000.0\nretrying 3 times\n8K  Cold  2e3\n\n1  x  5\n",
    );
    let table = r"{column: 'Mean rate \((?<unit>.*)\)', size: Bytes, case: {kind: Kind}}";
    let entry = format!(
        "name: b, run: 'cat {}', metrics: [{{name: rate, better: higher, table: {table}}}]",
        user.path("out.txt").display()
    );
    user.run(&plan(&[&entry]), "").exits(0);
    assert_eq!(
        user.columns(&["size_bytes", "case", "value", "unit"]),
        ["4096 kind=warm 125.0 GB/s", "8192 kind=cold 250.0 GB/s"]
    );
    user.run(&plan(&[&entry.replace("size: Bytes", "size: '('")]), "").exits(2).says("is not valid");
}

#[test]
fn a_verdict_needs_the_end_of_the_output_and_no_sign_of_failure() {
    let user = User::new();
    let rvs = "[RESULT] [1.2] [hot] [GPU:: 7] GFLOPS 10\n[RESULT] [1.3] [hot] [GPU:: 7] GFLOPS 2000 Target GFLOPS: 5 met: TRUE\n\
               | (RVS) Summary |\n| hot | GST | PASS |\n+---+\n";
    let dcgm = "| Diagnostic | Result |\n+-- Hardware --+--+\n| GPU Memory | Pass - All |\n+--+--+\n";
    let burn = "9%  proc'd: 5 (3000 Gflop/s)   errors: 0   temps: 50 C\n\nTested 1 GPUs:\n\tGPU 0: OK\n";
    let osu = "# OSU MPI Bandwidth Test v7\n# Size   Bandwidth (MB/s)   Validation\n8   4000.00   Pass\n";
    for (tool, text, values, (good, bad)) in [
        ("rvs", rvs, &[2.0][..], ("TRUE", "FALSE")),
        ("dcgm", dcgm, &[], ("Pass - All", "Fail - GPU: 1")),
        ("gpu-burn", burn, &[3.0], ("OK", "FAULTY")),
        ("osu", osu, &[4.0], ("Pass", "Fail")),
    ] {
        let without_last_line = &text[..text.trim_end().rfind('\n').unwrap() + 1];
        for (text, code) in [(without_last_line, 3), (&text.replace(good, bad), 1), (text, 0)] {
            user.write("a.log", text);
            user.fleetctl(&format!("import --tool {tool} a.log")).exits(code);
        }
        assert_eq!(user.rows().iter().map(|row| row["value"].as_f64().unwrap()).collect::<Vec<_>>(), values);
    }
}

#[test]
fn nccl_rows_survive_labels_and_log_lines_but_not_a_run_that_died() {
    let user = User::new();
    let head = "# nThread 1 nGpus 1\n#  Rank 0 Pid 5 on 7box device 0\n# in-place\n# size count type redop time algbw busbw #wrong\n";
    let run = format!(
        "{head}  64 16 half sum  2.5 4.00 6.007box:5:5 [0] NCCL INFO hello\n 0\n# Out of bounds values : 0 OK\n"
    );
    let labelled: String =
        run.replace("7box:5:5 [0] NCCL INFO hello\n", "").lines().map(|line| format!(" 0: {line}\n")).collect();
    for (text, code) in [(&run, 0), (&labelled, 0), (&format!("{head}{run}"), 3), (&run.replace("\n 0\n", "\n 9\n"), 1)]
    {
        user.write("a.log", text);
        user.fleetctl("import --tool nccl-tests a.log").exits(code);
        let rows = user.columns(&["metric", "case", "size_bytes", "value"]);
        assert_eq!(rows.contains(&"busbw type=half,op=sum,place=in 64 6.0".to_owned()), code == 0, "{rows:?}");
    }
}

#[test]
#[ignore = "needs iperf3: run scripts/test"]
fn iperf3_runs_over_loopback() {
    let user = User::new();
    let entry = "uses: iperf3, placement: host, with: {duration: 1s, omit: 0, args: [--bitrate, 80M]}";
    user.run(&plan(&[entry]), "").exits(0);
    let rows = user.rows();
    let bandwidth = rows.iter().find(|row| row["metric"] == "bandwidth").unwrap();
    assert!((0.005..0.012).contains(&bandwidth["value"].as_f64().unwrap()), "{bandwidth}");
}

#[test]
#[ignore = "needs fio: run scripts/test"]
fn fio_cleans_up_and_writes_to_a_target_only_when_told_twice() {
    let user = User::new();
    let precious = "x".repeat(1 << 20);
    user.write("disk/a:b", &precious);
    let (folder, file) = (user.path("disk").display().to_string(), user.path("disk/a:b").display().to_string());
    let fio = |with: String| {
        user.run(&plan(&[&format!("uses: fio, with: {{duration: 1s, direct: false, engine: psync, {with}}}")]), "")
    };

    fio(format!("pattern: randrw, size: 4MiB, directory: '{folder}'")).exits(0);
    let bandwidths = user.columns(&["metric", "case", "size_bytes"]).into_iter().filter(|row| row.starts_with("band"));
    assert_eq!(sorted(bandwidths.collect()), ["bandwidth direction=read 4096", "bandwidth direction=write 4096"]);

    fio(format!("pattern: randread, target: '{file}'")).exits(0);
    for consent in ["null", "true", "/other"] {
        fio(format!("pattern: write, target: '{file}', destroy_data_on: {consent}")).exits(3).says("would destroy");
    }
    assert!(user.read("disk/a:b") == precious);

    fio(format!("pattern: write, target: '{file}', destroy_data_on: '{file}'")).exits(0);
    assert!(std::fs::read(&file).unwrap() != precious.as_bytes());
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_dcgm_run_that_skipped_a_test_on_one_gpu_has_no_verdict() {
    let user = User::new();
    for (second_gpu, exit) in [("Pass", 0), ("Skip", 3)] {
        let rule = "+------+------+";
        let rows =
            format!("+-----  Hardware  ---+------+\n| GPU Memory | Pass - GPU: 0 |\n|  | {second_gpu} - GPU: 1 |");
        user.write("diag.log", &format!("{rule}\n| Diagnostic | Result |\n{rows}\n{rule}\n"));
        user.fleetctl("import --tool dcgm diag.log").exits(exit);
    }
}

#[test]
fn what_a_tool_calls_a_pass_is_none_if_a_part_went_unmeasured() {
    let user = User::new();
    let copies = "Running device_to_device_memcpy_read_ce.\nmemcpy CE GPU(row) -> GPU(column) bandwidth (GB/s)\n\
                  0 1\n0 N/A 250.0\n1 251.0 N/A\n\nSUM 501.0\n";
    let burn = "9%  proc'd: 5 (3000 Gflop/s)   errors: 0   temps: 50 C\nKilling processes with SIGTERM\n\
                Tested 1 GPUs:\n\tGPU 0: OK\n";
    let dcgm = "| Diagnostic | Result |\n+-- Hardware --+--+\n| GPU Memory | Pass |\n| Info | too little |\n+--+--+\n";
    for (tool, text, good, bad) in [
        ("nvbandwidth", copies, "251.0", "N/A"),
        ("nvbandwidth", copies, "SUM 501.0", "Waived: multicast"),
        ("gpu-burn", burn, "SIGTERM", "SIGKILL"),
        ("dcgm", dcgm, "Info", "Warning"),
    ] {
        for (text, code) in [(text, 0), (&text.replace(good, bad), 3)] {
            user.write("a.log", text);
            user.fleetctl(&format!("import --tool {tool} a.log")).exits(code);
        }
    }
}
