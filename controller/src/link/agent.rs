//! One gRPC connection to a host's agent.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use fleet_proto::agent_client::AgentClient;
use fleet_proto::facts::Facts;
use fleet_proto::{Description, Empty, PROTOCOL, ProbeRequest};
use fleet_reports::text::printable;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tonic::transport::{Channel, Endpoint};

use super::shell::Shell;
use super::{HostError, Script, Session};
use crate::hardware::probe_request;
use crate::inventory::Host;

/// How long a host may leave a ping unanswered before its connection counts as broken.
pub const PING_TIMEOUTS: RangeInclusive<Duration> = Duration::from_secs(4)..=Duration::from_secs(20);

pub type Client = AgentClient<Channel>;

pub struct Agent {
    pub client: Client,
    pub description: Description,
    pub session: Arc<Session>,
}

#[derive(Clone, Copy)]
pub enum Attach {
    Starting,
    OnlyIfRunning,
}

const ATTACH: &str = r#"is_installed || fail 'it has no agent; run `fleetctl deploy`'
exec "$dir/bin/fleet-agent" attach --dir "$dir" $flag"#;

const SERVE_PRIVATELY: &str = r#"make_private "$dir"
exec "$program" serve --private --dir "$dir""#;

impl Agent {
    /// Fails if the agent is too old or too new to work with.
    pub async fn connect(session: Arc<Session>, host: &Host) -> Result<Self, HostError> {
        Self::connect_with(session, host, *PING_TIMEOUTS.end()).await
    }

    pub async fn connect_with(session: Arc<Session>, host: &Host, ping_timeout: Duration) -> Result<Self, HostError> {
        let agent = Self::attach(session, host, Attach::Starting, ping_timeout).await?;
        if agent.description.protocol != PROTOCOL {
            let version = fleet_reports::text::excerpt(&agent.description.version);
            return Err(HostError::Unusable(format!(
                "its agent ({version}) does not fit this fleetctl; run `fleetctl deploy`"
            )));
        }
        Ok(agent)
    }

    pub async fn attach(
        session: Arc<Session>,
        host: &Host,
        attach: Attach,
        ping_timeout: Duration,
    ) -> Result<Self, HostError> {
        let script = match (&*session, attach) {
            (Session::Local, _) => {
                Script::new(host, SERVE_PRIVATELY).with("program", &format!("/proc/{}/exe", std::process::id()))
            }
            (_, Attach::Starting) => Script::new(host, ATTACH).with("flag", ""),
            (_, Attach::OnlyIfRunning) => Script::new(host, ATTACH).with("flag", "--if-running"),
        };
        let Shell { stream, .. } = session.start(&script).await?;

        // tonic would reconnect by itself, but a new connection has to open the run again first.
        let mut stream = Some(TokioIo::new(stream));
        let only_once = tower::service_fn(move |_| {
            std::future::ready(stream.take().ok_or_else(|| std::io::Error::other("closed")))
        });
        let endpoint = Endpoint::from_static("http://agent")
            .http2_keep_alive_interval(ping_timeout / 4)
            .keep_alive_timeout(ping_timeout);
        let channel = endpoint
            .keep_alive_while_idle(true)
            .initial_stream_window_size(2 << 20)
            .initial_connection_window_size(4 << 20)
            .connect_with_connector(only_once)
            .await
            .map_err(anyhow::Error::from)?;
        let mut client = AgentClient::new(channel);
        let description = client.describe(Empty {}).await?.into_inner();
        Ok(Self { client, description, session })
    }
}

pub async fn probe(mut client: Client, host: &Host, run: &str) -> Result<Facts, HostError> {
    let json = client.probe(ProbeRequest { run: run.to_owned(), ..probe_request(host) }).await?.into_inner().json;
    serde_json::from_str(&json)
        .and_then(|facts| serde_json::from_value(made_printable(facts)))
        .map_err(|error| HostError::Unusable(printable(&format!("its agent sent facts that cannot be read: {error}"))))
}

/// Facts become names in every table and export, so they are cleaned once, as they come in.
fn made_printable(json: Value) -> Value {
    match json {
        Value::String(text) => printable(&text).into(),
        Value::Array(items) => items.into_iter().map(made_printable).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (printable(&key), made_printable(field))).collect()
        }
        other => other,
    }
}

impl Agent {
    pub async fn probe(&self, host: &Host) -> Result<Facts, HostError> {
        probe(self.client.clone(), host, "").await
    }
}
