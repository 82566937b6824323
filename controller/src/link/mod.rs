//! From a host to a conversation with its agent, whatever the transport.

mod agent;
mod certificates;
mod connector;
mod lasting;
mod program;
mod shell;
mod slurm;
mod stack;
mod tls;
mod transfer;
mod wrapper;

use fleet_reports::text::printable;

pub use agent::{Agent, Attach, PING_TIMEOUTS};
pub use certificates::Authority;
pub use connector::Connector;
pub use lasting::{Link, Urgency};
pub use program::{Program, Programs};
pub use shell::{Script, Session};
pub use stack::{News, StackError};
pub use wrapper::await_wrappers;

/// Why a host can do nothing for us. Each completes a sentence that starts with the host's name.
#[derive(Clone, Debug, thiserror::Error)]
pub enum HostError {
    #[error("is unreachable: {0}")]
    Unreachable(String),
    /// Trying again would not help.
    #[error("cannot be used: {0}")]
    Unusable(String),
    #[error("is busy with {0}")]
    Busy(String),
    #[error("was lost: {0}")]
    Lost(String),
}

impl From<anyhow::Error> for HostError {
    fn from(error: anyhow::Error) -> Self {
        let message = printable(&format!("{error:#}"));
        if error.is::<crate::ssh::Refused>() { Self::Unusable(message) } else { Self::Unreachable(message) }
    }
}

impl From<tonic::Status> for HostError {
    fn from(status: tonic::Status) -> Self {
        use tonic::Code;
        let message = printable(status.message());
        match status.code() {
            Code::ResourceExhausted => Self::Busy(message),
            Code::Aborted | Code::InvalidArgument | Code::Unimplemented => Self::Unusable(message),
            _ => Self::Unreachable("the connection to its agent broke".to_owned()),
        }
    }
}
