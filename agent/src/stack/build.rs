//! Unpacks a stack's sources and runs its steps. Their output goes to standard error.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail, ensure};
use fleet_proto::quote;
use fleet_proto::stack::{Build, Form, Progress, Source};
use walkdir::WalkDir;

use super::workshop::Workshop;
use super::{archive, blob_path, reply};

/// Well below what a task may print, so that our own report always gets through.
const LOG_LIMIT: usize = 32 << 20;
/// Of a failed step, enough to hold the first error of a parallel make.
const TAIL: usize = 512 << 10;
/// Beside the cache's entries. It has no list of files, so only a prune of everything removes it.
const COMPILER_CACHE: &str = "compiler-cache";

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
        log.step("unpack", |_| {
            build.sources.iter().try_for_each(|source| unpack(source, work, folder))?;
            leave_the_future(folder)
        })?;
    }
    let mut container = build.container.clone();
    let mut prelude = format!("export JOBS={}\n", jobs(build.memory_per_job)?);
    if let Some(cache) = &build.compiler_cache {
        prelude += &through_cache(cache, work);
        if let Some(container) = &mut container {
            // A container's home lasts for one build.
            let kept = Path::new(&build.slot).with_file_name(COMPILER_CACHE);
            fs::create_dir_all(&kept)?;
            container.volumes.push(format!("{0}:{0}", kept.display()));
            prelude +=
                &format!("export CCACHE_DIR={0}/ccache SCCACHE_DIR={0}/sccache\n", quote(&kept.display().to_string()));
        }
    }
    let (mut workshop, output) = (Workshop::new(&build.prefix, container)?, work.join("output"));
    for step in &build.steps {
        log.step(&step.name, |log| {
            let text = format!("{prelude}{}", step.run);
            if step.system {
                log.follow(&mut workshop.command_as_root(&text, folder, &build.slot, &build.setup)?, &output)?;
                workshop.keep_changes(&build.slot)?;
            } else {
                log.follow(&mut workshop.command(&text, folder)?, &output)?;
            }
            workshop.tidy()
        })
        .inspect_err(|_| workshop.discard_image(&build.slot))?;
    }
    if build.prefix != build.slot {
        // The entry names the programs, though they lie elsewhere.
        let text = format!(
            "mkdir -p {0}/bin; [ ! -d \"$PREFIX/bin\" ] || ln -sf \"$PREFIX\"/bin/* {0}/bin",
            quote(&build.slot)
        );
        log.follow(&mut workshop.command(&text, folder)?, &output)?;
        workshop.tidy()?;
    }
    workshop.save_image(&build.slot)
}

fn unpack(source: &Source, work: &Path, folder: &Path) -> Result<()> {
    let (blob, into) = (blob_path(&source.blob)?, folder.join(&source.folder));
    let name = if let Form::File(name) = &source.form { name } else { "" };
    // An earlier source may have put a link there.
    let is_link = |path: &&Path| path.starts_with(folder) && path.is_symlink();
    if let Some(link) = into.join(name).components().collect::<PathBuf>().ancestors().find(is_link) {
        bail!("{} is a link, so no source may go there", link.strip_prefix(folder)?.display());
    }
    fs::create_dir_all(&into)?;
    match &source.form {
        Form::Packed => return archive::unpack(&blob, &into),
        Form::File(name) => return Ok(fs::copy(&blob, into.join(name)).map(drop)?),
        Form::Archive => {}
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

/// By this host's clock the sources may be newer than anything that it builds from them, which sends make in circles.
fn leave_the_future(folder: &Path) -> Result<()> {
    let files = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let files: Vec<_> =
        files.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.into_path()))).collect();
    let Some(ahead) = files.iter().filter_map(|(time, _)| time.duration_since(SystemTime::now()).ok()).max() else {
        return Ok(());
    };
    for (time, path) in files {
        let earlier = time.checked_sub(ahead + Duration::from_secs(1)).unwrap_or(UNIX_EPOCH).max(UNIX_EPOCH);
        File::open(path)?.set_modified(earlier)?;
    }
    Ok(())
}

fn jobs(memory_per_job: u64) -> Result<u64> {
    let mut system = sysinfo::System::new()?;
    system.refresh_memory();
    let memory = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.available_memory());
    Ok((std::thread::available_parallelism()?.get() as u64).min(memory / memory_per_job.max(1)).max(1))
}

/// Wrappers on the path, not `CC="ccache cc"`, which an install such as mpicc would remember.
fn through_cache(cache: &str, work: &Path) -> String {
    // Each build has a folder of its own, which must not count as a difference.
    format!(
        r#"export CCACHE_BASEDIR={} CCACHE_NOHASHDIR=1 FLEET_PLAIN_PATH="$PATH"
export CMAKE_CXX_COMPILER_LAUNCHER={cache} CMAKE_HIP_COMPILER_LAUNCHER={cache} CMAKE_CUDA_COMPILER_LAUNCHER={cache}
mkdir -p "$CCACHE_BASEDIR/compilers"
for compiler in cc c++ gcc g++ clang clang++; do
    command -v $compiler >/dev/null || continue
    printf '#!/bin/sh\nPATH=$FLEET_PLAIN_PATH exec {cache} %s "$@"\n' $compiler >"$CCACHE_BASEDIR/compilers/$compiler"
    chmod 700 "$CCACHE_BASEDIR/compilers/$compiler"
done
PATH=$CCACHE_BASEDIR/compilers:$PATH
"#,
        quote(&work.display().to_string())
    )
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
