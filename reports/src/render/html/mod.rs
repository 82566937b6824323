use anyhow::Result;

use super::document::Block;
use crate::report::Report;
use crate::run::Run;
use crate::store::Store;

pub fn page(_report: &Report, _blocks: &[Block], _runs: &[&Run], _store: &Store) -> Result<String> {
    anyhow::bail!("this build has no HTML report")
}
