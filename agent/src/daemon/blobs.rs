//! Files that travel between the controller and a run's folder: sources, and packed stacks.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fleet_proto::{BLOB_CHUNK, Chunk};
use futures::{Stream, TryStreamExt, stream};

use crate::folder::cannot_write;

/// The file appears only when all `size` bytes have come.
pub async fn receive(path: &Path, size: u64, chunks: impl Stream<Item = Result<Chunk, tonic::Status>>) -> Result<()> {
    let folder = path.parent().expect("a blob lies in its run's folder");
    let draft = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
    let mut draft = draft.with_context(|| cannot_write(folder))?;
    let mut chunks = std::pin::pin!(chunks);
    while let Some(chunk) = chunks.try_next().await? {
        draft.write_all(&chunk.data).with_context(|| cannot_write(folder))?;
    }
    let arrived = draft.as_file().metadata()?.len();
    ensure!(arrived == size, "{} was cut short, at {arrived} of {size} bytes; try again", path.display());
    draft.persist(path)?;
    Ok(())
}

pub fn send(path: &Path) -> Result<impl Stream<Item = Result<Chunk>> + use<>> {
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(stream::try_unfold(file, |mut file| async {
        let mut data = Vec::new();
        let count = (&mut file).take(BLOB_CHUNK).read_to_end(&mut data)?;
        Ok((count > 0).then_some((Chunk { data, ..Chunk::default() }, file)))
    }))
}
