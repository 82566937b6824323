//! Asks for a key's passphrase where `ssh` would: on the terminal, or through `SSH_ASKPASS`.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

pub fn ask(key: &Path) -> Option<String> {
    let prompt = format!("Enter passphrase for key '{}': ", key.display());
    let has_terminal = std::fs::File::open("/dev/tty").is_ok();
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    let use_program = match env::var("SSH_ASKPASS_REQUIRE").as_deref() {
        Ok("force") => true,
        Ok("never") => false,
        Ok("prefer") => has_display,
        _ => has_display && !has_terminal,
    };
    let answer = match env::var_os("SSH_ASKPASS").filter(|_| use_program) {
        Some(program) => {
            let output = Command::new(program)
                .arg(prompt)
                .stdin(Stdio::null())
                .output()
                .ok()
                .filter(|output| output.status.success())?;
            String::from_utf8(output.stdout).ok()?.lines().next()?.to_owned()
        }
        None => rpassword::prompt_password(prompt).ok()?,
    };
    Some(answer).filter(|answer| !answer.is_empty())
}
