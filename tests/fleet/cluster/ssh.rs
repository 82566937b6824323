use super::Cluster;
use crate::support::{Said, eventually};

/// Connects to h1 with these ssh_config lines in place of the testbed's own.
fn connect(cluster: &Cluster, config: &str, options: &str) -> Said {
    let defaults = if config.contains("Identity") { "" } else { "IdentityFile user_key" };
    let known = format!("UserKnownHostsFile {}", cluster.path("known_hosts").display());
    cluster.write(
        "ssh_config",
        &format!("{config}\nHost h1\nHostName 198.18.0.1\nHost *\n{defaults}\n{known}\nGlobalKnownHostsFile none\n"),
    );
    cluster.fleetctl(&format!("status --limit h1 {options}"))
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn host_keys_are_checked_as_ssh_checks_them() {
    let cluster = Cluster::deployed(1);
    let [key, authority, other] = ["host_key", "host_ca", "user_key"].map(|name| cluster.read(&format!("{name}.pub")));
    let fingerprint = cluster.here("ssh-keygen -lf host_key.pub | cut -d' ' -f2");
    let accept = "--accept-new-host-keys";
    for (known, options, refusal) in [
        (String::new(), "", Some(format!("is unknown: ssh-ed25519 {fingerprint}"))),
        (format!("198.18.0.*,!198.18.0.1 {key}"), "", Some("is unknown".into())),
        (format!("198.18.0.1 {other}"), accept, Some("has changed".into())),
        (format!("198.18.0.1 {key}@revoked * {key}"), accept, Some("is revoked".into())),
        (format!("@cert-authority * {other}"), accept, Some("unknown authority".into())),
        (format!("@cert-authority * {authority}@revoked * {authority}"), accept, Some("is revoked".into())),
        (format!("# note\nnonsense\nx,198.18.0.?\t{key}"), "", None),
        (format!("@cert-authority 198.18.* {authority}"), "", None),
    ] {
        cluster.write("known_hosts", &known);
        let said = connect(&cluster, "", options);
        match refusal {
            Some(refusal) => said.exits(3).says(&refusal),
            None => said.exits(0),
        };
        assert_eq!(cluster.read("known_hosts"), known);
    }
    cluster.write("known_hosts", &format!("@cert-authority * {authority}"));
    connect(&cluster, "HostKeyAlias impostor", "").exits(3).says("is not for impostor");
    cluster.here("ssh-keygen -q -k -f revoked host_key.pub; ssh-keygen -q -k -f harmless user_key.pub");
    connect(&cluster, "RevokedHostKeys revoked", "").exits(3).says("is revoked in revoked");
    connect(&cluster, "RevokedHostKeys host_key.pub", "").exits(3).says("is revoked");
    connect(&cluster, "RevokedHostKeys harmless", "").exits(0);

    for (config, options) in [("", accept), ("StrictHostKeyChecking accept-new\nHashKnownHosts yes", "")] {
        cluster.write("known_hosts", "# no line end");
        connect(&cluster, config, options).exits(0);
        connect(&cluster, "", "").exits(0);
        cluster.here("ssh -F ssh_config -o StrictHostKeyChecking=yes -o UpdateHostKeys=no h1 true");
    }
    assert!(!cluster.read("known_hosts").contains("198.18"));
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn every_kind_of_key_logs_in() {
    let mut cluster = Cluster::deployed(1);
    cluster.here(
        "for kind in rsa ecdsa; do ssh-keygen -q -t $kind -N '' -f $kind; done
         ssh-keygen -q -t rsa -m PEM -N secret -f pem; ssh-keygen -q -t ed25519 -N secret -f locked
         cat rsa.pub ecdsa.pub pem.pub locked.pub >>authorized_keys
         ssh-keygen -q -t ed25519 -N '' -f stranger; ssh-keygen -q -t rsa -N '' -f certified
         ssh-keygen -q -s user_ca -I test -n root certified.pub",
    );
    for key in ["rsa", "ecdsa", "certified", "stranger\nIdentityFile ecdsa"] {
        connect(&cluster, &format!("IdentityFile {key}"), "").exits(0);
    }
    connect(&cluster, "IdentityFile stranger", "").exits(3).says("cannot log in as root: tried stranger");
    connect(&cluster, "IdentityFile locked", "").exits(3).says("needs a passphrase");

    cluster.script("askpass", "echo asked >>asked; echo secret");
    let askpass = cluster.path("askpass").display().to_string();
    cluster.env = vec![("SSH_ASKPASS".into(), askpass), ("SSH_ASKPASS_REQUIRE".into(), "force".into())];
    connect(&cluster, "IdentityFile pem", "").exits(0);
    cluster.write("asked", "");
    connect(&cluster, "IdentityFile locked", "").exits(0);
    cluster.write("many.yaml", "hosts: [{name: 'n[1-3]', address: h1, ssh_config: ssh_config}]");
    cluster.fleetctl("status --hosts many.yaml").exits(0);
    assert_eq!(cluster.read("asked").lines().count(), 2);

    // On a test host, so that it ends with the testbed.
    cluster.on(1, "cd /testbed; setsid -f ssh-agent -D -a /testbed/agent.sock >/dev/null 2>&1");
    eventually("ssh-agent listens", || cluster.path("agent.sock").exists());
    cluster.env = vec![("SSH_AUTH_SOCK".into(), cluster.path("agent.sock").display().to_string())];
    for add in ["SSH_ASKPASS=./askpass SSH_ASKPASS_REQUIRE=force ssh-add locked", "ssh-add rsa", "ssh-add certified"] {
        cluster.here(&format!("export SSH_AUTH_SOCK=agent.sock; ssh-add -D; {add}"));
        connect(&cluster, "IdentityFile stranger", "").exits(0);
        connect(&cluster, "IdentityFile stranger\nIdentitiesOnly yes", "").exits(3);
    }
    cluster.here("export SSH_AUTH_SOCK=agent.sock; ssh-add -D; ssh-add -k certified");
    connect(&cluster, "IdentityFile stranger\nCertificateFile certified-cert.pub", "").exits(0);
}

#[test]
#[ignore = "needs root: run scripts/test"]
fn jump_hosts_and_proxy_commands_reach_a_host_that_we_cannot() {
    let cluster = Cluster::deployed(3);
    cluster.here("ip route add unreachable 198.18.0.1");
    connect(&cluster, "", "").exits(3).says("h1: is unreachable: cannot connect to 198.18.0.1 port 22");
    for config in [
        "Host h1\nProxyJump ops@198.18.0.2:22",
        "Match originalhost h1\nProxyJump 198.18.0.3,198.18.0.2",
        "Host h1\nProxyJump inner\nHost inner\nHostName 198.18.0.2\nProxyJump 198.18.0.3",
        "Host h1\nProxyCommand ssh -F ssh_config -W %h:%p 198.18.0.2",
    ] {
        connect(&cluster, config, "").exits(0);
    }
    connect(&cluster, "Host h1\nProxyJump stranger@198.18.0.2", "")
        .exits(3)
        .says("jump host")
        .says("cannot log in as stranger");
    connect(&cluster, "Host h1 a\nProxyJump b\nHost b\nProxyJump a", "").exits(3).says("loop");

    connect(&cluster, "", "");
    cluster.use_host("name: 'n[1-4]', address: h1, proxy_jump: admin@198.18.0.2");
    cluster.fleetctl("status --hosts hosts.yaml").exits(0).says("n[1-4]: idle");
    assert_eq!(cluster.read("h2/sshd.log").matches("Accepted publickey for admin").count(), 1);
}
