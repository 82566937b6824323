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
        Err(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => {
            Err(HostError::Unusable(format!(
                "its agent and this fleetctl do not accept each other's certificates ({}); `fleetctl deploy` issues new ones",
                error.to_string().split(": certificate").next().unwrap_or_default()
            )))
        }
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
            Err(HostError::Unreachable(format!("no agent listens on port {port}; `fleetctl deploy` starts one")))
        }
        Err(error) => Err(HostError::Unreachable(format!("cannot connect to {address} port {port}: {error}"))),
    }
}
