//! AMD GPUs: KFD and DRM sysfs, and AMD SMI for throttling and the state of XGMI links.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use fleet_proto::facts::{Counters, Gpu, GpuState, Sensors};
use itertools::Itertools;

use super::sysfs::{self, entries, field, number, text};
use super::vendor::{Question, Vendor, about};
use super::{Problems, add_count, kfd, noting, pci};

pub const VENDOR: &str = "amd";
const PCI_VENDOR: u32 = 0x1002;
/// Display controllers without an output, and processing accelerators. A plain VGA card counts only if KFD has it.
const COMPUTE_CLASSES: [u32; 2] = [0x0380, 0x1200];

pub fn gpus(root: &Path, devices: &[pci::Device], amd_smi: &Vendor) -> (Vec<Gpu>, Problems) {
    let mut problems = Problems::new();
    let topology = noting(&mut problems, "kfd", kfd::read(root));
    let denied = topology.as_ref().is_none_or(|topology| topology.has_denied_nodes);
    let mut gpus = topology.map(|topology| topology.gpus).unwrap_or_default();
    if denied && gpus.is_empty() {
        problems.entry("kfd".to_owned()).or_insert_with(|| "we are not permitted to read its GPUs".to_owned());
    }

    for device in devices.iter().filter(|device| device.vendor == PCI_VENDOR && COMPUTE_CLASSES.contains(&device.class))
    {
        if gpus.iter().all(|gpu| gpu.bus.pci.as_ref() != Some(&device.address)) {
            let (state, problem) = match device.driver().as_deref() {
                Some("vfio-pci") => (GpuState::Hidden, "it is passed to a virtual machine"),
                Some("amdgpu") if denied => (GpuState::Hidden, "we are not permitted to use it"),
                Some("amdgpu") => (GpuState::Broken, "amdgpu did not bring it up for compute"),
                _ => (GpuState::Broken, "amdgpu is not bound to it"),
            };
            gpus.push(Gpu {
                vendor: VENDOR.to_owned(),
                state,
                problem: Some(problem.to_owned()),
                bus: pci::bus(&device.folder),
                ..Gpu::default()
            });
        }
    }
    let any_ready = gpus.iter().any(|gpu| gpu.state == GpuState::Ready);
    let from_library = any_ready
        .then(|| noting(&mut problems, "amd_smi", amd_smi.ask(Question::Everything)))
        .flatten()
        .unwrap_or_default();
    for gpu in gpus.iter_mut().filter(|gpu| gpu.state == GpuState::Ready) {
        let from_library = about(&from_library, gpu).cloned().unwrap_or_default();
        describe(root, gpu, from_library);
    }
    (gpus, problems)
}

fn folder_of(root: &Path, gpu: &Gpu) -> std::path::PathBuf {
    pci::folder(root, gpu.bus.pci.as_deref().unwrap_or_default())
}

pub fn describe(root: &Path, gpu: &mut Gpu, from_library: Gpu) {
    let device = folder_of(root, gpu);
    if device.exists() {
        gpu.bus = pci::bus(&device);
    }
    gpu.model = text(device.join("product_name"));
    gpu.serial = text(device.join("serial_number"));
    gpu.firmware = text(device.join("vbios_version"));
    // Only AMD's own build of the driver has a version.
    gpu.driver = text(root.join("sys/module/amdgpu/version"))
        .or_else(|| text(root.join("proc/sys/kernel/osrelease")).map(|kernel| format!("in kernel {kernel}")));
    // On a partitioned GPU the device file may cover only the first partition.
    gpu.memory_bytes = [gpu.memory_bytes, number(device.join("mem_info_vram_total"))].into_iter().flatten().max();
    gpu.partition_mode = Some(
        ["current_compute_partition", "current_memory_partition"]
            .iter()
            .filter_map(|file| text(device.join(file)))
            .join("/"),
    )
    .filter(|mode| !mode.is_empty());
    gpu.power_limit_w = sensor(&device, &["power1_cap"], 1e6);
    gpu.sensors = sensors(&device, Some(&from_library));
    gpu.counters = counters(&device);
    if let Some(links) = &mut gpu.links {
        links.down = from_library.links.and_then(|links| links.down);
    }
    // The driver gives nothing to a read that has no room for a whole line, as `read_to_string`'s first ones have not.
    let pages = File::open(device.join("ras/gpu_vram_bad_pages"));
    if let Ok(pages) = pages.and_then(|file| BufReader::new(file).lines().collect::<io::Result<Vec<_>>>()) {
        // Each line ends with a flag: retired, pending or failed.
        let flagged = |flag: char| pages.iter().any(|line| line.trim_end().ends_with(flag));
        (gpu.retired_pages, gpu.repair_pending, gpu.repair_failed) =
            (Some(pages.len() as u64), Some(flagged('P')), Some(flagged('F')));
    }
}

pub fn read_again(root: &Path, gpu: &Gpu, question: Question, from_library: Option<&Gpu>) -> Gpu {
    match question {
        Question::Counters => Gpu { counters: counters(&folder_of(root, gpu)), ..Gpu::default() },
        _ => Gpu { sensors: sensors(&folder_of(root, gpu), from_library), ..Gpu::default() },
    }
}

fn sensor(device: &Path, files: &[&str], per_unit: f64) -> Option<f64> {
    let monitor = entries(device.join("hwmon")).into_iter().next()?;
    files.iter().find_map(|file| number::<f64>(monitor.join(file))).map(|value| value / per_unit)
}

fn sensors(device: &Path, from_library: Option<&Gpu>) -> Sensors {
    Sensors {
        // The junction. MI300 has no edge sensor.
        temperature_c: sensor(device, &["temp2_input", "temp1_input"], 1e3),
        power_w: sensor(device, &["power1_input", "power1_average"], 1e6),
        clock_mhz: sensor(device, &["freq1_input"], 1e6).map(|clock| clock as u32),
        throttled: from_library.and_then(|gpu| gpu.sensors.throttled.clone()),
    }
}

/// `xgmi_error` is left alone, since reading it clears it.
fn counters(device: &Path) -> Counters {
    let mut counters = Counters::new();
    let files = entries(device.join("ras"));
    let with_prefix = |file: &std::path::PathBuf| sysfs::name(file).strip_prefix("aca_").map(str::to_owned);
    let with_suffix = |file: &std::path::PathBuf| sysfs::name(file).strip_suffix("_err_count").map(str::to_owned);
    let blocks = files.iter().filter_map(|file| Some((with_suffix(file).or_else(|| with_prefix(file))?, text(file)?)));
    for (block, counts) in
        blocks.filter(|(_, counts)| field(counts, "ue").is_some()).unique_by(|(block, _)| block.clone())
    {
        // A deferred error is an uncorrected one that nothing has read yet.
        for (kind, name) in [("ue", "ecc_uncorrected"), ("de", "ecc_uncorrected"), ("ce", "ecc_corrected")] {
            let name = if block == "xgmi_wafl" && kind == "ce" { "link_errors" } else { name };
            if let Some(count) = field(&counts, kind).and_then(|count| count.parse::<u64>().ok()) {
                add_count(&mut counters, name, count);
            }
        }
    }
    counters.extend(number(device.join("pcie_replay_count")).map(|count| ("pcie_replays".to_owned(), count)));
    counters
}
