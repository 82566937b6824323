//! Units: the one place where they are converted, and how figures are written.

/// A printed unit's factor to ours. Time is `us`, bandwidth `GB/s`, compute `TFLOP/s`; any other unit stays.
pub fn canonical(unit: &str) -> (f64, &str) {
    if unit == "Mpps" {
        return (1e6, "msg/s");
    }
    let time = match unit {
        "ns" | "nsec" => Some(1e-3),
        "us" | "usec" | "µs" | "μs" => Some(1.0),
        "ms" | "msec" => Some(1e3),
        "s" | "sec" | "seconds" => Some(1e6),
        _ => None,
    };
    let rate = ["/s", "/sec", "ps"].into_iter().find_map(|ending| unit.strip_suffix(ending));
    let per_second = |names: &[&str]| names.iter().find_map(|name| multiplier(rate?.strip_suffix(name)?));
    let upper = unit.to_uppercase();
    let flops = ["FLOP/S", "FLOPS"].into_iter().find_map(|ending| multiplier(upper.strip_suffix(ending)?));

    (time.map(|factor| (factor, "us")))
        .or(flops.map(|factor| (factor / 1e12, "TFLOP/s")))
        .or(per_second(&["B", "Bytes"]).map(|factor| (factor / 1e9, "GB/s")))
        .or(per_second(&["b", "bit", "bits"]).map(|factor| (factor / 8e9, "GB/s")))
        .unwrap_or((1.0, unit))
}

fn multiplier(prefix: &str) -> Option<f64> {
    let (letter, base) = prefix.strip_suffix('i').map_or((prefix, 1000_f64), |letter| (letter, 1024.0));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|known| letter == *known || (letter == "k" && *known == "K"))?;
    Some(base.powi(power as i32))
}

/// Reads `4096`, `64KiB` or `1 MB`. A bare `K`, `M` or `G` is binary, as in the benchmarks that we run.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len()));
    let factor = match unit.trim() {
        "" => return number.parse().ok(),
        unit => match unit.strip_suffix('B') {
            Some(prefix) => multiplier(prefix)?,
            None => multiplier(&format!("{}i", unit.trim_end_matches('i')))?,
        },
    };
    let bytes = number.parse::<f64>().ok()? * factor;
    (bytes.fract() == 0.0 && bytes < 2_f64.powi(63)).then_some(bytes as u64)
}

/// Exact: a size that no binary unit divides is given in bytes.
pub fn format_size(bytes: u64) -> String {
    let unit = [("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)]
        .into_iter()
        .find(|(_, bits)| bytes > 0 && bytes.trailing_zeros() >= *bits);
    unit.map_or(format!("{bytes} B"), |(name, bits)| format!("{} {name}", bytes >> bits))
}

/// Four significant digits.
pub fn format_value(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if !(1e-5..1e9).contains(&size) => format!("{value:.3e}"),
        // 99.996 rounds up to one more whole digit.
        size => format!("{value:.*}", (3.0 - (size * 1.000_05).log10().floor()).max(0.0) as usize),
    }
}

pub fn format_seconds(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match whole {
        0..10 => format!("{seconds:.1} s"),
        10..120 => format!("{whole} s"),
        120..7200 => format!("{} min", (whole + 30) / 60),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converts_to_our_units() {
        for (printed, factor, unit) in [
            ("ms", 1e3, "us"),
            ("MiB/s", 1.048576e-3, "GB/s"),
            ("MB/sec", 1e-3, "GB/s"),
            ("Gb/s", 0.125, "GB/s"),
            ("Gbps", 0.125, "GB/s"),
            ("GBps", 1.0, "GB/s"),
            ("Gflops", 1e-3, "TFLOP/s"),
            ("TFLOP/s", 1.0, "TFLOP/s"),
            ("msg/s", 1.0, "msg/s"),
            ("Mpps", 1e6, "msg/s"),
            ("IOPS", 1.0, "IOPS"),
        ] {
            assert_eq!(canonical(printed), (factor, unit), "{printed}");
        }
    }

    #[test]
    fn sizes_are_read_and_written_exactly() {
        for (text, bytes) in [
            ("8", 8),
            ("8B", 8),
            ("64KiB", 65536),
            ("1 MB", 1_000_000),
            ("4k", 4096),
            ("1.5GiB", 3 << 29),
            ("2Mi", 2 << 20),
        ] {
            assert_eq!(parse_size(text), Some(bytes), "{text}");
            assert_eq!(parse_size(&format_size(bytes)), Some(bytes));
        }
        for text in ["", "-1", "1.5", "MiB", "1 Mb", "0.1KiB", "99999999999TiB"] {
            assert_eq!(parse_size(text), None, "{text}");
        }
    }
}
