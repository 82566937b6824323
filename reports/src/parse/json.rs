//! Finds JSON among a tool's other output, and reads a metric by its pointer.

use anyhow::Result;

use super::{Number, Reading};

pub(super) fn read(pointer: &str, output: &str) -> Result<Vec<Reading>> {
    let documents = documents(output);
    let reading = |value| Ok(Reading { number: Number::from_json(value)?, ..Reading::default() });
    documents.iter().filter_map(|document| document.pointer(pointer)).map(reading).collect()
}

/// Each JSON document that starts a line, since tools print banners and warnings around them.
pub(super) fn documents(mut rest: &str) -> Vec<serde_json::Value> {
    let mut found = Vec::new();
    while !rest.is_empty() {
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter();
        if rest.starts_with(['{', '['])
            && let Some(Ok(document)) = stream.next()
        {
            found.push(document);
            rest = &rest[stream.byte_offset()..];
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next);
    }
    found
}
