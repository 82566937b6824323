//! Unpacks a stack's sources and runs its steps. Their output goes to standard error.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fleet_proto::stack::{Build, Progress, Source};

use super::{archive, blob_path, install, reply, shell};

/// Well below what a task may print, so that our own report always gets through.
const LOG_LIMIT: usize = 32 << 20;
/// Of a failed step, enough to hold the first error of a parallel make.
const TAIL: usize = 512 << 10;

pub fn run(build: &Build) -> Result<()> {
    let work = std::env::current_dir()?;
    let folder = work.join("source");
    fs::create_dir(&folder)?;
    let mut log = Log { room: LOG_LIMIT, tail: Vec::new() };
    let result = run_steps(build, &work, &folder, &mut log);
    // A build folder can be a hundred times the size of what it installs.
    let _ = fs::remove_dir_all(&folder);
    result
}

fn run_steps(build: &Build, work: &Path, folder: &Path, log: &mut Log) -> Result<()> {
    if !build.sources.is_empty() {
        log.step("unpack", |_| build.sources.iter().try_for_each(|source| unpack(source, work, folder)))?;
    }
    let mut env = vec![("JOBS".to_owned(), jobs(build.memory_per_job)?.to_string())];
    if let Some(cache) = &build.compiler_cache {
        env.extend(through_cache(cache, work)?);
    }
    for step in &build.steps {
        log.step(&step.name, |log| {
            log.follow(shell(&step.run, &build.prefix).envs(env.clone()).current_dir(folder), &work.join("output"))
        })?;
    }
    Ok(())
}

fn unpack(source: &Source, work: &Path, folder: &Path) -> Result<()> {
    let (blob, into) = (blob_path(&source.blob)?, folder.join(&source.folder));
    fs::create_dir_all(&into)?;
    if !source.is_archive {
        return archive::unpack(&blob, &into);
    }
    let scratch = tempfile::tempdir_in(work)?;
    let output = Command::new("tar")
        .args(["--no-same-owner", "-xf"])
        .arg(&blob)
        .arg("-C")
        .arg(scratch.path())
        .output()
        .context("cannot run tar")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // Most archives hold one folder, named for their version.
    let entries =
        |folder: &Path| folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<PathBuf>>>();
    let top = match entries(scratch.path())?.as_slice() {
        [only] if only.is_dir() && !only.is_symlink() && !only.ends_with("bin") => entries(only)?,
        several => several.to_vec(),
    };
    top.iter().try_for_each(|entry| Ok(fs::rename(entry, into.join(entry.file_name().unwrap_or_default()))?))
}

fn jobs(memory_per_job: u64) -> Result<u64> {
    let mut system = sysinfo::System::new()?;
    system.refresh_memory();
    let memory = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.available_memory());
    Ok((std::thread::available_parallelism()?.get() as u64).min(memory / memory_per_job.max(1)).max(1))
}

/// Wrappers on the path, not `CC="ccache cc"`, which an install such as mpicc would remember.
fn through_cache(cache: &str, work: &Path) -> Result<Vec<(String, String)>> {
    let wrappers = work.join("compilers");
    fs::create_dir(&wrappers)?;
    let path = std::env::var("PATH")?;
    for name in
        ["cc", "c++", "gcc", "g++", "clang", "clang++"].into_iter().filter(|name| install::find_program(name).is_some())
    {
        fs::write(wrappers.join(name), format!("#!/bin/sh\nPATH=$FLEET_PLAIN_PATH exec {cache} {name} \"$@\"\n"))?;
        fs::set_permissions(wrappers.join(name), fs::Permissions::from_mode(0o700))?;
    }
    let launchers =
        ["CXX", "HIP", "CUDA"].map(|language| (format!("CMAKE_{language}_COMPILER_LAUNCHER"), cache.to_owned()));
    // Each build has a folder of its own, which must not count as a difference.
    let places = [
        ("CCACHE_BASEDIR", work.display().to_string()),
        ("CCACHE_NOHASHDIR", "1".to_owned()),
        ("PATH", format!("{}:{path}", wrappers.display())),
        ("FLEET_PLAIN_PATH", path),
    ];
    Ok(launchers.into_iter().chain(places.map(|(name, value)| (name.to_owned(), value))).collect())
}

struct Log {
    room: usize,
    tail: Vec<u8>,
}

impl Log {
    fn step(&mut self, name: &str, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        reply(&Progress::Started { step: name.to_owned() })?;
        writeln!(std::io::stderr(), "== {name}")?;
        self.tail.clear();
        let started = Instant::now();
        let result = work(self);
        let seconds = started.elapsed().as_secs_f64();
        let Err(error) = result else { return reply(&Progress::Ended { seconds }) };
        if self.room == 0 {
            std::io::stderr().write_all(&[b"\n[output was cut here]\n", self.tail.as_slice()].concat())?;
        }
        let output =
            if self.tail.is_empty() { format!("{error:#}") } else { String::from_utf8_lossy(&self.tail).into_owned() };
        reply(&Progress::Failed { seconds, output })?;
        Err(error)
    }

    /// Through a file, not a pipe, since a step may leave a server behind that keeps its output open.
    fn follow(&mut self, command: &mut Command, file: &Path) -> Result<()> {
        let output = File::create(file)?;
        let mut child = command.stdout(output.try_clone()?).stderr(output).spawn()?;
        let (mut reader, mut pause) = (File::open(file)?, Duration::from_millis(1));
        loop {
            let status = child.try_wait()?;
            let mut chunk = Vec::new();
            while (&mut reader).take(1 << 20).read_to_end(&mut chunk)? > 0 {
                self.pass_on(&std::mem::take(&mut chunk))?;
            }
            match status {
                Some(status) if status.success() => return Ok(fs::remove_file(file)?),
                Some(status) => bail!("the step ended with {status}"),
                None => std::thread::sleep(pause),
            }
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    }

    fn pass_on(&mut self, bytes: &[u8]) -> Result<()> {
        let kept = bytes.len().min(self.room);
        self.room -= kept;
        self.tail.extend(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL));
        Ok(std::io::stderr().write_all(&bytes[..kept])?)
    }
}
