//! The way in to private parsers, for `fuzz/`.

use std::fs;
use std::path::Path;

use anyhow::Result;

pub use crate::probe::fuzzing::kernel_files;
use crate::probe::kernel_log;
use crate::task::journal;

pub fn task_journal(bytes: &[u8], scratch: &Path) -> Result<()> {
    fs::write(scratch.join("journal"), bytes)?;
    let mut reader = journal::Reader::open(scratch, 0)?;
    while reader.next()?.is_some() {
        assert!(reader.offset() <= bytes.len() as u64);
    }
    Ok(())
}

pub fn kernel_log(bytes: &[u8], scratch: &Path) -> Result<()> {
    fs::create_dir_all(scratch.join("dev"))?;
    fs::write(scratch.join("dev/kmsg"), bytes)?;
    kernel_log::Reader::from_start(scratch)?.errors();
    Ok(())
}
