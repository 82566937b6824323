//! Runs commands in Podman or Docker, as close to the host as they allow without `--privileged`.
//!
//! Docker's containers are no descendants of ours. So each is noted in its task's folder before it starts, and
//! whoever ends the task removes it.

mod devices;
mod engine;
mod own_program;

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
pub use engine::Engine;
use fleet_proto::container::Container;
use fleet_proto::quote;
use itertools::Itertools;
use rustix::process::{Resource, Rlimit, getgid, getrlimit, getuid, setrlimit};

use crate::task::processes::TASK_MARK;

const NOTE: &str = "container.json";

pub struct Run<'a> {
    pub container: &'a Container,
    pub task: &'a Path,
    /// Inside the task's folder, or among the volumes.
    pub folder: &'a Path,
    pub as_root: bool,
}

pub fn name_of(task: &Path) -> String {
    let identity = [crate::folder::hostname().as_bytes(), task.as_os_str().as_bytes()].concat();
    format!("fleet-{}", &crate::hash(&identity)[..20])
}

impl Run<'_> {
    /// The container stays when the command ends, until `remove`.
    pub fn command(&self, engine: &Engine, text: &str) -> Result<Command> {
        let Self { container, task, folder, as_root } = *self;
        fs::write(task.join(NOTE), serde_json::to_vec(engine)?)?;
        let mut command = engine.command();
        command.args(["run", "--interactive", "--pull=never", "--log-driver=none", "--name", &name_of(task)]);
        // Ends of one launch on one host share memory and GPU handles, which takes the host's namespaces.
        command.args(["--network=host", "--ipc=host", "--pid=host", "--uts=host", "--security-opt=label=disable"]);

        if engine.is_podman {
            // Its containers inherit our limit, and `--ulimit` would discard those of containers.conf.
            let most = getrlimit(Resource::Memlock).maximum;
            let raise = |limit| setrlimit(Resource::Memlock, Rlimit { current: limit, maximum: limit });
            raise(None).or_else(|_| raise(most))?;
        } else {
            command.arg("--ulimit=memlock=-1:-1");
        }
        // Podman maps its root to us.
        let (user, group) = if as_root || engine.is_podman { (0, 0) } else { (getuid().as_raw(), getgid().as_raw()) };
        command.arg(format!("--user={user}:{group}"));
        if container.devices {
            command.args(devices::arguments(Path::new("/dev"), engine.is_podman));
        }
        let own = format!("{0}:{0}", task.display());
        for volume in [own].into_iter().chain(own_program::volumes(task)?).chain(container.volumes.clone()).unique() {
            command.arg("--volume").arg(volume);
        }
        command.args(&container.arguments).args(["--entrypoint=/bin/sh", "--", &container.image, "-s"]);

        let [task, folder] = [task, folder].map(|path| quote(&path.display().to_string()));
        let home = if as_root { String::new() } else { format!("export HOME={task}/work\n") };
        let agent = own_program::PATH;
        let script = format!(
            "set -e\n{home}export {TASK_MARK}={task} FLEET_AGENT={agent}\ncd {folder}\n{}\n{text}",
            container.setup
        );
        command.stdin(as_input(&script)?);
        Ok(command)
    }
}

/// A script for `sh -s`. Unlike arguments and variables, it reaches neither `ps`, nor the disk, nor a committed image.
pub fn as_input(script: &str) -> Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("script", rustix::fs::MemfdFlags::CLOEXEC)?);
    write!(file, "{{\n{script}\n}} </dev/null\n")?;
    file.rewind()?;
    Ok(file)
}

/// Ends and removes the task's container, if it has one.
pub fn remove(task: &Path) -> Result<()> {
    let Ok(note) = fs::read(task.join(NOTE)) else { return Ok(()) };
    serde_json::from_slice::<Engine>(&note)?.remove_container(&name_of(task))?;
    Ok(fs::remove_file(task.join(NOTE))?)
}
