//! Makes other programs' text harmless to a terminal or a spreadsheet.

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
pub(crate) const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub(crate) fn spreadsheet_cell(text: &str) -> std::borrow::Cow<'_, str> {
    if text.starts_with(FORMULA_STARTS) { format!("'{text}").into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_cannot_drive_a_terminal() {
        let shown = printable("\x1b[2Ja\x1b]0;title\x07b\u{9b}31m\r\nc\td\x08");
        assert!(shown.chars().all(|letter| !letter.is_control() || "\n\t".contains(letter)), "{shown:?}");
        assert!(shown.starts_with('a') && shown.ends_with("\nc\td"));
    }
}
