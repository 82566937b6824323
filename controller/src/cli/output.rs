//! Where results go, and in what form.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fleet_reports::hostlist::{self, fold};
use fleet_reports::render::item;
use serde::Serialize;

/// A line for the user on standard error.
pub fn note(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

#[derive(clap::Args)]
pub struct Destination {
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl Destination {
    /// Fails now for a path that would fail after the work is done.
    pub fn check(&self) -> Result<()> {
        let Some(path) = &self.output else { return Ok(()) };
        console::set_colors_enabled(false);
        let folder = std::path::absolute(path)?.parent().map(PathBuf::from).unwrap_or_default();
        let writable = rustix::fs::access(if path.exists() { path } else { &folder }, rustix::fs::Access::WRITE_OK);
        ensure!(!path.is_dir(), "--output: {} is a folder", path.display());
        writable.map_err(io::Error::from).with_context(|| format!("--output: cannot write {}", path.display()))
    }

    pub fn write(&self, fill: impl FnOnce(&mut BufWriter<Box<dyn Write>>) -> Result<()>) -> Result<()> {
        let name = self.output.as_ref().map_or("standard output".to_owned(), |path| path.display().to_string());
        let write = || {
            let sink: Box<dyn Write> = match &self.output {
                Some(path) => Box::new(File::create(path)?),
                None => Box::new(PatientStdout),
            };
            let mut out = BufWriter::new(sink);
            fill(&mut out)?;
            anyhow::Ok(out.flush()?)
        };
        write().with_context(|| format!("cannot write {name}"))
    }
}

/// A reader that has seen enough, as `head` does, changes neither our work nor our exit status.
struct PatientStdout;

impl Write for PatientStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match rustix::io::write(io::stdout(), bytes) {
            Err(rustix::io::Errno::PIPE) => Ok(bytes.len()),
            written => Ok(written?),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "text")]
    Table,
    Json,
}

#[derive(clap::Args)]
pub struct Output {
    /// The form of the result
    #[arg(long, value_enum, default_value = "table")]
    pub format: Format,
    #[command(flatten)]
    pub destination: Destination,
}

impl Output {
    pub fn check(&self) -> Result<()> {
        self.destination.check()
    }

    pub fn emit(&self, result: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        self.check()?;
        self.destination.write(|out| match self.format {
            Format::Table => Ok(out.write_all(text().as_bytes())?),
            Format::Json => Ok(serde_json::to_writer_pretty(&mut *out, result)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out))?),
        })
    }
}

/// A line for each distinct sentence, after the hosts that it is about.
pub fn folded_lines<'a>(said: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let line = |(sentence, hosts): (&String, &Vec<&str>)| {
        item("", &format!("{}: {sentence}", hostlist::compress(hosts))).trim_end().replace('\n', "\n  ") + "\n"
    };
    fold(said).iter().map(line).collect()
}
