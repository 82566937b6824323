//! Appends a run's events as they happen.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;
use jiff::Timestamp;
use rayon::prelude::*;

use super::{DIGEST, Digest, JOURNAL, Logs, MANIFEST, Store, write_json, write_whole};
use crate::event::{Event, FORMAT, Manifest};
use crate::export::{Format, Table, export};
use crate::run::Run;
use crate::summary::{Summary, summarise};

pub struct RunWriter {
    folder: PathBuf,
    /// Locked while we live, which tells a running run from one whose controller died.
    journal: File,
    run: Run,
}

impl Manifest {
    /// A manifest for a run that starts now. Its id sorts by time, to the millisecond.
    pub fn starting(name: &str, label: Option<String>) -> Self {
        let started = Timestamp::now();
        let id = format!(
            "{}-{:03}{:03x}",
            started.strftime("%Y%m%d-%H%M%S"),
            started.subsec_millisecond(),
            rand::random_range(0..0x1000)
        );
        Self {
            format: FORMAT,
            id,
            label,
            name: name.to_owned(),
            started,
            fleetctl: env!("CARGO_PKG_VERSION").to_owned(),
            hosts: Vec::new(),
            benchmarks: Vec::new(),
            variants: Vec::new(),
            source: serde_json::Value::Null,
        }
    }
}

impl Store {
    pub fn create(&self, manifest: Manifest) -> Result<RunWriter> {
        let folder = self.folder_of(&manifest.id);
        let begin = || {
            fs::create_dir_all(Logs::new(&folder).folder())?;
            let journal = File::create_new(folder.join(JOURNAL))?;
            // Some network file systems have no locks. The run then reads as unfinished until it closes.
            let _ = journal.try_lock();
            std::io::Result::Ok(journal)
        };
        let journal = begin().with_context(|| format!("cannot write in the store {}", self.root.display()))?;
        // Last, because the manifest is what makes the folder a run.
        write_json(&folder.join(MANIFEST), &manifest)?;
        Ok(RunWriter { folder, journal, run: Run::new(manifest) })
    }
}

fn line(event: &Event) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(event)?;
    line.push(b'\n');
    Ok(line)
}

impl RunWriter {
    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn logs(&self) -> Logs {
        Logs::new(&self.folder)
    }

    pub fn append(&mut self, event: Event) -> Result<()> {
        self.write(&line(&event)?)?;
        self.run.apply(event);
        Ok(())
    }

    /// For an import, whose events are all there at once.
    pub fn append_all(&mut self, events: impl Iterator<Item = Event>) -> Result<()> {
        for events in &events.chunks(512) {
            let events = events.collect_vec();
            self.write(&events.par_iter().map(line).collect::<Result<Vec<_>>>()?.concat())?;
            events.into_iter().for_each(|event| self.run.apply(event));
        }
        Ok(())
    }

    fn write(&mut self, lines: &[u8]) -> Result<()> {
        self.journal.write_all(lines).with_context(|| format!("cannot write {}", self.folder.join(JOURNAL).display()))
    }

    /// Ends the journal and writes what is derived from it.
    pub fn close(mut self, interrupted: bool) -> Result<(Run, Summary)> {
        self.append(Event::Closed { at: Timestamp::now(), interrupted })?;
        let table = |name: &str, table| {
            write_whole(&self.folder.join(name), |file| export(&self.run, table, Format::Parquet, file))
        };
        let (written, summary) = std::thread::scope(|scope| {
            let summary = scope.spawn(|| anyhow::Ok((self.journal.sync_data()?, summarise(&self.run)).1));
            let written =
                table("measurements.parquet", Table::Measurements).and(table("launches.parquet", Table::Launches));
            (written, summary.join().expect("it does not panic"))
        });
        let summary = written.and(summary)?;
        write_json(&self.folder.join(DIGEST), &Digest::of(&self.run, summary.verdict))?;
        Ok((self.run, summary))
    }
}
