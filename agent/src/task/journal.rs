//! A task's journal: length-delimited records, only ever appended, readable from any record.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use fleet_proto::Record;
use fleet_proto::record::Kind;
use prost::Message;

const NAME: &str = "journal";

pub fn create(task: &Path) -> io::Result<()> {
    File::create_new(task.join(NAME)).map(drop)
}

pub fn empty(task: &Path) -> io::Result<()> {
    File::options().write(true).open(task.join(NAME))?.set_len(0)
}

pub struct Writer(File);

impl Writer {
    pub fn open(task: &Path) -> io::Result<Self> {
        File::options().append(true).open(task.join(NAME)).map(Self)
    }

    pub fn append(&mut self, kind: Kind) -> io::Result<()> {
        self.0.write_all(&Record { kind: Some(kind) }.encode_length_delimited_to_vec())
    }
}

pub struct Reader {
    file: File,
    offset: u64,
    /// Read from the file, and not yet a whole record.
    pending: Vec<u8>,
    consumed: usize,
}

impl Reader {
    pub fn open(task: &Path, offset: u64) -> io::Result<Self> {
        let mut file = File::open(task.join(NAME))?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Self { file, offset, pending: Vec::new(), consumed: 0 })
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next record, or `None` until all of it has been written.
    pub fn next(&mut self) -> io::Result<Option<Kind>> {
        loop {
            let unread = &self.pending[self.consumed..];
            let mut body = unread;
            if let Ok(length) = prost::decode_length_delimiter(&mut body)
                && let Some(record) = body.get(..length)
            {
                let kind = Record::decode(record)?.kind.ok_or(io::ErrorKind::InvalidData)?;
                let size = unread.len() - body.len() + length;
                self.consumed += size;
                self.offset += size as u64;
                return Ok(Some(kind));
            }
            self.pending.drain(..std::mem::take(&mut self.consumed));
            if (&self.file).take(128 << 10).read_to_end(&mut self.pending)? == 0 {
                return Ok(None);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_journal_cut_anywhere_gives_its_whole_records_and_reads_on_from_any_offset() {
        let task = tempfile::tempdir().unwrap();
        let records = [Kind::Stdout(vec![1; 200]), Kind::Stderr(vec![]), Kind::Stdout(vec![2; 3])];
        create(task.path()).unwrap();
        for record in &records {
            Writer::open(task.path()).unwrap().append(record.clone()).unwrap();
        }
        let whole = std::fs::read(task.path().join(NAME)).unwrap();

        for cut in 0..=whole.len() {
            std::fs::write(task.path().join(NAME), &whole[..cut]).unwrap();
            let mut before = Reader::open(task.path(), 0).unwrap();
            let mut seen: Vec<_> = std::iter::from_fn(|| before.next().unwrap()).collect();
            std::fs::write(task.path().join(NAME), &whole).unwrap();
            let mut after = Reader::open(task.path(), before.offset()).unwrap();
            seen.extend(std::iter::from_fn(|| after.next().unwrap()));
            assert_eq!(seen, records, "cut at {cut}");
        }
    }

    #[test]
    fn a_reader_that_follows_a_growing_journal_and_reconnects_sees_each_record_once() {
        let mut random = StdRng::seed_from_u64(8);
        for _ in 0..30 {
            let task = tempfile::tempdir().unwrap();
            // Lengths take one to three bytes, and the longest records span several reads.
            let mut record =
                |byte| Kind::Stdout(vec![byte; random.random_range(0..400_000) >> random.random_range(0..19)]);
            let records: Vec<_> = (120..140).map(&mut record).collect();
            create(task.path()).unwrap();
            let mut writer = Writer::open(task.path()).unwrap();
            records.iter().for_each(|record| writer.append(record.clone()).unwrap());
            let whole = std::fs::read(task.path().join(NAME)).unwrap();
            writer.0.set_len(0).unwrap();

            let (mut reader, mut seen, mut rest) = (Reader::open(task.path(), 0).unwrap(), Vec::new(), &whole[..]);
            while !rest.is_empty() {
                let size = (random.random_range(0..200_000) >> random.random_range(0..18)).min(rest.len());
                writer.0.write_all(rest.split_off(..size).unwrap()).unwrap();
                seen.extend(std::iter::from_fn(|| reader.next().unwrap()).take(random.random_range(0..4)));
                if random.random_bool(0.3) {
                    reader = Reader::open(task.path(), reader.offset()).unwrap();
                }
            }
            seen.extend(std::iter::from_fn(|| reader.next().unwrap()));
            assert!(seen == records && reader.offset() == whole.len() as u64);
        }
    }
}
