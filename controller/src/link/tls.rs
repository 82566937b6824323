//! The `grpc` transport: TCP with mutual TLS, straight to a resident agent.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls;

use super::HostError;
use super::certificates::{Authorities, name_of};
use crate::inventory::Host;

const CONNECT_TIME: Duration = Duration::from_secs(10);

/// Also gives the address that it took.
pub async fn connect(
    host: &Host,
    authorities: &Authorities,
) -> Result<(BufReader<TlsStream<TcpStream>>, String), HostError> {
    let client = authorities.client(host).map_err(HostError::unusable)?;
    let (address, port) = (client.addresses.get(&host.address).unwrap_or(&host.address), host.grpc_port);
    let handshake = async {
        let socket = TcpStream::connect((address.as_str(), port)).await?;
        socket.set_nodelay(true)?;
        let name = name_of(host).try_into().expect("it is a DNS name");
        let mut stream = BufReader::new(client.connector.connect(name, socket).await?);
        // In TLS 1.3 a client learns only from the first answer that it was refused.
        stream.fill_buf().await?;
        io::Result::Ok(stream)
    };
    match timeout(CONNECT_TIME, handshake).await.unwrap_or(Err(io::ErrorKind::TimedOut.into())) {
        Ok(stream) => Ok((stream, address.clone())),
        Err(error) => Err(explain(&error, address, port)),
    }
}

fn explain(error: &io::Error, address: &str, port: u16) -> HostError {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => HostError::Unusable(format!(
            "what listens on port {port} is not an agent; set another grpc_port, and run `fleetctl deploy`"
        )),
        Some(_) => HostError::Unusable(format!(
            "its agent and this fleetctl do not accept each other's certificates ({}); \
             `fleetctl deploy` issues new ones",
            // The rest names the host's hashed name, and would keep like failures from being folded.
            error.to_string().split(": certificate").next().unwrap_or_default()
        )),
        None if error.kind() == io::ErrorKind::ConnectionRefused => {
            HostError::Unreachable(format!("no agent listens on port {port}; `fleetctl deploy` starts one"))
        }
        None => HostError::Unreachable(format!(
            "cannot connect to {address} port {port}: {error}; check the host and any firewall"
        )),
    }
}

#[cfg(test)]
mod tests {
    use fleet_reports::store::Store;
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn another_service_on_the_port_is_not_blamed_on_certificates() {
        let (folder, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let host = Host {
            address: "127.0.0.1".to_owned(),
            grpc_port: listener.local_addr().unwrap().port(),
            certificates: Some(folder.path().join("keys")),
            ..Host::default()
        };
        let authorities = Authorities::new(&Store::new(folder.path()));
        authorities.renew(&host).unwrap();
        let greet = async {
            let (mut socket, _) = listener.accept().await.unwrap();
            socket.write_all(b"SSH-2.0-OpenSSH_9.2\r\n").await.unwrap();
            socket
        };
        let (connected, _socket) = tokio::join!(connect(&host, &authorities), greet);
        assert!(connected.unwrap_err().to_string().contains("is not an agent"));
    }
}
