//! Small pieces of wording.

/// The choice that `typed` was most likely meant to be.
pub fn nearest<'a>(typed: &str, choices: &'a [impl AsRef<str>]) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |choice: &str| {
        let choice = choice.to_lowercase();
        strsim::normalized_damerau_levenshtein(&typed, &choice).max(strsim::jaro_winkler(&typed, &choice) - 0.3)
    };
    let scored = choices.iter().map(|choice| (likeness(choice.as_ref()), choice.as_ref()));
    scored.filter(|(score, _)| *score >= 0.5).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// To be put after a complaint about `typed`. Empty if there is nothing to suggest.
pub fn suggestion(typed: &str, choices: &[impl AsRef<str>]) -> String {
    match nearest(typed, choices) {
        Some(choice) => format!("; did you mean `{choice}`?"),
        None if choices.is_empty() || choices.len() > 30 => String::new(),
        None => format!("; the choices are {}", choices.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ")),
    }
}

/// As in `1 host` and `2 launches`.
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// Other programs' text, with nothing left in it that could drive a terminal.
pub fn printable(text: &str) -> String {
    let plain = console::strip_ansi_codes(text).replace("\r\n", "\n").replace('\r', "\n");
    plain.chars().filter(|letter| !letter.is_control() || matches!(letter, '\n' | '\t')).collect()
}

/// JSON escapes the control characters below 32. Some terminals also obey those from 127 to 159.
pub fn printable_json(json: String) -> String {
    let is_raw = |letter: char| letter.is_control() && letter != '\n';
    if !json.contains(is_raw) {
        return json;
    }
    json.chars()
        .map(|letter| if is_raw(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() })
        .collect()
}

/// A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first.
pub const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub fn cell(text: &str) -> std::borrow::Cow<'_, str> {
    if text.starts_with(FORMULA_STARTS) { format!("'{text}").into() } else { text.into() }
}

/// Without a sign, and with no more digits than a reader wants: `9%`, `0.4%`.
pub fn percent(fraction: f64) -> String {
    let size = fraction.abs() * 100.0;
    format!("{}%", if size < 5.0 { (size * 10.0).round() / 10.0 } else { size.round() })
}

/// The last line that says anything, cut to a length that fits in a sentence.
pub fn last_line(output: &str) -> Option<String> {
    let line = output.rsplit(['\n', '\r']).map(str::trim).find(|line| !line.is_empty())?;
    Some(excerpt(line))
}

/// What a build first complained of. The last line is mostly make's report that something did.
pub fn first_error(output: &str) -> Option<String> {
    const SIGNS: &str = r"(?i)(^|[\s:])(fatal )?error( TS\d+|\[\w+\])?:|^CMake Error|undefined reference|: (command )?not found$|cannot find -l|^Hunk .* FAILED|Killed signal|No rule to make";
    let signs = regex::Regex::new(SIGNS).expect("valid");
    let output = printable(output);
    let mut lines = output.lines().skip_while(|line| !signs.is_match(line) || line.starts_with("checking "));
    match lines.next() {
        // CMake says where on one line, and what on the next.
        Some(place) if place.starts_with("CMake Error") && place.ends_with(':') => {
            Some(excerpt(&format!("{place} {}", lines.next().unwrap_or_default().trim())))
        }
        Some(line) => Some(excerpt(line)),
        None => output
            .lines()
            .rfind(|line| !line.trim().is_empty() && !line.starts_with("make"))
            .map(excerpt)
            .or_else(|| last_line(&output)),
    }
}

/// The next few megabytes of lines, to be parsed on all cores. None are left at the end.
pub(crate) fn some_lines(reader: &mut impl std::io::BufRead) -> std::io::Result<Vec<Vec<u8>>> {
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

pub fn excerpt(line: &str) -> String {
    let start: String = line.chars().take(1000).collect();
    console::truncate_str(printable(&start).trim(), 200, "…").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        let keys = ["repeat", "matrix", "benchmarks", "name", "run"];
        for (typed, meant) in [
            ("repaet", "repeat"),
            ("Benchmark", "benchmarks"),
            ("nmae", "name"),
            ("bench", "benchmarks"),
            ("rnu", "run"),
        ] {
            assert_eq!(nearest(typed, &keys), Some(meant));
        }
        assert_eq!(nearest("zzz", &keys), None);
    }

    #[test]
    fn the_first_real_error_of_a_build_is_found() {
        for (log, error) in [
            (
                "cc -Werror -c error.c\nchecking for error: no\na.c:3:1: error: no such type\nb.c:1: error: later\nmake: *** [a.o] Error 1",
                "a.c:3:1: error: no such type",
            ),
            (
                "CMake Error at CMakeLists.txt:4 (message):\n  ROCm is too old\n-- Configuring incomplete",
                "CMake Error at CMakeLists.txt:4 (message): ROCm is too old",
            ),
            ("sh: 1: flex: not found\nmake: *** Error 127", "sh: 1: flex: not found"),
            ("out of cheese\nmake: *** [all] Error 2\n", "out of cheese"),
        ] {
            assert_eq!(first_error(log).unwrap(), error);
        }
    }

    #[test]
    fn output_cannot_drive_a_terminal() {
        let shown = printable("\x1b[2Ja\x1b]0;title\x07b\u{9b}31m\r\nc\td\x08");
        assert!(shown.chars().all(|letter| !letter.is_control() || "\n\t".contains(letter)), "{shown:?}");
        assert!(shown.starts_with('a') && shown.ends_with("\nc\td"));
    }
}
