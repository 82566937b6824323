//! Measurements as Parquet. We know each column's dictionary already; having Polars find it again from twenty
//! million strings would be most of an import's time.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use polars::prelude::*;
use polars_arrow::array::{Array, DictionaryArray, PrimitiveArray};
use polars_arrow::record_batch::RecordBatchT;
use polars_parquet::write::{
    CompressionOptions, Encoding, FileWriter, StatisticsOptions, Version, WriteOptions, row_group_iter,
};

use crate::frames::Coded;

pub fn write(batches: impl Iterator<Item = Vec<Coded>>, out: &mut impl Write) -> Result<()> {
    let options = WriteOptions {
        statistics: StatisticsOptions::empty(),
        version: Version::V1,
        compression: CompressionOptions::Snappy,
        data_page_size: None,
    };
    let mut batches = batches.peekable();
    let first = batches.peek().expect("there is a batch");
    let schema = first.iter().map(|column| column.values.field().to_arrow(CompatLevel::oldest())).collect();
    let encoding = |column: &Coded| vec![if column.keys.is_some() { Encoding::RleDictionary } else { Encoding::Plain }];
    let encodings = first.iter().map(encoding).collect_vec();
    let mut writer = FileWriter::try_new(out, schema, options)?;
    for batch in batches {
        let arrays: Vec<_> = batch.into_iter().map(array).try_collect()?;
        let rows = arrays[0].len();
        if rows > 0 {
            let group = RecordBatchT::try_new(rows, writer.schema().clone().into(), arrays)?;
            let fields = writer.parquet_schema().fields().to_vec();
            writer.write(rows as u64, row_group_iter(group, encodings.clone().into(), fields, options))?;
        }
    }
    writer.end(None)?;
    Ok(())
}

fn array(Coded { values, keys }: Coded) -> Result<Box<dyn Array>> {
    let values = values.rechunk_to_arrow(CompatLevel::newest());
    Ok(match keys {
        Some(keys) => {
            // The writer sees nulls only among the keys.
            let validity = values.validity().map(|valid| keys.iter().map(|&key| valid.get_bit(key as usize)).collect());
            DictionaryArray::try_from_keys(PrimitiveArray::from_vec(keys).with_validity(validity), values, false)?
                .boxed()
        }
        None => values,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frames::decoded;

    #[test]
    fn polars_reads_back_every_batch_with_its_nulls() {
        let batch = |keys: &[IdxSize]| {
            let coded = |values| Coded { values, keys: Some(keys.to_vec()) };
            let plain = Column::new("value".into(), keys.iter().map(|&key| f64::from(key) + 0.5).collect_vec());
            let [text, size] = [Column::new("text".into(), ["", "é"]), Column::new("size".into(), [None, Some(8_u64)])];
            vec![coded(text), coded(size), Coded { values: plain, keys: None }]
        };
        for parts in [&[&[1, 0, 0][..], &[0], &[1, 1]][..], &[&[]]] {
            let mut bytes = Vec::new();
            write(parts.iter().map(|keys| batch(keys)), &mut bytes).unwrap();
            let read = ParquetReader::new(std::io::Cursor::new(bytes)).finish().unwrap();
            assert!(read.equals_missing(&decoded(batch(&parts.concat())).unwrap()), "{read:?}");
        }
    }
}
