//! Reads a host's facts.

use fleet_proto::facts::{Cpu, Facts};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

pub fn probe() -> Facts {
    let wanted =
        RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()).with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(wanted).expect("sysinfo supports Linux");
    Facts {
        hostname: crate::folder::hostname(),
        os: System::name().ok().zip(System::os_version().ok()).map(|(name, version)| format!("{name} {version}")),
        kernel: System::kernel_version().ok(),
        cpu: Cpu {
            arch: System::cpu_arch(),
            model: system.cpus().first().map(|cpu| cpu.brand().trim().to_owned()).filter(|model| !model.is_empty()),
            cores: System::physical_core_count().ok().map(|count| count as u32),
            threads: Some(system.cpus().len() as u32).filter(|&count| count > 0),
        },
        memory_bytes: Some(system.total_memory()).filter(|&bytes| bytes > 0),
    }
}
