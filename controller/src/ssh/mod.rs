//! SSH connections that behave as the user's own `ssh` does.

mod auth;
mod config;
#[cfg(fuzzing)]
pub mod fuzzing;
mod known_hosts;
mod passphrase;
mod resolver;
mod startups;

use std::borrow::Cow;
use std::collections::HashMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::BoxFuture;
use russh::client::{self, Handle, Msg};
use russh::keys::PublicKeyOrCertificate;
use russh::{Channel, cipher, kex};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::inventory::SshOptions;
use config::Settings;
pub use config::expand_home;
use known_hosts::{KnownHosts, Trust};
use resolver::Resolver;
use startups::{Startups, TurnedAway};

const MAX_JUMPS: usize = 8;
/// How long a jump host that could not be reached is not tried again.
const FAILURE_LIFE: Duration = Duration::from_millis(500);

/// Trying again would not help: a bad key, a refused login, a mistake in the configuration.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// What all connections of one command share.
pub struct Ssh {
    accept_new_keys: bool,
    known_hosts: Arc<KnownHosts>,
    keys: auth::Keys,
    resolver: Resolver,
    startups: Startups,
    jump_hosts: Mutex<HashMap<(String, SshOptions), SharedSession>>,
}

/// The latest attempt to connect, and when it ended.
type SharedSession = Arc<tokio::sync::Mutex<Option<(Result<Arc<Session>, Failure>, Instant)>>>;

struct Failure {
    message: String,
    is_refusal: bool,
}

pub struct Session {
    handle: Handle<Trust>,
    /// After ssh_config: an alias means nothing to other hosts.
    pub hostname: String,
    _jump_host: Option<Arc<Session>>,
    _proxy: Option<tokio::process::Child>,
}

impl client::Handler for Trust {
    type Error = anyhow::Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool> {
        self.check(offered).map(|()| true).map_err(|error| Refused(format!("{error:#}")).into())
    }
}

impl Session {
    pub async fn exec(&self, command: &str) -> Result<Channel<Msg>> {
        let channel = self
            .handle
            .channel_open_session()
            .await
            .context("cannot open an SSH channel (sshd's MaxSessions may forbid it)")?;
        channel.exec(true, command).await?;
        Ok(channel)
    }
}

/// Post-quantum first. Then P-256, for which sshd has OpenSSL's code, and which costs it far less than its own
/// Curve25519. ssh_config can rule out any of them.
fn key_exchanges(settings: &Settings, supported: &[kex::Name]) -> Vec<kex::Name> {
    let first = [kex::MLKEM768X25519_SHA256, kex::ECDH_SHA2_NISTP256];
    let is_allowed = |name: &kex::Name| {
        let name = name.as_ref();
        name.starts_with("ext-info")
            || name.starts_with("kex-strict")
            || settings.key_exchanges.iter().any(|own| own == name)
    };
    first.iter().chain(supported.iter().filter(|name| !first.contains(name))).copied().filter(is_allowed).collect()
}

impl Ssh {
    pub fn new(accept_new_keys: bool) -> Self {
        Self {
            accept_new_keys,
            known_hosts: Arc::default(),
            keys: auth::Keys::default(),
            resolver: Resolver::default(),
            startups: Startups::default(),
            jump_hosts: Mutex::default(),
        }
    }

    pub async fn connect(&self, destination: &str, options: &SshOptions) -> Result<Session> {
        self.connect_through(destination, options, &[]).await
    }

    /// `beyond` holds the hosts that this connection is a way to.
    fn connect_through<'a>(
        &'a self,
        destination: &'a str,
        options: &'a SshOptions,
        beyond: &'a [String],
    ) -> BoxFuture<'a, Result<Session>> {
        Box::pin(async move {
            let dump = self.resolver.dump(destination, options).await;
            let settings = dump
                .and_then(|dump| Settings::new(&dump, destination, options, !beyond.is_empty()))
                .map_err(|error| Refused(format!("{error:#}")))?;
            let jump_host = match &settings.proxy_jump {
                Some(hops) => Some(self.jump_host(hops, options, &[beyond, &[destination.to_owned()]].concat()).await?),
                None => None,
            };
            let log_in = || async {
                let limit = settings.connect_timeout;
                let handshake = tokio::time::timeout(limit, self.handshake(&settings, jump_host.clone())).await;
                let mut session = handshake.map_err(|_| {
                    anyhow!(
                        "no answer from {} port {} in {} s; if it is only slow, raise ConnectTimeout in ssh_config",
                        settings.hostname,
                        settings.port,
                        limit.as_secs()
                    )
                })??;
                auth::log_in(&mut session.handle, &settings, &self.keys).await?;
                Ok(session)
            };
            self.startups.in_turn(&settings, log_in).await
        })
    }

    /// All hosts behind a jump host share one connection to it.
    async fn jump_host(&self, hops: &str, target: &SshOptions, beyond: &[String]) -> Result<Arc<Session>> {
        let (earlier, last) =
            hops.rsplit_once(',').map_or((None, hops), |(earlier, last)| (Some(earlier.to_owned()), last));
        let destination = format!("ssh://{}", last.trim().trim_start_matches("ssh://"));
        ensure!(
            beyond.len() <= MAX_JUMPS && !beyond.contains(&destination),
            Refused(
                "the jump hosts form a loop; check ProxyJump in ssh_config and `proxy_jump` in the hosts file"
                    .to_owned()
            )
        );
        let options = SshOptions { user: None, port: None, proxy_jump: earlier, ..target.clone() };

        let slot = self
            .jump_hosts
            .lock()
            .expect("no holder panics")
            .entry((destination.clone(), options.clone()))
            .or_default()
            .clone();
        let asked = Instant::now();
        let mut slot = slot.lock().await;
        // Those who waited for an attempt share its failure, or a thousand hosts would time out one by one.
        let stands = slot.as_ref().is_some_and(|(attempt, ended)| {
            attempt.as_ref().map_or(*ended + FAILURE_LIFE > asked, |session| !session.handle.is_closed())
        });
        if !stands {
            let attempt = self.connect_through(&destination, &options, beyond).await.map(Arc::new).map_err(|error| {
                Failure { message: format!("jump host {last}: {error:#}"), is_refusal: error.is::<Refused>() }
            });
            *slot = Some((attempt, Instant::now()));
        }
        match &slot.as_ref().expect("it was just filled").0 {
            Ok(session) => Ok(session.clone()),
            Err(Failure { message, is_refusal: true }) => Err(Refused(message.clone()).into()),
            Err(Failure { message, .. }) => Err(anyhow!("{message}")),
        }
    }

    async fn handshake(&self, settings: &Settings, jump_host: Option<Arc<Session>>) -> Result<Session> {
        let (hostname, port) = (settings.hostname.as_str(), settings.port);
        let cannot_connect = || format!("cannot connect to {hostname} port {port}");
        let mut proxy = None;
        let stream: Box<dyn Stream> = if let Some(jump_host) = &jump_host {
            let channel = jump_host.handle.channel_open_direct_tcpip(hostname, port.into(), "127.0.0.1", 0).await;
            Box::new(channel.with_context(|| format!("the jump host {}", cannot_connect()))?.into_stream())
        } else if let Some(command) = &settings.proxy_command {
            let mut shell = tokio::process::Command::new("/bin/sh");
            // A group of its own, so that Ctrl-C leaves us a way to end our tasks.
            shell
                .arg("-c")
                .arg(format!("exec {command}"))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .process_group(0);
            let child = proxy.insert(shell.kill_on_drop(true).spawn().context("cannot run the ProxyCommand")?);
            Box::new(tokio::io::join(child.stdout.take().expect("piped"), child.stdin.take().expect("piped")))
        } else {
            let socket = TcpStream::connect((hostname, port)).await.with_context(cannot_connect)?;
            // Without this, every call waits 40 ms for a delayed acknowledgement.
            socket.set_nodelay(true)?;
            Box::new(socket)
        };

        let trust = self.known_hosts.trust(settings, self.accept_new_keys)?;
        let mut config = client::Config::default();
        config.keepalive_interval = Some(Duration::from_secs(15));
        config.preferred.key = trust.key_algorithms().into();
        config.preferred.host_key_certificates = trust.certificate_algorithms().into();
        config.preferred.kex = key_exchanges(settings, &config.preferred.kex).into();
        // Both ends do AES-GCM in hardware.
        config.preferred.cipher =
            Cow::Borrowed(&[cipher::AES_256_GCM, cipher::CHACHA20_POLY1305, cipher::AES_256_CTR, cipher::AES_128_CTR]);
        let handle = client::connect_stream(Arc::new(config), stream, trust).await;
        let handle = handle.map_err(|error| {
            let failed = format!("the SSH handshake with {hostname} port {port} failed (`ssh -v` may say why)");
            match error.downcast_ref() {
                _ if error.is::<Refused>() => error,
                Some(russh::Error::Disconnect | russh::Error::IO(_) | russh::Error::Version) => {
                    error.context(TurnedAway(failed))
                }
                _ => error.context(failed),
            }
        })?;
        Ok(Session { handle, hostname: settings.hostname.clone(), _jump_host: jump_host, _proxy: proxy })
    }
}
