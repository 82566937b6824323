//! Runs scripts on a host. That is all that a transport has to provide.
//!
//! A script goes to `sh` on standard input, so it does not matter what the login shell is, and
//! whatever that prints comes before the script's ready marker.

use std::time::Duration;

use anyhow::Context;
use fleet_proto::{READY_MARKER, quote};
use fleet_reports::text::last_line;
use russh::ChannelMsg;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinHandle;

use super::HostError;
use super::wrapper::{Wrapper, keep_end};
use crate::inventory::Host;
use crate::ssh::{self, Stream};

const BEGUN_MARKER: &str = "--fleet-begun-7c1e--";
const DONE_MARKER: &str = "--fleet-done-7c1e--";
/// Login shells on a busy NFS home are slow.
const START_TIME: Duration = Duration::from_secs(60);
const SCRIPT_TIME: Duration = Duration::from_secs(600);
const MAX_TEXT: usize = 1 << 20;

pub enum Session {
    Ssh(Box<ssh::Session>),
    Wrapped(Wrapper),
}

/// Shell text that starts with folder.sh, and so knows `$dir`.
pub struct Script {
    variables: String,
    body: &'static str,
}

impl Script {
    pub fn new(host: &Host, body: &'static str) -> Self {
        Self { variables: String::new(), body }
            .with("ready_marker", READY_MARKER)
            .with("configured_dir", host.dir.as_deref().unwrap_or_default())
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables += &format!("{name}={}\n", quote(value));
        self
    }

    /// For `[ -n "$name" ]`.
    pub fn with_flag(self, name: &str, set: bool) -> Self {
        self.with(name, if set { "yes" } else { "" })
    }

    /// One compound command, so that the shell has read all of it before anything else reads the input.
    fn text(&self, before: &str, after: &str) -> String {
        format!(
            "{{\necho {BEGUN_MARKER}\n{}{}\n{before}\n{}\n{after}\nexit\n}}\n",
            self.variables,
            include_str!("folder.sh"),
            self.body
        )
    }
}

/// A running script.
pub struct Shell {
    pub stream: BufReader<Box<dyn Stream>>,
    /// Finishes with the end of its standard error.
    errors: JoinHandle<Vec<u8>>,
    /// What came before the ready marker.
    preamble: Vec<u8>,
    is_wrapped: bool,
}

impl Session {
    /// For a script that prints the ready marker itself, and then talks.
    pub async fn start(&self, script: &Script) -> Result<Shell, HostError> {
        self.spawn().await?.until_ready(script.text("", "").as_bytes()).await
    }

    /// Runs a script to its end, and gives what it printed.
    pub async fn run(&self, script: &Script, input: &[u8]) -> Result<String, HostError> {
        let text = script.text(&format!("echo; echo {READY_MARKER}"), &format!("echo {DONE_MARKER}"));
        let mut shell = self.spawn().await?.until_ready(text.as_bytes()).await?;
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
            .map_err(|_| out_of_time("its shell stopped answering", SCRIPT_TIME))?;
        match String::from_utf8_lossy(&output).split_once(DONE_MARKER) {
            Some((output, _)) => Ok(output.to_owned()),
            None => Err(shell.failure(&output).await),
        }
    }

    async fn spawn(&self) -> anyhow::Result<Shell> {
        let (stream, errors): (Box<dyn Stream>, _) = match self {
            Self::Wrapped(wrapper) => wrapper.spawn().await?,
            Self::Ssh(session) => {
                let channel = tokio::time::timeout(START_TIME, session.exec("exec /bin/sh")).await;
                let (mut incoming, outgoing) =
                    channel.context("its sshd did not open a session; try `ssh` by hand")??.split();
                let (output, mut sink) = tokio::io::duplex(64 << 10);
                let stream = tokio::io::join(output, Box::pin(outgoing.make_writer()));
                let errors = async move {
                    let mut errors = Vec::new();
                    while let Some(message) = incoming.wait().await {
                        match message {
                            ChannelMsg::Data { data } if sink.write_all(&data).await.is_err() => break,
                            ChannelMsg::ExtendedData { data, .. } => keep_end(&mut errors, &data),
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
        Ok(Shell {
            stream: BufReader::new(stream),
            errors,
            preamble: Vec::new(),
            is_wrapped: matches!(self, Self::Wrapped(_)),
        })
    }
}

impl Shell {
    /// Sends `input`, and reads up to the next ready marker.
    pub async fn until_ready(mut self, input: &[u8]) -> Result<Self, HostError> {
        let mut said = Vec::new();
        let talk = async {
            let _ = self.stream.write_all(input).await;
            while !said.ends_with(format!("{READY_MARKER}\n").as_bytes()) {
                let room = MAX_TEXT.saturating_sub(said.len()) as u64;
                if !matches!((&mut self.stream).take(room).read_until(b'\n', &mut said).await, Ok(1..)) {
                    return false;
                }
            }
            true
        };
        let is_ready = tokio::time::timeout(START_TIME, talk)
            .await
            .map_err(|_| out_of_time("its login shell did not start our command", START_TIME))?;
        self.preamble.extend(&said);
        if is_ready { Ok(self) } else { Err(self.failure(&said).await) }
    }

    /// The value of a line `key=value` that the script printed before its marker.
    pub fn said(&self, key: &str) -> Option<&str> {
        let lines = self.preamble.rsplit(|byte| *byte == b'\n').filter_map(|line| str::from_utf8(line).ok());
        lines
            .take_while(|line| !line.ends_with(BEGUN_MARKER))
            .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }

    async fn failure(self, output: &[u8]) -> HostError {
        let errors = tokio::time::timeout(Duration::from_secs(2), self.errors).await;
        let errors = errors.ok().and_then(Result::ok).unwrap_or_default();
        let has_begun = String::from_utf8_lossy(&self.preamble).contains(BEGUN_MARKER);
        match [&errors, output].into_iter().find_map(|bytes| last_words(bytes, has_begun)) {
            // The wrapper did not get through, and may the next time.
            Some(message) if self.is_wrapped && !has_begun => HostError::Unreachable(message),
            Some(message) => HostError::Unusable(message),
            None => {
                HostError::Unreachable("the connection closed with no reason given; try to log in by hand".to_owned())
            }
        }
    }
}

fn out_of_time(what: &str, limit: Duration) -> HostError {
    let advice = "log in by hand, and look for a prompt, a hung file system or a slow network";
    HostError::Unreachable(format!("{what} (waited {} s); {advice}", limit.as_secs()))
}

/// The last line that gives a reason. Around a script's own words, srun puts warnings and the exit status, and
/// kubectl the latter. Before the script has begun, srun's words are the reason.
fn last_words(bytes: &[u8], has_begun: bool) -> Option<String> {
    let text = String::from_utf8_lossy(bytes).replace(BEGUN_MARKER, "");
    let lines = text.lines().rev().filter(|line| !line.starts_with("command terminated with exit code"));
    lines.map(|line| line.split_once("srun: ").filter(|_| has_begun).map_or(line, |(own, _)| own)).find_map(last_line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wrapped(wrapper: &str) -> Session {
        let words = ["sh", "-c", wrapper, "wrapper"].map(str::to_owned).into();
        Session::Wrapped(Wrapper { words, ..Wrapper::default() })
    }

    #[tokio::test]
    async fn a_scripts_reason_is_told_and_not_its_wrappers_remarks() {
        let script = Script::new(&Host::default(), "fail 'the disk is full'");
        for (wrapper, expected) in [
            (
                "echo 'srun: Step created' >&2; $1; echo 'srun: error: n1: task 0: Exited with exit code 1' >&2",
                "cannot be used: the disk is full",
            ),
            ("$1; echo 'command terminated with exit code 1' >&2", "cannot be used: the disk is full"),
            ("echo 'srun: error: Invalid job id' >&2", "is unreachable: srun: error: Invalid job id"),
        ] {
            assert_eq!(wrapped(wrapper).run(&script, b"").await.unwrap_err().to_string(), expected);
        }
    }

    #[tokio::test]
    async fn only_the_end_of_a_flood_of_errors_is_kept() {
        let shell = wrapped("head -c 3000000 /dev/zero >&2; echo last >&2").spawn().await.unwrap();
        let errors = shell.errors.await.unwrap();
        assert!(errors.len() < MAX_TEXT && errors.ends_with(b"last\n"));
    }
}
