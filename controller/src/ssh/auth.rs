//! Logs in with keys and certificates, from files or ssh-agent, in the order that `ssh` tries them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use russh::client::Handle;
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::ssh_encoding::Encode;
use russh::keys::ssh_key::private::KeypairData;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, HashAlg, PrivateKey, PublicKey, decode_secret_key, signature};
use tokio::sync::{Mutex, Semaphore};

use super::config::Settings;
use super::known_hosts::Trust;
use super::{Refused, passphrase};

/// Private keys, each unlocked at most once for all hosts.
#[derive(Default)]
pub struct Keys(Mutex<HashMap<PathBuf, Result<Arc<PrivateKey>, String>>>);

impl Keys {
    async fn unlock(&self, path: &Path, may_ask: bool) -> Result<Arc<PrivateKey>> {
        let mut keys = self.0.lock().await;
        if !keys.contains_key(path) {
            let owned = path.to_owned();
            let key = tokio::task::spawn_blocking(move || read_private(&owned, may_ask)).await?;
            keys.insert(path.to_owned(), key.map(Arc::new).map_err(|error| format!("{}: {error:#}", path.display())));
        }
        keys[path].clone().map_err(|problem| anyhow!(problem))
    }
}

fn read_private(path: &Path, may_ask: bool) -> Result<PrivateKey> {
    let text = std::fs::read_to_string(path)?;
    match decode_secret_key(&text, None) {
        Err(error) if matches!(error, russh::keys::Error::KeyIsEncrypted) || text.contains("ENCRYPTED") => {}
        other => return Ok(other?),
    }
    for _ in 0..3 {
        let passphrase = may_ask
            .then(|| passphrase::ask(path))
            .flatten()
            .context("it needs a passphrase; add it to ssh-agent with ssh-add")?;
        if let Ok(key) = decode_secret_key(&text, Some(&passphrase)) {
            return Ok(key);
        }
    }
    bail!("wrong passphrase; try again, or add the key to ssh-agent with ssh-add")
}

#[derive(Clone)]
enum Holder {
    Agent(PathBuf),
    File(PathBuf),
}

struct Candidate {
    identity: AgentIdentity,
    holder: Holder,
}

fn key_of(identity: &AgentIdentity) -> &KeyData {
    match identity {
        AgentIdentity::PublicKey { key, .. } => key.key_data(),
        AgentIdentity::Certificate { certificate, .. } => certificate.public_key(),
    }
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    format!("{}{ending}", path.display()).into()
}

/// Without a passphrase where that can be done, so that none is asked for a key that no host wants.
async fn public_half(path: &Path, keys: &Keys, may_ask: bool) -> Result<PublicKey> {
    let text = std::fs::read_to_string(path)?;
    let in_clear =
        PrivateKey::from_openssh(&text).map(|key| key.public_key().clone()).or_else(|_| PublicKey::from_openssh(&text));
    match in_clear.or_else(|_| PublicKey::read_openssh_file(with_ending(path, ".pub"))) {
        Ok(key) => Ok(key),
        Err(_) => Ok(keys.unlock(path, may_ask).await?.public_key().clone()),
    }
}

/// ssh-agent's queue of connections is short.
static AGENT_TURNS: Semaphore = Semaphore::const_new(16);

async fn agent_identities(socket: &Path) -> Result<Vec<AgentIdentity>> {
    let _turn = AGENT_TURNS.acquire().await?;
    Ok(AgentClient::connect_uds(socket).await?.request_identities().await?)
}

async fn candidates(settings: &Settings, keys: &Keys, problems: &mut Vec<String>) -> Vec<Candidate> {
    let mut files = Vec::new();
    for path in settings.identity_files.iter().unique().filter(|path| path.exists()) {
        match public_half(path, keys, !settings.batch_mode).await {
            Ok(key) => files.push(Candidate { identity: key.into(), holder: Holder::File(path.clone()) }),
            Err(error) => problems.push(format!("{error:#}")),
        }
    }
    let mut held = Vec::new();
    if let Some(socket) = &settings.agent_socket {
        match agent_identities(socket).await {
            Ok(identities) => held.extend(
                identities.into_iter().map(|identity| Candidate { identity, holder: Holder::Agent(socket.clone()) }),
            ),
            Err(error) => problems.push(format!("ssh-agent: {error:#}")),
        }
    }
    let same_key = |a: &Candidate, b: &Candidate| key_of(&a.identity) == key_of(&b.identity);
    let (named, others): (Vec<_>, Vec<_>) =
        held.into_iter().partition(|held| files.iter().any(|file| same_key(file, held)));
    files.retain(|file| {
        !named.iter().any(|held| same_key(file, held) && matches!(held.identity, AgentIdentity::PublicKey { .. }))
    });

    let beside_keys = settings.identity_files.iter().map(|path| with_ending(path, "-cert.pub"));
    let certificates = settings
        .certificate_files
        .iter()
        .cloned()
        .chain(beside_keys)
        .unique()
        .filter_map(|path| Certificate::read_file(&path).ok());
    let certified = certificates.filter_map(|certificate| {
        let owner = named
            .iter()
            .chain(&others)
            .chain(&files)
            .find(|candidate| key_of(&candidate.identity) == certificate.public_key())?;
        let candidate = Candidate {
            identity: AgentIdentity::Certificate { certificate, comment: String::new() },
            holder: owner.holder.clone(),
        };
        Some(candidate)
    });
    let certified = certified.collect_vec();
    // Keys that were named come before the agent's others, which could use up the server's patience.
    certified
        .into_iter()
        .chain(named)
        .chain(files)
        .chain(others.into_iter().filter(|_| !settings.identities_only))
        .collect()
}

struct Signer<'a> {
    holder: &'a Holder,
    keys: &'a Keys,
    may_ask: bool,
}

impl russh::Signer for Signer<'_> {
    type Error = anyhow::Error;

    async fn auth_sign(
        &mut self,
        identity: &AgentIdentity,
        hash: Option<HashAlg>,
        mut data: Vec<u8>,
    ) -> Result<Vec<u8>> {
        match self.holder {
            Holder::Agent(socket) => {
                let _turn = AGENT_TURNS.acquire().await?;
                let mut agent = AgentClient::connect_uds(socket).await?;
                // The agent may hold a certificate's key without the certificate.
                let plain = PublicKey::from(key_of(identity).clone()).into();
                match agent.sign_request(identity, hash, data.clone()).await {
                    Err(_) if matches!(identity, AgentIdentity::Certificate { .. }) => {
                        agent.sign_request(&plain, hash, data).await
                    }
                    signed => signed,
                }
                .context("ssh-agent did not sign")
            }
            Holder::File(path) => {
                let key = self.keys.unlock(path, self.may_ask).await?;
                let signature = match key.key_data() {
                    KeypairData::Rsa(pair) => signature::Signer::try_sign(&(pair, hash), &data)?,
                    pair => signature::Signer::try_sign(pair, &data)?,
                };
                signature.encode_prefixed(&mut data)?;
                Ok(data)
            }
        }
    }
}

pub async fn log_in(handle: &mut Handle<Trust>, settings: &Settings, keys: &Keys) -> Result<()> {
    let (user, mut problems) = (&settings.user, Vec::new());
    let candidates = candidates(settings, keys, &mut problems).await;
    for Candidate { identity, holder } in &candidates {
        let hash = key_of(identity).is_rsa().then_some(HashAlg::Sha512);
        let mut signer = Signer { holder, keys, may_ask: !settings.batch_mode };
        let result = match identity.clone() {
            AgentIdentity::PublicKey { key, .. } => {
                handle.authenticate_publickey_with(user, key, hash, &mut signer).await
            }
            AgentIdentity::Certificate { certificate, .. } => {
                handle.authenticate_certificate_with(user, certificate, hash, &mut signer).await
            }
        };
        match result {
            Ok(result) if result.success() => return Ok(()),
            _ if handle.is_closed() => bail!(
                "the server closed the connection while {user} was logging in; \
                 if ssh-agent holds many keys, set identity_file"
            ),
            Ok(_) => {}
            Err(error) => problems.push(format!("{error:#}")),
        }
    }
    let tried = candidates.iter().map(|candidate| match &candidate.holder {
        Holder::Agent(_) => "ssh-agent".to_owned(),
        Holder::File(path) => path.display().to_string(),
    });
    let tried = if candidates.is_empty() {
        "no key was found; set identity_file or run ssh-add".to_owned()
    } else {
        format!("tried {}", tried.unique().join(", "))
    };
    problems.insert(0, tried);
    bail!(Refused(format!("cannot log in as {user}: {}", problems.iter().unique().join("; "))))
}
