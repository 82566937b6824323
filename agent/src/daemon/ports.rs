//! Hands out ports that neither the kernel nor any other agent on this host will.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};

use socket2::{Domain, Socket, Type};

const DEFAULT_RANGE: RangeInclusive<u16> = 20000..=29999;

/// A port, claimed by an abstract socket of its name. Those belong to the network namespace, as
/// ports do, and vanish with the process.
pub struct Lease {
    pub port: u16,
    _claim: UnixDatagram,
}

#[derive(Default)]
pub struct Ports {
    /// Going round keeps clear of ports whose last connections still linger.
    last_given: u16,
}

impl Ports {
    pub fn lease(&mut self, range: Option<RangeInclusive<u16>>) -> Option<Lease> {
        let range = range.unwrap_or(DEFAULT_RANGE);
        let ephemeral = ephemeral_range().unwrap_or(32768..=60999);
        let mut candidates: Vec<u16> = range.collect();
        // Ports that an outgoing connection could take before the server binds come last.
        candidates.sort_by_key(|port| (ephemeral.contains(port), *port <= self.last_given));
        let lease = candidates.into_iter().find_map(|port| claim(port).ok())?;
        self.last_given = lease.port;
        Some(lease)
    }
}

fn claim(port: u16) -> io::Result<Lease> {
    let claim = UnixDatagram::bind_addr(&net::SocketAddr::from_abstract_name(format!("fleet-port-{port}"))?)?;
    // Without SO_REUSEADDR, like the strictest of servers.
    for kind in [Type::STREAM, Type::DGRAM] {
        Socket::new(Domain::IPV4, kind, None)?.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into())?;
    }
    Ok(Lease { port, _claim: claim })
}

fn ephemeral_range() -> Option<RangeInclusive<u16>> {
    let text = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let mut bounds = text.split_whitespace().map(str::parse);
    Some(bounds.next()?.ok()?..=bounds.next()?.ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_agents_never_share_a_port_nor_take_a_bound_one() {
        let range = || Some(19400..=19402);
        let _stranger = std::net::TcpListener::bind("127.0.0.1:19400").unwrap();
        let first = Ports::default().lease(range()).unwrap();
        let second = Ports::default().lease(range()).unwrap();
        assert_eq!((first.port, second.port), (19401, 19402));
        assert!(Ports::default().lease(range()).is_none());
        drop(first);
        assert_eq!(Ports::default().lease(range()).unwrap().port, 19401);
    }
}
