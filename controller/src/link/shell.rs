//! Runs scripts on a host. That is all that a transport has to provide.
//!
//! A script goes to `sh` on standard input, so it does not matter what the login shell is, and
//! whatever that prints comes before the script's ready marker.

use std::process::Stdio;
use std::time::Duration;

use fleet_proto::READY_MARKER;
use fleet_reports::text::last_line;
use russh::ChannelMsg;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::HostError;
use crate::inventory::{Host, Transport};
use crate::ssh::{self, Ssh, Stream};
use crate::template::quote;

const DONE_MARKER: &str = "--fleet-done-7c1e--";
/// Login shells on a busy NFS home are slow.
const START_TIME: Duration = Duration::from_secs(60);
const SCRIPT_TIME: Duration = Duration::from_secs(600);
const MAX_TEXT: usize = 1 << 20;

pub struct Connector {
    ssh: Ssh,
    handshakes: Semaphore,
}

pub enum Session {
    Ssh(Box<ssh::Session>),
    Local,
}

impl Connector {
    pub fn new(accept_new_host_keys: bool) -> Self {
        // More at once would only make each one's time-out count the others' arithmetic.
        Self { ssh: Ssh::new(accept_new_host_keys), handshakes: Semaphore::new(256) }
    }

    pub async fn session(&self, host: &Host) -> Result<Session, HostError> {
        match host.transport {
            Transport::Local => Ok(Session::Local),
            Transport::Ssh => {
                let _turn = self.handshakes.acquire().await;
                Ok(Session::Ssh(Box::new(self.ssh.connect(&host.address, &host.ssh).await?)))
            }
        }
    }
}

/// Shell text that starts with folder.sh, and so knows `$dir`.
pub struct Script {
    variables: String,
    body: &'static str,
}

impl Script {
    pub fn new(host: &Host, body: &'static str) -> Self {
        Self { variables: String::new(), body }.with("configured_dir", host.dir.as_deref().unwrap_or_default())
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables += &format!("{name}={}\n", quote(value));
        self
    }

    /// One compound command, so that the shell has read all of it before anything else reads the input.
    fn text(&self, before: &str, after: &str) -> String {
        format!("{{\n{}{}\n{before}\n{}\n{after}\nexit\n}}\n", self.variables, include_str!("folder.sh"), self.body)
    }
}

/// A running script.
pub struct Shell {
    pub stream: BufReader<Box<dyn Stream>>,
    /// Finishes with the end of its standard error.
    pub errors: JoinHandle<Vec<u8>>,
}

impl Session {
    /// For a script that prints the ready marker itself, and then talks.
    pub async fn start(&self, script: &Script) -> Result<Shell, HostError> {
        self.start_text(&script.text("", "")).await
    }

    /// Runs a script to its end, and gives what it printed.
    pub async fn run(&self, script: &Script, input: &[u8]) -> Result<String, HostError> {
        let mut shell = self
            .start_text(&script.text(&format!("echo; echo {READY_MARKER}"), &format!("echo {DONE_MARKER}")))
            .await?;
        let (mut reader, mut writer) = tokio::io::split(&mut shell.stream);
        let mut output = Vec::new();
        let talk = async {
            let mut limited = (&mut reader).take(MAX_TEXT as u64);
            // A script that fails stops reading its input, and its message is what matters then.
            tokio::select! {
                _ = limited.read_to_end(&mut output) => {}
                _ = async { let _ = writer.write_all(input).await; std::future::pending::<()>().await } => {}
            }
        };
        tokio::time::timeout(SCRIPT_TIME, talk)
            .await
            .map_err(|_| HostError::Unreachable("its shell stopped answering".to_owned()))?;
        match String::from_utf8_lossy(&output).split_once(DONE_MARKER) {
            Some((output, _)) => Ok(output.to_owned()),
            None => Err(shell.failure(&output).await),
        }
    }

    async fn start_text(&self, text: &str) -> Result<Shell, HostError> {
        let start = async {
            let mut shell = self.spawn().await?;
            let _ = shell.stream.write_all(text.as_bytes()).await;
            let mut banner = Vec::new();
            while !banner.ends_with(format!("{READY_MARKER}\n").as_bytes()) {
                let room = MAX_TEXT.saturating_sub(banner.len()) as u64;
                if !matches!((&mut shell.stream).take(room).read_until(b'\n', &mut banner).await, Ok(1..)) {
                    return Err(shell.failure(&banner).await);
                }
            }
            Ok(shell)
        };
        tokio::time::timeout(START_TIME, start)
            .await
            .map_err(|_| HostError::Unreachable("its login shell did not start our command".to_owned()))?
    }

    async fn spawn(&self) -> anyhow::Result<Shell> {
        let (stream, errors): (Box<dyn Stream>, _) = match self {
            Self::Local => {
                let mut shell = tokio::process::Command::new("/bin/sh");
                // A group of its own: Ctrl-C is for the controller, which then ends the tasks in good order.
                let mut child = shell
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::piped())
                    .process_group(0)
                    .spawn()?;
                let stream = tokio::io::join(child.stdout.take().expect("piped"), child.stdin.take().expect("piped"));
                let errors =
                    async move { child.wait_with_output().await.map(|output| output.stderr).unwrap_or_default() };
                (Box::new(stream), tokio::spawn(errors))
            }
            Self::Ssh(session) => {
                let (mut incoming, outgoing) = session.exec("exec /bin/sh").await?.split();
                let (output, mut sink) = tokio::io::duplex(64 << 10);
                let stream = tokio::io::join(output, Box::pin(outgoing.make_writer()));
                let errors = async move {
                    let mut errors = Vec::new();
                    while let Some(message) = incoming.wait().await {
                        match message {
                            ChannelMsg::Data { data } if sink.write_all(&data).await.is_err() => break,
                            ChannelMsg::ExtendedData { data, .. } if errors.len() < MAX_TEXT => {
                                errors.extend_from_slice(&data)
                            }
                            ChannelMsg::Failure | ChannelMsg::Close => break,
                            _ => {}
                        }
                    }
                    let _ = outgoing.close().await;
                    errors
                };
                (Box::new(stream), tokio::spawn(errors))
            }
        };
        Ok(Shell { stream: BufReader::new(stream), errors })
    }
}

impl Shell {
    async fn failure(self, output: &[u8]) -> HostError {
        let errors = tokio::time::timeout(Duration::from_secs(2), self.errors)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        match [&errors, output].into_iter().find_map(|bytes| last_line(&String::from_utf8_lossy(bytes))) {
            Some(message) => HostError::Unusable(message),
            None => HostError::Unreachable("the connection closed".to_owned()),
        }
    }
}
