//! Bounds the file's size: whatever goes into it is paid for first.

use serde::Serialize;

use crate::units::format_value;

pub struct Budget {
    left: usize,
}

/// What fitted of a list.
#[derive(Serialize)]
pub struct Kept<T> {
    pub items: Vec<T>,
    pub left_out: usize,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { left: bytes }
    }

    pub fn left(&self) -> usize {
        self.left
    }

    pub fn spend(&mut self, bytes: usize) -> bool {
        self.left.checked_sub(bytes).inspect(|left| self.left = *left).is_some()
    }

    /// As an item of a list, with its comma.
    pub fn pay(&mut self, item: &impl Serialize) -> bool {
        self.spend(embed(item).len() + 1)
    }

    /// The first items, for as long as they fit.
    pub fn keep<T: Serialize>(&mut self, items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Kept<T> {
        let items = items.into_iter();
        let all = items.len();
        Kept::of(all, items.take_while(|item| self.pay(item)).collect())
    }
}

impl<T> Kept<T> {
    pub fn of(all: usize, items: Vec<T>) -> Self {
        Self { left_out: all - items.len(), items }
    }
}

/// JSON that cannot end the script element that holds it.
pub fn embed(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the page's data has only text for keys").replace('<', "\\u003c")
}

/// To the digits that the tables show.
pub fn rounded(value: f64) -> f64 {
    format_value(value).parse().unwrap_or(value)
}

/// About `most` bytes of a text's start and end, with the cut stated between them.
pub fn abridged(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    // What went wrong is mostly at the end.
    let (head, tail) =
        (&text[..text.floor_char_boundary(most / 4)], &text[text.ceil_char_boundary(text.len() - most / 4 * 3)..]);
    let head = head.rfind('\n').filter(|end| *end > head.len() / 2).map_or(head, |end| &head[..end]);
    let tail = tail.find('\n').filter(|start| *start < tail.len() / 2).map_or(tail, |start| &tail[start + 1..]);
    format!("{head}\n[… {} bytes left out …]\n{tail}", text.len() - head.len() - tail.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_costs_what_it_takes_in_the_file() {
        let kept = Budget::new(100).keep(["<<<"; 10]);
        assert_eq!((kept.items.len(), kept.left_out), (4, 6));
        assert!(embed(&kept.items).len() <= 100 && !embed(&kept.items).contains('<'));
    }

    #[test]
    fn a_long_text_keeps_both_ends() {
        let short = abridged(&format!("first\n{}\nlast", "é".repeat(1000)), 101);
        assert!(short.starts_with("first") && short.ends_with("last") && short.contains("bytes left out"), "{short}");
        assert!(short.len() < 140);
    }
}
