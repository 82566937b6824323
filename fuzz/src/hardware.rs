//! A server's kernel files. An input holds the text of each in turn, with a form feed between them.

use std::fs;

use anyhow::Result;

use crate::targets::SCRATCH;

const GPU: &str = "sys/bus/pci/devices/0000:03:00.0";
const BEHIND_IT: &str = "sys/bus/pci/devices/0000:03:00.0/0000:04:00.0/0000:05:00.0";

#[rustfmt::skip]
const FILES: [(&str, &[&str]); 7] = [
    ("proc", &["meminfo", "cpuinfo", "self/limits", "sys/kernel/osrelease"]),
    ("", &[
        "etc/os-release", "sys/kernel/mm/transparent_hugepage/enabled", "sys/devices/system/node/node0/meminfo",
        "opt/rocm/.info/version", "usr/local/cuda/include/cuda.h"]),
    ("sys/class/kfd/kfd/topology/nodes/1", &["properties", "io_links/0/properties", "mem_banks/0/properties"]),
    (GPU, &[
        "vendor", "class", "ras/umc_err_count", "ras/gpu_vram_bad_pages", "hwmon/hwmon0/freq1_input",
        "0000:04:00.0/config"]),
    (BEHIND_IT, &["current_link_speed", "current_link_width", "max_link_speed", "max_link_width", "numa_node"]),
    ("sys/class/infiniband/a_0/ports/1", &[
        "state", "phys_state", "rate", "link_layer", "gids/0", "gid_attrs/types/0", "gid_attrs/ndevs/0",
        "hw_counters/resp_cqe_error", "hw_counters/resp_cqe_flush_error"]),
    ("sys/class", &["net/eth0/flags", "net/eth0/mtu", "infiniband/a_0/device/net/eth0/dev_port"]),
];

pub fn read(bytes: &[u8]) -> Result<()> {
    let mut texts = bytes.split(|&byte| byte == b'\x0c');
    for (folder, files) in FILES {
        for file in files.iter().map(|file| SCRATCH.join(folder).join(file)) {
            fs::create_dir_all(file.parent().expect("it is in the scratch folder"))?;
            fs::write(file, texts.next().unwrap_or_default())?;
        }
    }
    fleet_agent::fuzzing::kernel_files(&SCRATCH, &SCRATCH.join(BEHIND_IT))
}
