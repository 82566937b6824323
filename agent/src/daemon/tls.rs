//! The TCP port of the `grpc` transport. It is closed until `deploy` asks for it, and speaks mutual TLS only.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use fleet_proto::{ListenRequest, TlsPort};
use futures::{Stream, StreamExt, stream};
use prost::Message;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;

/// In the host's folder: the last request, so that a restarted daemon listens again.
const SETTINGS: &str = "tls";
/// These two bound what strangers can make the daemon hold.
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const MAX_HANDSHAKES: usize = 256;

type Connection = TlsStream<TcpStream>;

pub struct Listener {
    accepted: mpsc::Sender<Connection>,
    accepting: Mutex<Option<JoinHandle<()>>>,
}

impl Listener {
    /// With the connections whose certificates were good.
    pub fn closed() -> (Self, impl Stream<Item = io::Result<Connection>>) {
        let (accepted, mut queue) = mpsc::channel(1);
        (
            Self { accepted, accepting: Mutex::default() },
            stream::poll_fn(move |context| queue.poll_recv(context)).map(Ok),
        )
    }

    pub async fn restore(&self) -> Result<()> {
        match fs::read(SETTINGS) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            stored => self.switch(ListenRequest::decode(&*stored?)?.port).await,
        }
    }

    pub async fn set(&self, request: ListenRequest) -> Result<()> {
        self.switch(request.port.clone()).await?;
        let mut draft = tempfile::NamedTempFile::new_in(".")?;
        draft.write_all(&request.encode_to_vec())?;
        draft.persist(SETTINGS).map(drop).context("cannot keep its certificate (check the disk that holds `dir`)")
    }

    async fn switch(&self, port: Option<TlsPort>) -> Result<()> {
        let mut accepting = self.accepting.lock().await;
        if let Some(earlier) = accepting.take() {
            earlier.abort();
            let _ = earlier.await;
        }
        let Some(port) = port else { return Ok(()) };
        let number = u16::try_from(port.number)?;
        let acceptor = acceptor(port).context("cannot use its certificate (run `fleetctl deploy`)")?;
        let everywhere = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, number)), (Ipv4Addr::UNSPECIFIED, number).into()];
        let listener = TcpListener::bind(&everywhere[..])
            .await
            .with_context(|| format!("cannot listen on port {number} (`grpc_port` sets another)"))?;
        *accepting = Some(tokio::spawn(accept(listener, acceptor, self.accepted.clone())));
        Ok(())
    }
}

/// The verifier takes only certificates that are for clients, which no agent's is.
fn acceptor(port: TlsPort) -> Result<TlsAcceptor> {
    let mut roots = RootCertStore::empty();
    roots.add(port.authority.into())?;
    #[allow(deprecated, reason = "ring is here for SSH already, and the other provider is a large C library")]
    let provider = Arc::new(ring::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![port.certificate.into()], PrivatePkcs8KeyDer::from(port.key).into())?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config).into())
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, accepted: mpsc::Sender<Connection>) {
    let greet = async |arrival: io::Result<(TcpStream, SocketAddr)>| {
        // Out of files, for one. Trying again at once would spin.
        let Ok((socket, _)) = arrival else { return sleep(Duration::from_secs(1)).await };
        let _ = socket.set_nodelay(true);
        if let Ok(Ok(connection)) = timeout(HANDSHAKE_TIME, acceptor.accept(socket)).await {
            let _ = accepted.send(connection).await;
        }
    };
    stream::poll_fn(|context| listener.poll_accept(context).map(Some)).for_each_concurrent(MAX_HANDSHAKES, greet).await
}
