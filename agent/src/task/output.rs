//! Carries a task's output from its pipes to its journal, masked and within the limit.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use fleet_proto::record::Kind;
use fleet_proto::{Ended, OUTPUT_LIMIT};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use super::journal;
use super::mask::Mask;

const CHUNK: usize = 64 << 10;

/// One of the task's output pipes.
pub struct Source {
    pipe: Option<pipe::Receiver>,
    buffer: Vec<u8>,
    mask: Mask,
    record: fn(Vec<u8>) -> Kind,
}

impl Source {
    pub fn new(pipe: OwnedFd, record: fn(Vec<u8>) -> Kind, secrets: &[String]) -> io::Result<Self> {
        Ok(Self {
            pipe: Some(pipe::Receiver::from_owned_fd(pipe)?),
            buffer: vec![0; CHUNK],
            mask: Mask::new(secrets),
            record,
        })
    }

    pub async fn read(&mut self) -> Option<Kind> {
        match self.pipe.as_mut()?.read(&mut self.buffer).await {
            Ok(count @ 1..) => Some((self.record)(self.mask.pass(&self.buffer[..count]))),
            _ => {
                self.pipe = None;
                None
            }
        }
    }

    /// Takes what is in the pipe now. End of file may never come, if a stranger was handed its other end.
    pub fn drain(mut self, output: &mut Output) -> io::Result<()> {
        let mut left = self.pipe.as_ref().map_or(Ok(0), rustix::io::ioctl_fionread)? as usize;
        while let Some(pipe) = self.pipe.as_ref().filter(|_| left > 0)
            && let Ok(count @ 1..) = rustix::io::read(pipe, &mut self.buffer[..])
        {
            left = left.saturating_sub(count);
            output.keep((self.record)(self.mask.pass(&self.buffer[..count])))?;
        }
        output.keep((self.record)(self.mask.finish()))
    }
}

pub struct Output {
    journal: journal::Writer,
    kept: u64,
    dropped: u64,
}

impl Output {
    pub fn open(task: &Path) -> io::Result<Self> {
        Ok(Self { journal: journal::Writer::open(task)?, kept: 0, dropped: 0 })
    }

    /// Writes the journal's last record.
    pub fn close(mut self, ended: Ended) -> io::Result<()> {
        self.journal.append(Kind::Ended(Ended { dropped_bytes: self.dropped, ..ended }))
    }

    pub fn keep(&mut self, mut record: Kind) -> io::Result<()> {
        if let Kind::Stdout(bytes) | Kind::Stderr(bytes) = &mut record {
            let room = (OUTPUT_LIMIT - self.kept).min(bytes.len() as u64);
            self.dropped += bytes.len() as u64 - room;
            self.kept += room;
            bytes.truncate(room as usize);
            if bytes.is_empty() {
                return Ok(());
            }
        }
        self.record(record)
    }

    pub fn record(&mut self, record: Kind) -> io::Result<()> {
        self.journal.append(record)?;
        announce();
        Ok(())
    }
}

/// Tells the daemon that the journal grew. A full pipe has news in it already, and a closed one has no listener.
pub fn announce() {
    let _ = rustix::io::write(io::stdout(), b".");
}
