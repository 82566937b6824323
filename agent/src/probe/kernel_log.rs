//! Hardware faults in the kernel's log.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fleet_proto::facts::KernelError;

use super::sysfs;

const MAX_ERRORS: usize = 100;

/// A line is a fault if it has the first text and any of the others.
const FAULTS: [(&str, &[&str]); 8] = [
    ("NVRM", &["Xid (", "fallen off the bus", "RmInitAdapter failed"]),
    ("nvidia-nvswitch", &["): Fatal", ", Fatal"]),
    (
        "amdgpu",
        &[
            "GPU reset begin",
            "timeout, signaled seq",
            "GPU hang",
            "GPU Hang",
            "Fatal error during GPU init",
            "uncorrectable hardware error",
            "poison is consumed",
        ],
    ),
    ("PCIe Bus Error", &["severity=Uncorrect"]),
    ("[Hardware Error]", &["event severity: recoverable", "event severity: fatal"]),
    ("EDAC", &[" UE "]),
    ("mlx5_core", &["health compromised", "Fatal error"]),
    ("bnxt_en", &["Firmware fatal", "Fatal firmware", "TX timeout detected"]),
];

pub struct Reader {
    log: BufReader<File>,
    uptime: PathBuf,
}

impl Reader {
    pub fn from_start(root: &Path) -> Result<Self> {
        let path = root.join("dev/kmsg");
        let opened = File::options().read(true).custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32).open(&path);
        // Each read gives one record, and fails if that does not fit.
        let log =
            BufReader::with_capacity(16 << 10, opened.with_context(|| format!("cannot read {}", path.display()))?);
        Ok(Self { log, uptime: root.join("proc/uptime") })
    }

    /// For what the kernel says from now on.
    pub fn from_now(root: &Path) -> Result<Self> {
        let mut reader = Self::from_start(root)?;
        reader.log.get_mut().seek(SeekFrom::End(0))?;
        Ok(reader)
    }

    /// The latest faults since the last call, each once.
    pub fn errors(&mut self) -> Vec<KernelError> {
        let uptime: Option<f64> = sysfs::number(&self.uptime);
        let (mut errors, mut record) = (Vec::<KernelError>::new(), Vec::new());
        loop {
            record.clear();
            match self.log.read_until(b'\n', &mut record) {
                Ok(1..) => {}
                // The ring buffer overtook us, and goes on with its oldest record.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => continue,
                _ => return errors,
            }
            if let Some(error) = fault(&String::from_utf8_lossy(&record), uptime) {
                // A program's own errors can come by the thousand, and must not push out a rare one.
                errors.retain(|earlier| {
                    if error.xid.is_some() {
                        (&earlier.pci, earlier.xid) != (&error.pci, error.xid)
                    } else {
                        earlier.text != error.text
                    }
                });
                errors.drain(..errors.len().saturating_sub(MAX_ERRORS - 1));
                errors.push(error);
            }
        }
    }
}

/// A record reads `priority,sequence,microseconds,flags;text`.
fn fault(record: &str, uptime: Option<f64>) -> Option<KernelError> {
    let (head, text) = record.trim_end().split_once(';')?;
    FAULTS.iter().find(|(source, signs)| text.contains(source) && signs.iter().any(|sign| text.contains(sign)))?;
    // A count of zero is the driver saying that all is well. NVLink's Xids say whether they are fatal, and Xid 154 what would mend the GPU.
    if [" 0 uncorrectable", " 0 new uncorrectable", " Nonfatal", "to 0x0 (None)"].iter().any(|sign| text.contains(sign))
    {
        return None;
    }
    let since_boot = head.split(',').nth(2)?.parse::<f64>().ok()? / 1e6;
    let xid =
        text.split_once("NVRM: Xid (").and_then(|(_, rest)| rest.split_once("): ")?.1.split(',').next()?.parse().ok());
    Some(KernelError {
        age_seconds: uptime.map(|uptime| (uptime - since_boot).max(0.0) as u64),
        pci: pci_address(text),
        xid,
        text: text.chars().take(300).collect(),
    })
}

/// NVIDIA leaves out the function: `PCI:0000:3b:00`.
fn pci_address(text: &str) -> Option<String> {
    let fits = |start: usize, shape: &str| {
        let part = text.as_bytes().get(start..start + shape.len());
        part.is_some_and(|part| {
            part.iter()
                .zip(shape.bytes())
                .all(|(byte, wanted)| if wanted == b'x' { byte.is_ascii_hexdigit() } else { *byte == wanted })
        })
    };
    let start = (0..text.len()).find(|&start| fits(start, "xxxx:xx:xx"))?;
    let function = if fits(start + 10, ".x") { &text[start + 10..start + 12] } else { ".0" };
    Some(format!("{}{function}", &text[start..start + 10]).to_lowercase())
}
