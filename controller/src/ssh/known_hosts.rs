//! Decides whether a host's key is the right one.
//!
//! russh's own check accepts revoked keys, and misses wildcards and certificate authorities.

use std::collections::HashMap;
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use ring::hmac;
use russh::Preferred;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKey, PublicKeyOrCertificate};
use wildmatch::WildMatch;

use super::config::Settings;

struct Line {
    entry: Entry,
    /// As `file:line`.
    place: String,
}

/// Each file is read once, however many hosts use it.
#[derive(Default)]
pub struct KnownHosts(Mutex<HashMap<PathBuf, Vec<Arc<Line>>>>);

/// What is known about one host.
pub struct Trust {
    files: Arc<KnownHosts>,
    /// Its name in a certificate, and in a known_hosts file.
    principal: String,
    name: String,
    lines: Vec<Arc<Line>>,
    /// Lines for the name without its port. They can vouch for a key, and cannot contradict one.
    portless_lines: Vec<Arc<Line>>,
    revoked_keys: Option<PathBuf>,
    accept_new: bool,
    record_in: Option<PathBuf>,
    hash_name: bool,
}

impl KnownHosts {
    pub fn trust(self: &Arc<Self>, settings: &Settings, accept_new: bool) -> Result<Trust> {
        let principal = settings.host_key_alias.as_ref().unwrap_or(&settings.hostname).to_lowercase();
        let with_port = settings.port != 22 && settings.host_key_alias.is_none();
        let name = if with_port { format!("[{principal}]:{}", settings.port) } else { principal.clone() };
        Ok(Trust {
            files: self.clone(),
            lines: self.lines_for(&name, settings)?,
            portless_lines: if with_port { self.lines_for(&principal, settings)? } else { Vec::new() },
            principal,
            name,
            revoked_keys: settings.revoked_keys.clone(),
            accept_new: accept_new || settings.accept_new_keys,
            record_in: settings.user_known_hosts.first().cloned(),
            hash_name: settings.hash_known_hosts,
        })
    }

    fn lines_for(&self, name: &str, settings: &Settings) -> Result<Vec<Arc<Line>>> {
        let mut files = self.0.lock().expect("no holder panics");
        let mut lines = Vec::new();
        for path in settings.user_known_hosts.iter().chain(&settings.global_known_hosts) {
            if !files.contains_key(path) {
                files.insert(path.clone(), read(path)?);
            }
            lines.extend(files[path].iter().filter(|line| names(line.entry.host_patterns(), name)).cloned());
        }
        Ok(lines)
    }

    fn record(&self, path: &Path, line: &str) -> Result<()> {
        use std::os::unix::fs::DirBuilderExt;
        let mut files = self.0.lock().expect("no holder panics");
        if let Some(folder) = path.parent() {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let unfinished = fs::read(path).is_ok_and(|bytes| bytes.last().is_some_and(|last| *last != b'\n'));
        let text = format!("{}{line}\n", if unfinished { "\n" } else { "" });
        fs::File::options().create(true).append(true).open(path)?.write_all(text.as_bytes())?;
        files
            .entry(path.to_owned())
            .or_default()
            .push(Arc::new(Line { entry: line.parse()?, place: path.display().to_string() }));
        Ok(())
    }
}

fn read(path: &Path) -> Result<Vec<Arc<Line>>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with('#'));
    // Like ssh, pass over lines of a kind that we do not know.
    Ok(lines
        .filter_map(|(line, number)| {
            Some(Arc::new(Line { entry: line.parse().ok()?, place: format!("{}:{number}", path.display()) }))
        })
        .collect())
}

fn hashed(salt: &[u8], name: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes())
}

fn names(patterns: &HostPatterns, name: &str) -> bool {
    let fits = |pattern: &str| {
        if pattern.contains(['*', '?']) {
            WildMatch::new_case_insensitive(pattern).matches(name)
        } else {
            pattern.eq_ignore_ascii_case(name)
        }
    };
    match patterns {
        HostPatterns::HashedName { salt, hash } => hashed(salt, name).as_ref() == hash,
        HostPatterns::Patterns(patterns) => {
            patterns.iter().any(|pattern| fits(pattern))
                && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(fits)
        }
    }
}

impl Trust {
    fn marked(&self, marker: Option<Marker>) -> impl Iterator<Item = &Arc<Line>> {
        self.lines.iter().chain(&self.portless_lines).filter(move |line| line.entry.marker().copied() == marker)
    }

    fn listing(&self, marker: Option<Marker>, key: &KeyData) -> Option<&Arc<Line>> {
        self.marked(marker).find(|line| line.entry.public_key().key_data() == key)
    }

    /// The kinds of key that we can check come first, or a host with several would offer another.
    pub fn key_algorithms(&self) -> Vec<Algorithm> {
        let is_known = |algorithm: &Algorithm| {
            let mut known = self.marked(None).map(|line| line.entry.public_key().algorithm());
            known.any(|known| known == *algorithm || (known.is_rsa() && algorithm.clone().is_rsa()))
        };
        let mut algorithms = Preferred::DEFAULT.key.to_vec();
        // That one signs with SHA-1, which ssh no longer accepts.
        algorithms.retain(|algorithm| *algorithm != Algorithm::Rsa { hash: None });
        algorithms.sort_by_key(|algorithm| !is_known(algorithm));
        algorithms
    }

    pub fn certificate_algorithms(&self) -> Vec<Algorithm> {
        if self.marked(Some(Marker::CertAuthority)).next().is_some() { self.key_algorithms() } else { Vec::new() }
    }

    pub fn check(&self, offered: &PublicKeyOrCertificate) -> Result<()> {
        let (key, certificate) = match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data(), None),
            PublicKeyOrCertificate::Certificate(certificate) => (certificate.public_key(), Some(certificate)),
        };
        let shown = format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256));
        if let Some(place) = self.revocation(key, certificate)? {
            bail!("its host key ({shown}) is revoked in {place}; the host needs a new one");
        }
        let certified = certificate.map(|certificate| self.check_certificate(certificate));
        if matches!(certified, Some(Ok(()))) || self.listing(None, key).is_some() {
            return Ok(());
        }
        if let Some(Err(problem)) = certified {
            bail!(
                "its host certificate ({shown}) {problem}; \
                 have it signed again, or check @cert-authority in known_hosts"
            );
        }
        if let Some(line) = self.lines.iter().find(|line| line.entry.marker().is_none()) {
            bail!("its host key has changed to {shown}; if that is right, remove the old key at {}", line.place);
        }
        ensure!(self.accept_new, "its host key is unknown: {shown}; if that is right, pass --accept-new-host-keys");
        self.record(key)
    }

    fn revocation(&self, key: &KeyData, certificate: Option<&Certificate>) -> Result<Option<String>> {
        let keys = || std::iter::once(key).chain(certificate.map(Certificate::signature_key));
        if let Some(line) = keys().find_map(|key| self.listing(Some(Marker::Revoked), key)) {
            return Ok(Some(line.place.clone()));
        }
        let Some(path) = &self.revoked_keys else { return Ok(None) };
        let list = fs::read(path).with_context(|| format!("cannot read RevokedHostKeys {}", path.display()))?;
        let revoked = if list.starts_with(b"SSHKRL") {
            let text =
                certificate.map_or_else(|| PublicKey::from(key.clone()).to_openssh(), Certificate::to_openssh)?;
            let mut query = Command::new("ssh-keygen")
                .arg("-Qf")
                .arg(path)
                .arg("/dev/stdin")
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .spawn()
                .context("cannot run ssh-keygen, which reads RevokedHostKeys for us; install the OpenSSH client")?;
            writeln!(query.stdin.take().expect("piped"), "{text}")?;
            !query.wait()?.success()
        } else {
            let listed = |line: &str| {
                PublicKey::from_openssh(line.trim()).is_ok_and(|listed| keys().any(|key| key == listed.key_data()))
            };
            String::from_utf8_lossy(&list).lines().any(listed)
        };
        Ok(revoked.then(|| path.display().to_string()))
    }

    fn check_certificate(&self, certificate: &Certificate) -> Result<()> {
        let authority = certificate.signature_key();
        ensure!(self.listing(Some(Marker::CertAuthority), authority).is_some(), "is signed by an unknown authority");
        ensure!(
            certificate.cert_type().is_host() && certificate.critical_options().is_empty(),
            "is not one for a host"
        );
        ensure!(
            certificate.validate([&authority.fingerprint(HashAlg::Sha256)]).is_ok(),
            "has expired, is not yet valid, or has a bad signature"
        );
        let principals = certificate.valid_principals();
        ensure!(
            principals.is_empty() || principals.iter().any(|name| WildMatch::new(name).matches(&self.principal)),
            "is not for {}",
            self.principal
        );
        Ok(())
    }

    fn record(&self, key: &KeyData) -> Result<()> {
        let Some(path) = &self.record_in else { return Ok(()) };
        let name = if self.hash_name {
            let salt = rand::random::<[u8; 20]>().to_vec();
            HostPatterns::HashedName { hash: hashed(&salt, &self.name).as_ref().try_into()?, salt }.to_string()
        } else {
            self.name.clone()
        };
        let line = format!("{name} {}", PublicKey::from(key.clone()).to_openssh()?);
        self.files.record(path, &line).with_context(|| {
            format!("cannot add its host key to {} (known_hosts_file names another file)", path.display())
        })
    }
}
