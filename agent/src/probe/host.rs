//! CPU, memory, operating system and kernel settings.

use std::path::Path;

use fleet_proto::facts::{Cpu, Facts, NumaNode, Settings};
use itertools::Itertools;
use rustix::process::{Resource, getrlimit};

use super::sysfs::{self, entries, field, text};
use super::{amd, pci};

pub fn facts(root: &Path, dir: &Path) -> Facts {
    let memory = text(root.join("proc/meminfo")).unwrap_or_default();
    let release =
        ["etc/os-release", "usr/lib/os-release"].into_iter().find_map(|file| text(root.join(file))).unwrap_or_default();
    let processors = entries(root.join("sys/devices/system/cpu"));
    let governors =
        processors.iter().filter_map(|cpu| text(cpu.join("cpufreq/scaling_governor"))).sorted().dedup().join(",");
    let hugepages = text(root.join("sys/kernel/mm/transparent_hugepage/enabled"));
    Facts {
        hostname: crate::folder::hostname(),
        machine: text(root.join("sys/class/dmi/id/product_name")),
        os: field(&release, "PRETTY_NAME").map(|name| name.trim_matches('"').to_owned()),
        kernel: text(root.join("proc/sys/kernel/osrelease")),
        cpu: cpu(root, &processors),
        memory_bytes: kibibytes(&memory, "MemTotal"),
        memory_available_bytes: kibibytes(&memory, "MemAvailable"),
        disk_free_bytes: rustix::fs::statvfs(dir).ok().map(|disk| disk.f_bavail * disk.f_frsize),
        numa: entries(root.join("sys/devices/system/node")).iter().filter_map(|node| numa_node(node)).collect(),
        settings: Settings {
            governor: Some(governors).filter(|governors| !governors.is_empty()),
            numa_balancing: sysfs::number::<u32>(root.join("proc/sys/kernel/numa_balancing")).map(|mode| mode != 0),
            transparent_hugepages: hugepages
                .and_then(|modes| Some(modes.split_once('[')?.1.split_once(']')?.0.to_owned())),
            memlock: Some(memlock(root)),
            ..Settings::default()
        },
        ..Facts::default()
    }
}

fn kibibytes(meminfo: &str, key: &str) -> Option<u64> {
    let (_, rest) = meminfo.split_once(&format!("{key}:"))?;
    Some(rest.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

fn cpu(root: &Path, processors: &[std::path::PathBuf]) -> Cpu {
    use std::io::Read;
    // Only the first CPU's entry: the kernel asks each core for its frequency as it writes this file.
    let mut info = String::new();
    let _ = std::fs::File::open(root.join("proc/cpuinfo")).and_then(|file| file.take(4096).read_to_string(&mut info));
    let topology = |file: &str| processors.iter().filter_map(|cpu| text(cpu.join("topology").join(file))).collect_vec();
    let (sockets, cores) = (topology("physical_package_id"), topology("thread_siblings_list"));
    let some = |count: usize| Some(count as u32).filter(|&count| count > 0);
    Cpu {
        arch: std::env::consts::ARCH.to_owned(),
        model: field(&info, "model name")
            .map(str::to_owned)
            .or_else(|| field(&info, "CPU part").map(|part| format!("Arm part {part}"))),
        sockets: some(sockets.iter().unique().count()),
        cores: some(cores.iter().unique().count()),
        threads: some(sockets.len()),
    }
}

fn numa_node(folder: &Path) -> Option<NumaNode> {
    Some(NumaNode {
        id: sysfs::name(folder).strip_prefix("node")?.parse().ok()?,
        cpus: text(folder.join("cpulist")).unwrap_or_default(),
        memory_bytes: text(folder.join("meminfo")).and_then(|info| kibibytes(&info, "MemTotal")),
    })
}

fn memlock(root: &Path) -> String {
    let limits = text(root.join("proc/self/limits")).unwrap_or_default();
    let soft = field(&limits, "Max locked memory").and_then(|limits| limits.split_whitespace().next());
    soft.map_or_else(
        || getrlimit(Resource::Memlock).current.map_or("unlimited".to_owned(), |bytes| bytes.to_string()),
        str::to_owned,
    )
}

pub fn iommu(root: &Path, facts: &Facts) -> Option<String> {
    let buses = facts.gpus().iter().map(|gpu| &gpu.bus).chain(facts.fabric_nics().map(|nic| &nic.bus));
    let devices = buses
        .filter_map(|bus| Some(pci::folder(root, bus.pci.as_ref()?)))
        .filter(|device| device.exists())
        .collect_vec();
    let groups = devices.iter().map(|device| device.join("iommu_group")).filter(|group| group.exists()).collect_vec();
    let types: Vec<String> = groups.iter().map(|group| text(group.join("type"))).collect::<Option<_>>()?;
    let mode = match types.iter().all(|kind| kind == "identity") {
        _ if types.is_empty() => "off",
        true => "passthrough",
        false => "translated",
    };
    (!devices.is_empty()).then(|| mode.to_owned())
}

pub fn gpu_direct(root: &Path, facts: &Facts) -> Option<String> {
    const AMD: [&str; 3] =
        ["sys/kernel/mm/memory_peers/amdkfd", "sys/kernel/memory_peers/amdkfd", "sys/memory_peers/amdkfd"];
    const NVIDIA: [&str; 3] =
        ["sys/module/nvidia_peermem", "sys/kernel/mm/memory_peers/nv_mem", "sys/kernel/mm/memory_peers/nv_mem_nc"];
    let is_amd = facts.gpus().first()?.vendor == amd::VENDOR;
    facts.fabric_nics().next()?;
    if (if is_amd { AMD } else { NVIDIA }).iter().any(|path| root.join(path).exists()) {
        return Some("peer memory".to_owned());
    }
    let config = text(root.join(format!("boot/config-{}", facts.kernel.as_ref()?)));
    let has = |option: &str| config.as_deref().map(|config| field(config, option) == Some("y"));
    // NVIDIA exports dma-bufs from its open kernel modules only.
    let exports =
        is_amd || text(root.join("proc/driver/nvidia/version")).is_some_and(|version| version.contains("Open Kernel"));
    if exports && has("CONFIG_PCI_P2PDMA") == Some(true) && has("CONFIG_DMABUF_MOVE_NOTIFY") != Some(false) {
        return Some("dma-buf".to_owned());
    }
    // Newer kernels lack AMD's folder. The symbol table is the last resort, since it takes long to read.
    if is_amd
        && text(root.join("proc/kallsyms")).is_some_and(|symbols| symbols.contains(" ib_register_peer_memory_client"))
    {
        return Some("peer memory".to_owned());
    }
    config.map(|_| "none".to_owned())
}
