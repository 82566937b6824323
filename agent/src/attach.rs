//! Carries gRPC between standard streams and the daemon's socket.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use fleet_proto::READY_MARKER;

use crate::folder;

const START_TIME: Duration = Duration::from_secs(10);

pub fn attach(dir: &Path, if_running: bool) -> Result<()> {
    let dir = std::path::absolute(dir)?;
    folder::enter(&dir)?;
    let socket = if if_running {
        UnixStream::connect(folder::SOCKET)
            .with_context(|| format!("no daemon serves {} (omit --if-running to start one)", dir.display()))?
    } else {
        connect(&dir)?
    };
    Ok(bridge(socket)?)
}

fn connect(dir: &Path) -> Result<UnixStream> {
    let deadline = Instant::now() + START_TIME;
    let mut started: Option<std::process::Child> = None;
    let mut pause = Duration::from_millis(1);
    loop {
        if let Ok(socket) = UnixStream::connect(folder::SOCKET) {
            return Ok(socket);
        }
        let managed = Path::new(folder::SERVICE_MARK).exists();
        if Instant::now() > deadline {
            if managed {
                bail!("the service is not running; run `fleetctl deploy`, or see `journalctl -u fleet-agent`");
            }
            let log = fs::read_to_string(folder::LOG).unwrap_or_default();
            bail!("the daemon did not start (see {}): {}", std::path::absolute(folder::LOG)?.display(), log.trim());
        }
        // A new daemon gives way to one that is still shutting down, and is then started again.
        if !managed && started.as_mut().is_none_or(|daemon| matches!(daemon.try_wait(), Ok(Some(_)))) {
            let mut daemon = crate::own_command();
            daemon.arg("serve").arg("--dir").arg(dir);
            started =
                Some(daemon.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(folder::LOG)?).spawn()?);
        }
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(100));
    }
}

/// Announces readiness, then copies both ways until the socket closes.
pub fn bridge(socket: UnixStream) -> io::Result<()> {
    // Files, because Rust's standard output buffers by line.
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    output.write_all(format!("\n{READY_MARKER}\n").as_bytes())?;

    let inward = socket.try_clone()?;
    thread::spawn(move || {
        let _ = relay(input, &inward);
        let _ = inward.shutdown(Shutdown::Both);
    });
    relay(&socket, output)
}

/// Not `io::copy`: its `splice` holds a pipe's lock while it waits on the socket.
fn relay(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count])?,
        }
    }
}
