//! Where a stack's shell text runs: on this host or in a container, as the user or as root.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;
use fleet_proto::container::{Container, image_of_slot};
use fleet_proto::quote;
use fleet_proto::stack::REQUEST_VARIABLE;

use super::cache::IMAGE;
use crate::container::{self, Engine, Run};

pub struct Workshop {
    task: PathBuf,
    prefix: String,
    container: Option<(Engine, Container)>,
}

impl Workshop {
    pub fn new(prefix: &str, container: Option<Container>) -> Result<Self> {
        Ok(Self {
            task: crate::task::own_folder()?,
            prefix: prefix.to_owned(),
            container: container.map(|container| anyhow::Ok((Engine::of_this_process()?, container))).transpose()?,
        })
    }

    fn script(&self, text: &str) -> String {
        format!("export PREFIX={}\n{text}", quote(&self.prefix))
    }

    pub fn command(&self, text: &str, folder: &Path) -> Result<Command> {
        if let Some((engine, container)) = &self.container {
            let text = format!("exec /bin/sh -ec {}", quote(&self.script(text)));
            return Run { container, task: &self.task, folder, as_root: false }.command(engine, &text);
        }
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", &self.script(text)]).current_dir(folder).env_remove(REQUEST_VARIABLE).stdin(Stdio::null());
        Ok(shell)
    }

    /// Whatever it leaves in the build folder or the `slot` becomes the user's. sudo drops variables, so `setup` sets them.
    pub fn command_as_root(&self, text: &str, folder: &Path, slot: &str, setup: &str) -> Result<Command> {
        let task = quote(&self.task.display().to_string());
        let text = format!(
            "status=0\n/bin/sh -ec {} || status=$?\nchown -hR \"$(stat -c %u:%g {task})\" {task}/work {}\nexit $status",
            quote(&self.script(text)),
            quote(slot)
        );
        if let Some((engine, container)) = &self.container {
            return Run { container, task: &self.task, folder, as_root: true }.command(engine, &text);
        }
        let sudo: &[&str] = if rustix::process::geteuid().is_root() { &[] } else { &["sudo", "-n"] };
        let mut shell = Command::new("env");
        shell.args(sudo).args(["/bin/sh", "-s"]).current_dir(folder).env_remove(REQUEST_VARIABLE);
        shell.stdin(container::as_input(&format!("{setup}\n{text}"))?);
        Ok(shell)
    }

    /// Later commands run in what the last one made of the image.
    pub fn keep_changes(&mut self, slot: &str) -> Result<()> {
        let Some((engine, container)) = &mut self.container else { return Ok(()) };
        container.image = image_of_slot(slot);
        engine.commit(&container::name_of(&self.task), &container.image)
    }

    pub fn tidy(&self) -> Result<()> {
        container::remove(&self.task)
    }

    /// After a build that failed.
    pub fn discard_image(&self, slot: &str) {
        if let (Ok(()), Some((engine, _))) = (self.tidy(), &self.container) {
            let _ = engine.remove_image(&image_of_slot(slot));
        }
    }

    /// In the slot, the image is checked, copied and pruned like any other file of a stack.
    pub fn save_image(&self, slot: &str) -> Result<()> {
        let changed = self.container.as_ref().filter(|(_, container)| container.image == image_of_slot(slot));
        changed.map_or(Ok(()), |(engine, container)| engine.save(&container.image, &Path::new(slot).join(IMAGE)))
    }
}
