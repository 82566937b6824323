//! The AMD compute driver's topology. It has a node for each partition, where we want one for each GPU.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fleet_proto::facts::{Bus, Gpu, GpuLinks, Process};
use itertools::Itertools;

use super::sysfs::{self, entries, field};
use super::{amd, pci};

const XGMI: u64 = 11;

#[derive(Default)]
pub struct Topology {
    pub gpus: Vec<Gpu>,
    /// Some nodes may not be read, which is how a device cgroup hides a GPU.
    pub has_denied_nodes: bool,
}

struct Node {
    folder: PathBuf,
    properties: String,
    /// Its position among the GPU nodes that we may use, which is how ROCm numbers devices.
    ordinal: usize,
}

fn property(properties: &str, key: &str) -> Option<u64> {
    field(properties, key)?.parse().ok()
}

impl Node {
    fn get(&self, key: &str) -> Option<u64> {
        property(&self.properties, key)
    }

    /// The low bits of `location_id` hold the partition, not a PCI function.
    fn pci(&self) -> String {
        let location = self.get("location_id").unwrap_or_default();
        pci::address(self.get("domain").unwrap_or_default(), (location >> 8) & 0xff, (location >> 3) & 0x1f)
    }

    fn children(&self, kind: &str) -> impl Iterator<Item = String> + use<> {
        entries(self.folder.join(kind)).into_iter().filter_map(|child| sysfs::text(child.join("properties")))
    }
}

pub fn read(root: &Path) -> Result<Topology> {
    let folder = root.join("sys/class/kfd/kfd/topology/nodes");
    let folders = match sysfs::try_entries(&folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Topology::default()),
        listed => listed.with_context(|| format!("cannot list {}", folder.display()))?,
    };
    let (mut nodes, mut has_denied_nodes) = (Vec::new(), false);
    for folder in folders {
        match std::fs::read_to_string(folder.join("properties")) {
            Ok(properties) if property(&properties, "simd_count") > Some(0) => {
                nodes.push(Node { folder, properties, ordinal: nodes.len() })
            }
            Ok(_) => {}
            Err(_) => has_denied_nodes = true,
        }
    }
    let address_of: HashMap<String, String> =
        nodes.iter().map(|node| (sysfs::name(&node.folder), node.pci())).collect();
    let users = users(root);
    let by_address: BTreeMap<String, Vec<&Node>> =
        nodes.iter().into_group_map_by(|node| node.pci()).into_iter().collect();
    let gpus = by_address
        .into_iter()
        .map(|(address, partitions)| gpu(address, &partitions, &address_of, users.as_deref()))
        .collect();
    Ok(Topology { gpus, has_denied_nodes })
}

fn gpu(
    address: String,
    partitions: &[&Node],
    address_of: &HashMap<String, String>,
    users: Option<&[(u32, String)]>,
) -> Gpu {
    let first = partitions[0];
    let xgmi = first.children("io_links").filter(|link| property(link, "type") == Some(XGMI));
    let peers: BTreeSet<&String> =
        xgmi.filter_map(|link| address_of.get(field(&link, "node_to")?)).filter(|peer| **peer != address).collect();
    let hive = first.get("hive_id").filter(|&hive| hive != 0);
    let banks = partitions
        .iter()
        .flat_map(|node| node.children("mem_banks"))
        .filter_map(|bank| property(&bank, "size_in_bytes"));
    let ids = partitions.iter().filter_map(|node| sysfs::text(node.folder.join("gpu_id"))).collect_vec();
    let pids = |users: &[(u32, String)]| {
        users.iter().filter(|(_, id)| ids.contains(id)).map(|(pid, _)| *pid).unique().collect_vec()
    };
    Gpu {
        vendor: amd::VENDOR.to_owned(),
        arch: first
            .get("gfx_target_version")
            .filter(|&version| version > 0)
            .map(|version| format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100)),
        uuid: first.get("unique_id").filter(|&id| id != 0).map(|id| format!("GPU-{id:016x}")),
        memory_bytes: banks.reduce(u64::saturating_add).filter(|&bytes| bytes > 0),
        partitions: Some(partitions.len() as u32),
        visible_ids: partitions.iter().map(|node| node.ordinal.to_string()).collect(),
        max_clock_mhz: first.get("max_engine_clk_fcompute").map(|clock| clock as u32),
        links: (hive.is_some() || !peers.is_empty()).then(|| GpuLinks {
            kind: "xgmi".to_owned(),
            up: peers.len() as u32,
            down: None,
            hive: hive.map(|hive| format!("{hive:x}")),
        }),
        processes: users.map(|users| pids(users).into_iter().map(|pid| Process { pid, name: None }).collect()),
        bus: Bus {
            pci_id: first
                .get("vendor_id")
                .zip(first.get("device_id"))
                .map(|(vendor, device)| format!("{vendor:04x}:{device:04x}")),
            pci: Some(address),
            ..Bus::default()
        },
        ..Gpu::default()
    }
}

/// Each process with the id of each node on which it holds memory. Merely opening the driver is no use of a GPU.
fn users(root: &Path) -> Option<Vec<(u32, String)>> {
    let processes = sysfs::try_entries(root.join("sys/class/kfd/kfd/proc")).ok()?;
    let holding = |file: PathBuf| {
        let id = sysfs::name(&file).strip_prefix("vram_")?.to_owned();
        (sysfs::number::<u64>(&file)? > 0).then_some((sysfs::name(file.parent()?).parse().ok()?, id))
    };
    Some(processes.iter().flat_map(entries).filter_map(holding).collect())
}
