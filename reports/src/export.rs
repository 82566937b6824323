//! A run's tables, for other programs.

use std::io::Write;

use anyhow::Result;
use polars::prelude::*;
use serde_json::Value;

use crate::frames;
use crate::run::Run;

#[derive(Clone, Copy)]
pub enum Table {
    Measurements,
    Launches,
    Telemetry,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Jsonl,
    Json,
    Csv,
    Parquet,
}

pub fn export(run: &Run, table: Table, format: Format, out: &mut impl Write) -> Result<()> {
    let frame = match table {
        Table::Measurements => frames::measurements(run)?,
        Table::Telemetry => frames::telemetry(run)?,
        Table::Launches => frames::launches(run)?,
    };
    match format {
        Format::Parquet => parquet(frame, out),
        Format::Csv => Ok(CsvWriter::new(out).finish(&mut without_formulas(frame)?)?),
        Format::Jsonl => objects(&frame).try_for_each(|object| Ok(writeln!(out, "{object}")?)),
        Format::Json => Ok(writeln!(out, "{}", Value::from_iter(objects(&frame)))?),
    }
}

pub(crate) fn parquet(mut frame: DataFrame, out: &mut impl Write) -> Result<()> {
    ParquetWriter::new(out).finish(&mut frame)?;
    Ok(())
}

fn objects(frame: &DataFrame) -> impl Iterator<Item = Value> {
    let cell = |value: AnyValue| match value {
        AnyValue::String(text) => Value::from(text),
        AnyValue::Float64(number) => Value::from(number),
        whole_or_null => Value::from(whole_or_null.extract::<u64>()),
    };
    (0..frame.height()).map(move |row| {
        frame
            .columns()
            .iter()
            .map(|column| (column.name().to_string(), cell(column.get(row).unwrap_or_default())))
            .collect()
    })
}

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn without_formulas(frame: DataFrame) -> Result<DataFrame> {
    let guard = |column: &Column| match column.str() {
        Ok(texts) => {
            let guarded = texts.apply_values(|text| {
                if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}").into() } else { text.into() }
            });
            guarded.into_column()
        }
        Err(_) => column.clone(),
    };
    Ok(DataFrame::new(frame.height(), frame.columns().iter().map(guard).collect())?)
}
