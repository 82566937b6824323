//! Takes secrets out of a task's output before any of it reaches a disk.

use aho_corasick::{AhoCorasick, MatchKind};
use fleet_proto::{MASK, MIN_SECRET};

/// Of one stream.
pub struct Mask {
    secrets: Vec<Vec<u8>>,
    finder: Option<AhoCorasick>,
    /// The end of the last chunk, if a secret starts like that.
    held: Vec<u8>,
}

impl Mask {
    pub fn new(secrets: &[String]) -> Self {
        // The agent's own answers are JSON.
        let escaped = |secret: &String| serde_json::to_string(secret).map(|text| text[1..text.len() - 1].to_owned());
        let forms = secrets.iter().filter(|secret| secret.len() >= MIN_SECRET);
        let secrets: Vec<_> =
            forms.flat_map(|secret| [Ok(secret.clone()), escaped(secret)]).flatten().map(String::into_bytes).collect();
        let build =
            || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets).expect("they are few");
        Self { finder: (!secrets.is_empty()).then(build), secrets, held: Vec::new() }
    }

    pub fn pass(&mut self, chunk: &[u8]) -> Vec<u8> {
        let Some(finder) = &self.finder else { return chunk.to_vec() };
        let text = [&self.held, chunk].concat();
        let longest = self.secrets.iter().map(Vec::len).max().unwrap_or(0);
        let could_go_on = |start: &usize| {
            self.secrets.iter().any(|own| own.len() > text.len() - start && own.starts_with(&text[*start..]))
        };
        let open = (text.len().saturating_sub(longest)..text.len()).find(could_go_on).unwrap_or(text.len());
        let cut =
            finder.find_iter(&text).find(|found| found.range().contains(&open)).map_or(open, |found| found.start());
        self.held = text[cut..].to_vec();
        self.masked(&text[..cut])
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        self.masked(&held)
    }

    fn masked(&self, text: &[u8]) -> Vec<u8> {
        self.finder
            .as_ref()
            .map_or_else(Vec::new, |finder| finder.replace_all_bytes(text, &vec![MASK; self.secrets.len()]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_chunks_end() {
        let text = b"abcabcabd hunter2 hunter22 hunter abcab";
        for size in 1..=text.len() {
            let mut mask = Mask::new(&["hunter2", "hunter22", "abcabd"].map(str::to_owned));
            let mut passed: Vec<u8> = text.chunks(size).flat_map(|chunk| mask.pass(chunk)).collect();
            passed.extend(mask.finish());
            assert_eq!(String::from_utf8(passed).unwrap(), "abc[secret] [secret] [secret] hunter abcab", "{size}");
        }
    }
}
