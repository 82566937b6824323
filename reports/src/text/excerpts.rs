//! Picks the line of a program's output that is worth quoting.

use super::printable;

/// Printable, and short enough for a sentence.
pub fn excerpt(line: &str) -> String {
    let start: String = line.chars().take(1000).collect();
    console::truncate_str(printable(&start).trim(), 200, "…").into_owned()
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

#[cfg(test)]
mod tests {
    use super::*;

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
}
