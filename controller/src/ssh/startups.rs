//! Keeps within sshd's MaxStartups, by which it drops connections while 10 others have not logged in yet.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::config::Settings;

const AT_ONE_SERVER: usize = 8;
/// More at once would only make each one's time-out count the others' arithmetic.
const AT_ALL_SERVERS: usize = 128;
/// After this long a connection waits for its host and not for us, so the next may start.
const BUSY_TIME: Duration = Duration::from_secs(2);
/// Other people's connections count too. These are the longest pauses before each further try.
const PAUSES_MS: [u64; 5] = [100, 200, 400, 800, 1600];

/// The server hung up during the handshake.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TurnedAway(pub String);

pub struct Startups {
    by_server: Mutex<HashMap<String, Arc<Semaphore>>>,
    overall: Semaphore,
}

impl Default for Startups {
    fn default() -> Self {
        Self { by_server: Mutex::default(), overall: Semaphore::new(AT_ALL_SERVERS) }
    }
}

impl Startups {
    /// Logs in once the server has room, and again after a pause if it turns us away all the same.
    pub async fn in_turn<T, F: Future<Output = Result<T>>>(
        &self,
        settings: &Settings,
        log_in: impl Fn() -> F,
    ) -> Result<T> {
        let server = self
            .by_server
            .lock()
            .expect("no holder panics")
            .entry(settings.first_server())
            .or_insert_with(|| Semaphore::new(AT_ONE_SERVER).into())
            .clone();
        let mut pauses = PAUSES_MS.into_iter();
        loop {
            let mut server_turn = Some(server.acquire().await?);
            let overall_turn = self.overall.acquire().await?;
            let mut attempt = pin!(log_in());
            let early = timeout(BUSY_TIME, &mut attempt).await;
            drop(overall_turn);
            // Behind a proxy, what takes so long is the host beyond it.
            if settings.proxy_command.is_some() {
                server_turn = None;
            }
            let result = if let Ok(result) = early { result } else { attempt.await };
            drop(server_turn);
            match (result, pauses.next()) {
                (Err(error), Some(most)) if error.is::<TurnedAway>() => {
                    sleep(Duration::from_millis(rand::random_range(most / 2..most))).await
                }
                (result, _) => return result,
            }
        }
    }
}
