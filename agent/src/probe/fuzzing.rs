//! The way in to the readers of sysfs and procfs, for `fuzz/`. No vendor's library is loaded.

use std::path::Path;

use anyhow::Result;
use fleet_proto::facts::Gpu;

use super::{amd, host, kfd, pci, rdma, toolchains, topology};

/// `device` is the folder of one that lies behind bridges.
pub fn kernel_files(root: &Path, device: &Path) -> Result<()> {
    let mut facts = host::facts(root, root);
    let mut gpus = kfd::read(root)?.gpus;
    gpus.iter_mut().for_each(|gpu| amd::describe(root, gpu, Gpu::default()));
    (facts.gpus, facts.nics) = (Some(gpus), Some(rdma::nics(root)?));
    topology::relate(&mut facts, root, &[]);
    host::gpu_direct(root, &facts);
    toolchains::find(root);
    pci::bus(device);
    pci::Devices::scan(root).map(drop)
}
