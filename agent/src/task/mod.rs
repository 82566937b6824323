//! One task: its supervisor process, its journal, and the processes that it owns.
//!
//! The daemon writes the task's spec to the supervisor's standard input, so that no environment
//! reaches the disk, and then an `Order` byte at a time. End of input means that the daemon died.
//! The supervisor writes a byte to its standard output whenever the journal grows.

mod command;
pub mod journal;
mod listening;
mod mask;
pub mod processes;
mod supervisor;

use fleet_proto::TaskSpec;
use prost::Message;
use tokio::io::{AsyncRead, AsyncReadExt};

pub use command::{change_env, is_schedulers, own_variables};
pub use supervisor::supervise;

/// A named pipe in the task's folder. A task that has added to its own journal writes a byte to it.
pub const BELL: &str = "bell";

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Order {
    Cancel,
    /// Cancel, without the grace time.
    Kill,
    /// The daemon is stopping.
    Abandon,
}

pub fn encode_spec(spec: &TaskSpec) -> Vec<u8> {
    let mut bytes = (spec.encoded_len() as u32).to_be_bytes().to_vec();
    bytes.extend(spec.encode_to_vec());
    bytes
}

async fn read_spec(input: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<TaskSpec> {
    let mut bytes = vec![0; input.read_u32().await? as usize];
    input.read_exact(&mut bytes).await?;
    Ok(TaskSpec::decode(bytes.as_slice())?)
}

async fn read_order(input: &mut (impl AsyncRead + Unpin)) -> Order {
    match input.read_u8().await {
        Ok(byte) if byte == Order::Cancel as u8 => Order::Cancel,
        Ok(byte) if byte == Order::Kill as u8 => Order::Kill,
        _ => Order::Abandon,
    }
}
