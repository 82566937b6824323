//! Keeps to the GPUs of a Slurm job. Unless a cluster constrains devices, only variables say which they are.

use fleet_proto::facts::{Gpu, GpuState};

use super::{amd, nvidia};

pub fn hide_others(gpus: &mut [Gpu], variable: impl Fn(&str) -> Option<String>) {
    if variable("SLURM_JOB_ID").is_none() {
        return;
    }
    // Where gres.conf names no vendor, older Slurm sets CUDA's variable alone, which HIP also reads.
    let for_amd = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];
    for (vendor, names) in [(amd::VENDOR, &for_amd[..]), (nvidia::VENDOR, &["CUDA_VISIBLE_DEVICES"])] {
        let Some(list) = names.iter().find_map(|name| variable(name)) else { continue };
        let is_listed = |id: &str| list.split(',').any(|listed| listed.trim() == id);
        // Slurm numbers the GPUs that the job can open, in the order of the bus.
        let open = gpus.iter_mut().filter(|gpu| gpu.vendor == vendor && gpu.state != GpuState::Hidden);
        for (number, gpu) in open.enumerate() {
            let is_whole = gpu.uuid.as_deref().is_some_and(is_listed)
                || ((vendor == nvidia::VENDOR || gpu.visible_ids.is_empty()) && is_listed(&number.to_string()));
            gpu.visible_ids.retain(|id| is_whole || is_listed(id));
            if gpu.state == GpuState::Ready && !is_whole && gpu.visible_ids.is_empty() {
                (gpu.state, gpu.problem) = (GpuState::Hidden, Some("it is not in the Slurm job".to_owned()));
                gpu.processes = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usable(vendor: &str, ids: [&[&str]; 3], variables: &[(&str, &str)]) -> Vec<String> {
        let mut gpus = ids.map(|ids| Gpu {
            vendor: vendor.to_owned(),
            state: if ids.is_empty() { GpuState::Hidden } else { GpuState::Ready },
            visible_ids: ids.iter().map(|id| id.to_string()).collect(),
            ..Gpu::default()
        });
        hide_others(&mut gpus, |name| variables.iter().find(|(own, _)| *own == name).map(|own| own.1.to_owned()));
        gpus.into_iter().filter(|gpu| gpu.state == GpuState::Ready).flat_map(|gpu| gpu.visible_ids).collect()
    }

    #[test]
    fn only_the_gpus_and_partitions_of_the_job_stay_usable() {
        let (job, cuda) = (("SLURM_JOB_ID", "7"), "CUDA_VISIBLE_DEVICES");
        let three: [&[&str]; 3] = [&["GPU-a"], &["GPU-b"], &["MIG-c", "MIG-d"]];
        assert_eq!(usable("nvidia", three, &[job, (cuda, "1")]), ["GPU-b"]);
        assert_eq!(usable("nvidia", three, &[job, (cuda, "GPU-a,MIG-d")]), ["GPU-a", "MIG-d"]);
        assert_eq!(usable("nvidia", three, &[job, (cuda, "NoDevFiles")]), [""; 0]);
        assert_eq!(usable("nvidia", three, &[(cuda, "1")]).len(), 4);
        assert_eq!(usable("nvidia", [&[], &[], &["GPU-c"]], &[job, (cuda, "0")]), ["GPU-c"]);
        let partitioned: [&[&str]; 3] = [&["0", "1"], &["2", "3"], &["4", "5"]];
        assert_eq!(usable("amd", partitioned, &[job, ("ROCR_VISIBLE_DEVICES", "1,4,5"), (cuda, "0")]), ["1", "4", "5"]);
    }
}
