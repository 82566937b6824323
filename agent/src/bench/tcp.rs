//! TCP ping-pong latency and one-way bandwidth.
//!
//! Each connection opens with a line of JSON that says what to do, and the server's one-byte answer.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use serde::{Deserialize, Serialize};
use socket2::{Domain, Socket, Type};

use super::{Figure, in_parallel, quantile};

const MAX_SIZE: u64 = 1 << 30;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Waking a sleeping thread costs more than a fast network does, so a reader polls this long first.
const SPIN_TIME: Duration = Duration::from_micros(500);
const SINK_BUFFER: usize = 4 << 20;
const MIN_ROUND_TRIPS: usize = 5;
const MAX_ROUND_TRIPS: usize = 4_000_000;

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
enum Test {
    Latency,
    Bandwidth,
}

#[derive(Serialize, Deserialize)]
struct Greeting {
    launch: String,
    /// `None` tells the server to exit.
    job: Option<Job>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Job {
    test: Test,
    size: u64,
}

/// Both ends of a launch have the same value here, which keeps other clients out.
fn launch_id() -> String {
    std::env::var("FLEET_LAUNCH").unwrap_or_default()
}

/// Buffers are set before the handshake, which fixes the window's scale. Accepted sockets inherit all this.
fn socket_for(address: SocketAddr, buffer: Option<usize>) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if let Some(bytes) = buffer {
        socket.set_send_buffer_size(bytes)?;
        socket.set_recv_buffer_size(bytes)?;
    }
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}

/// Fills `message`. False if the other end closed instead.
fn receive(stream: &TcpStream, message: &mut [u8]) -> io::Result<bool> {
    let mut filled = 0;
    let mut waiting_since = Instant::now();
    while filled < message.len() {
        let flags = if waiting_since.elapsed() < SPIN_TIME { RecvFlags::DONTWAIT } else { RecvFlags::empty() };
        match recv(stream, &mut message[filled..], flags) {
            Ok((0, _)) => return Ok(false),
            Ok((count, _)) => (filled, waiting_since) = (filled + count, Instant::now()),
            // The other end may need this very core.
            Err(Errno::AGAIN | Errno::INTR) => thread::yield_now(),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(true)
}

#[derive(clap::Args)]
pub struct Server {
    /// The port to listen on
    #[arg(long)]
    port: u16,
    /// Accept connections from this host only
    #[arg(long)]
    loopback: bool,
    /// Socket buffer size in bytes, instead of the kernel's own tuning
    #[arg(long)]
    buffer: Option<usize>,
}

impl Server {
    pub fn run(self) -> Result<()> {
        let listener =
            self.listen().with_context(|| format!("cannot listen on port {} (choose another --port)", self.port))?;
        let (finish, finished) = mpsc::channel();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let finish = finish.clone();
                thread::spawn(move || match read_greeting(&stream) {
                    Some(Greeting { job: Some(job), .. }) => {
                        serve(stream, job).or_else(|error| finish.send(Err(error)))
                    }
                    Some(Greeting { job: None, .. }) => finish.send(Ok(())),
                    None => Ok(()),
                });
            }
        });
        finished.recv()?
    }

    fn listen(&self) -> io::Result<TcpListener> {
        let bind = |address: SocketAddr| {
            let socket = socket_for(address, self.buffer)?;
            if address.is_ipv6() {
                socket.set_only_v6(false)?;
            }
            socket.bind(&address.into())?;
            socket.listen(1024)?;
            Ok(socket.into())
        };
        if self.loopback {
            return bind((Ipv4Addr::LOCALHOST, self.port).into());
        }
        bind((Ipv6Addr::UNSPECIFIED, self.port).into())
            .or_else(|_: io::Error| bind((Ipv4Addr::UNSPECIFIED, self.port).into()))
    }
}

fn read_greeting(stream: &TcpStream) -> Option<Greeting> {
    let mut line = String::new();
    stream.set_read_timeout(Some(CONNECT_TIME)).ok()?;
    BufReader::new(stream.take(4096)).read_line(&mut line).ok()?;
    stream.set_read_timeout(None).ok()?;
    serde_json::from_str(&line).ok().filter(|greeting: &Greeting| greeting.launch == launch_id())
}

fn serve(mut stream: TcpStream, job: Job) -> Result<()> {
    ensure!(
        (1..=MAX_SIZE).contains(&job.size),
        "the client asked for messages of {} bytes; its --sizes must be from 1 to {MAX_SIZE}",
        job.size
    );
    stream.write_all(b"+")?;
    match job.test {
        Test::Latency => {
            let mut message = vec![0; job.size as usize];
            while receive(&stream, &mut message)? {
                stream.write_all(&message)?;
            }
        }
        Test::Bandwidth => {
            let (mut sink, mut total) = (vec![0; SINK_BUFFER], 0);
            // With TRUNC the kernel counts the bytes and spares the copy, which is no part of the link.
            while let (_, count @ 1..) = recv(&stream, &mut sink[..], RecvFlags::TRUNC)? {
                total += count as u64;
            }
            stream.write_all(&total.to_be_bytes())?;
        }
    }
    Ok(())
}

#[derive(clap::Args)]
#[command(
    override_usage = "fleet-agent bench tcp [OPTIONS] --connect <HOST> --port <PORT>\n       --test <TEST> --sizes <SIZES>..."
)]
pub struct Client {
    /// The server's name or address
    #[arg(long, value_name = "HOST", allow_hyphen_values = true)]
    connect: String,
    /// The server's port
    #[arg(long)]
    port: u16,
    /// What to measure
    #[arg(long)]
    test: Test,
    /// Message sizes in bytes
    #[arg(long, num_args = 1.., required = true, value_parser = value_parser!(u64).range(1..=MAX_SIZE))]
    sizes: Vec<u64>,
    /// How long to measure each size
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration)]
    duration: Duration,
    /// Connections at once
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=512))]
    streams: u16,
    /// Socket buffer size in bytes, instead of the kernel's own tuning
    #[arg(long)]
    buffer: Option<usize>,
}

impl Client {
    pub fn run(self) -> Result<()> {
        for &size in &self.sizes {
            let job = Job { test: self.test, size };
            let streams = (0..self.streams).map(|_| self.start(job)).collect::<Result<Vec<_>>>()?;
            let print = |metric, value, unit| Figure { metric, value, unit, case: "", size_bytes: Some(size) }.print();
            match self.test {
                Test::Latency => {
                    let mut halves =
                        in_parallel(streams, |stream| ping_pong(stream, size as usize, self.duration))?.concat();
                    print("latency", quantile(&mut halves, 0.5), "us")?;
                    print("latency_p99", quantile(&mut halves, 0.99), "us")?;
                }
                Test::Bandwidth => {
                    let message = pattern(size as usize);
                    let started = Instant::now();
                    let sent: u64 = in_parallel(streams, |stream| flood(stream, &message, self.duration))?.iter().sum();
                    print("bandwidth", sent as f64 / started.elapsed().as_secs_f64() / 1e9, "GB/s")?;
                }
            }
        }
        self.greet(None).map(drop)
    }

    fn greet(&self, job: Option<Job>) -> Result<TcpStream> {
        let connect = || {
            let mut attempt = Err(io::ErrorKind::AddrNotAvailable.into());
            for address in (self.connect.as_str(), self.port).to_socket_addrs()? {
                attempt = attempt.or_else(|_: io::Error| {
                    let socket = socket_for(address, self.buffer)?;
                    socket.connect_timeout(&address.into(), CONNECT_TIME)?;
                    Ok(TcpStream::from(socket))
                });
            }
            attempt
        };
        let mut stream = connect().with_context(|| {
            format!(
                "cannot connect to {} port {} (is `tcp-server` listening there, and the port open?)",
                self.connect, self.port
            )
        })?;
        stream.write_all(format!("{}\n", serde_json::to_string(&Greeting { launch: launch_id(), job })?).as_bytes())?;
        Ok(stream)
    }

    fn start(&self, job: Job) -> Result<TcpStream> {
        let mut stream = self.greet(Some(job))?;
        stream
            .read_exact(&mut [0])
            .context("the server did not accept this client (both ends need the same FLEET_LAUNCH)")?;
        Ok(stream)
    }
}

fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|index| (index % 251) as u8).collect()
}

/// Half of each round trip in microseconds, after a warm-up.
fn ping_pong(mut stream: TcpStream, size: usize, duration: Duration) -> Result<Vec<f64>> {
    let (message, mut echo) = (pattern(size), vec![0; size]);
    let mut halves = Vec::new();
    let warm_at = Instant::now() + duration / 10;
    loop {
        let sent_at = Instant::now();
        stream.write_all(&message)?;
        ensure!(receive(&stream, &mut echo)?, "the server closed the connection (see the server's output)");
        if sent_at > warm_at {
            halves.push(sent_at.elapsed().as_nanos() as f64 / 2000.0);
        }
        ensure!(echo == message, "data error: a message came back changed; check both hosts' NICs and memory");
        if (sent_at > warm_at + duration && halves.len() >= MIN_ROUND_TRIPS) || halves.len() == MAX_ROUND_TRIPS {
            return Ok(halves);
        }
    }
}

/// Returns once the server has counted every byte: what sits in a socket buffer has not crossed the link.
fn flood(mut stream: TcpStream, message: &[u8], duration: Duration) -> Result<u64> {
    let deadline = Instant::now() + duration;
    let mut sent = 0;
    while sent == 0 || Instant::now() < deadline {
        stream.write_all(message)?;
        sent += message.len() as u64;
    }
    stream.shutdown(Shutdown::Write)?;
    let mut received = [0; 8];
    stream.read_exact(&mut received).context("the server closed the connection (see the server's output)")?;
    ensure!(
        u64::from_be_bytes(received) == sent,
        "data error: sent {sent} bytes, and {} arrived; check both hosts' NICs",
        u64::from_be_bytes(received)
    );
    Ok(sent)
}
