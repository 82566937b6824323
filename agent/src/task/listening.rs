//! Tells whether a server listens, without connecting: many take their first connection for the client.

use std::fs::File;
use std::io::{BufRead, BufReader};

const TCP_LISTEN: &str = "0A";

pub fn is_bound(port: u16) -> bool {
    let local = format!(":{port:04X}");
    let tcp = ["tcp", "tcp6"].into_iter().flat_map(|table| sockets(table).take_while(|(_, state)| state == TCP_LISTEN));
    let udp = ["udp", "udp6"].into_iter().flat_map(sockets);
    tcp.chain(udp).any(|(address, _)| address.ends_with(&local))
}

/// Local address and state. The kernel lists listeners first, and small reads spare it a walk
/// through every established connection.
fn sockets(table: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let file = File::open(format!("/proc/net/{table}"));
    let lines = file.into_iter().flat_map(|file| BufReader::with_capacity(128, file).lines().map_while(Result::ok));
    lines.skip(1).filter_map(|line| {
        let mut fields = line.split_whitespace();
        Some((fields.nth(1)?.to_owned(), fields.nth(1)?.to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_counts_and_its_lingering_connection_does_not() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let _client = std::net::TcpStream::connect(address).unwrap();
        let _accepted = listener.accept().unwrap();
        assert!(is_bound(address.port()));
        drop(listener);
        assert!(!is_bound(address.port()));
    }
}
