//! What `probe` reads, on synthetic trees.

use serde_json::json;

use crate::server::{BNXT, Gpus, IONIC, MLX5, Server, fleet, gpu_address, probe};
use crate::support::{User, each, fields};

#[test]
fn each_nic_family_gives_the_same_fields_and_pairs_by_position() {
    for family in [MLX5, BNXT, IONIC] {
        let user = User::new();
        let facts = probe(&Server::new(user.path("root"), Gpus::Amd, family).root, &[]);
        let expected: Vec<_> = (0..8)
            .map(|slot| {
                format!(
                    "gpu{slot} {} {} {} {}",
                    gpu_address(slot),
                    family.nics[slot],
                    slot / 4,
                    json!([(7 - slot).to_string()])
                )
            })
            .collect();
        assert_eq!(each(&facts["gpus"], &["name", "pci", "nearest_nic", "numa_node", "visible_ids"]), expected);
        let gpu = fields(
            &facts["gpus"][2],
            &["vendor", "arch", "serial", "partitions", "memory_bytes", "temperature_c", "power_w", "clock_mhz"],
        );
        assert_eq!(gpu, "amd gfx942 SN2 1 206141652992 41.0 140.0 132");
        assert_eq!(facts["gpus"][2]["links"]["up"], 7);

        assert_eq!(each(&facts["nics"], &["family", "role"]), vec![format!("{} fabric", family.name); 8]);
        let port = &facts["nics"][0]["ports"][0];
        assert_eq!(
            fields(port, &["state", "rate_gbps", "link_layer", "mtu", "gid_index", "gid"]),
            "active 400.0 Ethernet 9000 3 ::ffff:192.0.2.1"
        );
        assert_eq!(port["counters"], json!({"timeouts": 2, "hard_errors": 3, "link_downs": 1, "link_errors": 0}));
        assert_eq!(facts["kernel_errors"], json!([]));
    }
}

#[test]
fn toolchains_are_found_in_every_layout_once_and_in_order() {
    let user = User::new();
    for (file, text) in [
        ("opt/rocm-7.2.0/.info/version", "7.2.0-43"),
        ("opt/rocm/core-7.10/.info/version", "7.10.0"),
        ("opt/rocm/core-7.10/share/therock/therock_manifest.json", r#"{"rocm_package_version": "7.10.0a20251124"}"#),
        ("opt/rocm/core-7.9/.info/version", "7.9.0"),
        ("usr/local/cuda-12.9/version.json", r#"{"cuda": {"version": "12.9.1"}}"#),
    ] {
        user.write(file, text);
    }
    std::os::unix::fs::symlink("core-7.10", user.path("opt/rocm/core")).unwrap();
    std::os::unix::fs::symlink("cuda-12.9", user.path("usr/local/cuda")).unwrap();
    let expected = [
        "cuda 12.9.1 null /usr/local/cuda-12.9",
        "rocm 7.2.0 43 /opt/rocm-7.2.0",
        "rocm 7.9.0 null /opt/rocm/core-7.9",
        "rocm 7.10.0 7.10.0a20251124 /opt/rocm/core-7.10",
    ];
    assert_eq!(each(&probe(&user.path(""), &[])["toolchains"], &["kind", "version", "build", "path"]), expected);
}

#[test]
fn what_cannot_be_read_is_unknown_and_never_zero() {
    let user = User::new();
    user.write("blind/nothing", "");
    user.write("hosts.yaml", "hosts: [{name: a, transport: local, sysroot: blind}]");
    assert_eq!(fields(&probe(&user.path("blind"), &[]), &["gpus", "nics", "kernel_errors"]), "null null null");
    user.fleetctl("probe --hosts hosts.yaml").exits(0).says("GPUs unknown").says("gpus: cannot list");
    user.fleetctl("check --hosts hosts.yaml").exits(3).says("its gpus could not be listed");
    user.run("benchmarks: [{name: a, run: 'true'}, {name: b, placement: gpu, run: 'true'}]", "--hosts hosts.yaml")
        .exits(3)
        .says("b was not measured");

    // A node that may not be read, as a device cgroup leaves it.
    let server = Server::new(user.path("denied"), Gpus::Amd, MLX5);
    let properties = server.root.join("sys/class/kfd/kfd/topology/nodes/1/properties");
    std::fs::remove_file(&properties).and_then(|()| std::fs::create_dir(&properties)).unwrap();
    let facts = probe(&server.root, &[]);
    assert_eq!(each(&facts["gpus"], &["state", "visible_ids"])[6..], ["ready [\"0\"]", "hidden []"]);
}

#[test]
fn like_hosts_fold_and_the_odd_one_stands_out() {
    let user = User::new();
    let servers = fleet(&user, &[(Gpus::Amd, BNXT); 4]);
    servers[0].write(&servers[0].gpu(0, "hwmon/hwmon3/temp2_input"), "55000");
    servers[2].unplug(1);
    let said = user
        .fleetctl("probe --hosts hosts.yaml")
        .exits(0)
        .says("s[1-2,4] (3 hosts)")
        .says("gpu[0-7]: MI300X, gfx942, 192 GiB")
        .says("s3 (1 host)");
    assert!(said.says("bnxt_re6: Thor 2 (bnxt), Ethernet, DOWN").stdout.lines().all(|line| line.chars().count() <= 80));
    user.fleetctl("probe --hosts hosts.yaml --limit s1 --topology")
        .exits(0)
        .says("gpu0 0000:13:00.0 0 32 GT/s x16 bnxt_re7 4d 55 140");
}
