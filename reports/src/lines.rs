//! Reads large files of lines in batches.

/// The next few megabytes of lines, to be parsed on all cores. None are left at the end.
pub fn next_batch(reader: &mut impl std::io::BufRead) -> std::io::Result<Vec<Vec<u8>>> {
    let (mut lines, mut bytes) = (Vec::new(), 0);
    while bytes < 4 << 20 && lines.last().is_none_or(|line: &Vec<u8>| line.ends_with(b"\n")) {
        let mut line = Vec::new();
        match reader.read_until(b'\n', &mut line)? {
            0 => break,
            length => bytes += length,
        }
        lines.push(line);
    }
    Ok(lines)
}
