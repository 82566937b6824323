//! Slurm-style host lists: `mi300-[01-08,12],h100-1`.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::text::excerpt;

pub const MAX_HOSTS: usize = 100_000;
/// As in DNS.
pub const MAX_NAME_BYTES: usize = 255;

pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for entry in entries(list) {
        let names = product(entry, MAX_HOSTS - hosts.len(), numbers);
        hosts.extend(names.with_context(|| format!("`{}` is not a valid host list", excerpt(entry)))?);
    }
    Ok(hosts)
}

/// What stands between the commas and spaces that are outside brackets.
pub fn entries(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let entries = list.split(move |letter: char| {
        in_brackets = (in_brackets || letter == '[') && letter != ']';
        !in_brackets && (letter == ',' || letter.is_whitespace())
    });
    entries.filter(|entry| !entry.is_empty())
}

/// Each name that one entry stands for. `range` reads what is between brackets, and gives from one text to as many
/// as it is told there is room for.
pub fn product(mut rest: &str, room: usize, range: fn(&str, usize) -> Result<Vec<String>>) -> Result<Vec<String>> {
    ensure!(room > 0, "it names more than {MAX_HOSTS} hosts; check its ranges");
    let (mut parts, mut count, mut longest) = (Vec::new(), 1, 0);
    while let Some((literal, after)) = rest.split_once('[').filter(|_| longest <= MAX_NAME_BYTES) {
        let (ranges, tail) = after.split_once(']').context("a `[` has no `]`")?;
        let choices = range(ranges, room / count)?;
        count *= choices.len();
        longest += literal.len() + choices.iter().map(String::len).max().unwrap_or(0);
        parts.extend([vec![literal.to_owned()], choices]);
        rest = tail;
    }
    ensure!(longest + rest.len() <= MAX_NAME_BYTES, "a name is longer than {MAX_NAME_BYTES} bytes");
    parts.push(vec![rest.to_owned()]);
    ensure!(!parts.iter().any(|part| part[0].contains(']')), "a `]` has no `[`");
    Ok(parts
        .iter()
        .map(|part| part.iter().map(String::as_str))
        .multi_cartesian_product()
        .map(|name| name.concat())
        .collect())
}

fn numbers(ranges: &str, room: usize) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        ensure!(first.len() <= MAX_NAME_BYTES, "a name is longer than {MAX_NAME_BYTES} bytes");
        let parse =
            |text: &str| text.parse::<u64>().ok().with_context(|| format!("`{range}` is not a range such as 01-08"));
        let (from, to) = (parse(first)?, parse(last)?);
        ensure!(from <= to, "the range `{range}` runs backwards; put the lower number first");
        ensure!(to - from < (room - numbers.len()) as u64, "it names more than {MAX_HOSTS} hosts; check its ranges");
        numbers.extend((from..=to).map(|number| format!("{number:0width$}", width = first.len())));
    }
    Ok(numbers)
}

/// Folds names that differ only in their last number.
pub fn compress(hosts: &[impl AsRef<str>]) -> String {
    let mut families: IndexMap<(&str, &str), Vec<(u64, &str)>> = IndexMap::new();
    let mut plain = Vec::new();
    for host in hosts.iter().map(AsRef::as_ref).unique() {
        let end = host.trim_end_matches(|letter: char| !letter.is_ascii_digit()).len();
        let start = host[..end].trim_end_matches(|letter: char| letter.is_ascii_digit()).len();
        match host[start..end].parse() {
            // An imported name may be longer, and `format!` cannot pad to just any width.
            Ok(number) if host.len() <= MAX_NAME_BYTES => {
                families.entry((&host[..start], &host[end..])).or_default().push((number, &host[start..end]))
            }
            _ => plain.push(host.to_owned()),
        }
    }
    let folded = families.into_iter().map(|((before, after), mut numbers)| {
        numbers.sort_by_key(|&(number, text)| (text.len(), number));
        if let [(_, only)] = numbers[..] {
            return format!("{before}{only}{after}");
        }
        let runs = numbers.into_iter().map(|(number, text)| (text, number, text)).coalesce(|run, next| {
            let follows =
                run.1.checked_add(1) == Some(next.1) && format!("{:0width$}", next.1, width = run.0.len()) == next.0;
            if follows { Ok((run.0, next.1, next.2)) } else { Err((run, next)) }
        });
        let ranges = runs
            .map(|(first, _, last)| if first == last { first.to_owned() } else { format!("{first}-{last}") })
            .join(",");
        format!("{before}[{ranges}]{after}")
    });
    folded.chain(plain).join(",")
}

/// Groups hosts that have the same thing to say, in the order of their first.
pub fn fold<'a, T: Eq + std::hash::Hash>(said: impl IntoIterator<Item = (&'a str, T)>) -> IndexMap<T, Vec<&'a str>> {
    let mut groups: IndexMap<T, Vec<&str>> = IndexMap::new();
    for (host, thing) in said {
        groups.entry(thing).or_default().push(host);
    }
    groups
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn expands_padding_products_and_lists() {
        assert_eq!(expand("n[08-10,3],x").unwrap(), ["n08", "n09", "n10", "n3", "x"]);
        assert_eq!(expand("r[1-2]n[9-10].a").unwrap(), ["r1n9.a", "r1n10.a", "r2n9.a", "r2n10.a"]);
    }

    #[test]
    fn refuses_bad_and_huge_lists() {
        for (list, cause) in [
            ("n[1-999999999]", "more than"),
            ("a[1-999]b[1-999]", "more than"),
            (&format!("{}[1-99999]", "n".repeat(251)), "longer than 255"),
            (&format!("n[{}1-2]", "0".repeat(70_000)), "longer than 255"),
            (&"[1]".repeat(70_000), "longer than 255"),
            ("n[3-1]", "backwards"),
            ("n[1", "no `]`"),
            ("n1]", "no `[`"),
            ("n[a-c]", "not a range"),
        ] {
            assert!(format!("{:#}", expand(list).unwrap_err()).contains(cause), "{list}");
        }
    }

    #[test]
    fn compressing_loses_nothing() {
        assert_eq!(compress(&["h1", "h2", "h3", "h9", "h10", "login"]), "h[1-3,9-10],login");
        let padded = [1, 2].map(|number| format!("{}{number}", "0".repeat(70_000)));
        assert_eq!(compress(&padded), padded.join(","));
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..500 {
            let mut name = || {
                format!(
                    "{}{:0width$}{}",
                    ["a", "b-", "r1n"][random.random_range(0..3)],
                    random.random_range(0..14),
                    ["", ".x"][random.random_range(0..2)],
                    width = random.random_range(1..4)
                )
            };
            let hosts = (0..40).map(|_| name()).sorted().dedup().collect_vec();
            assert_eq!(expand(&compress(&hosts)).unwrap().into_iter().sorted().collect_vec(), hosts);
        }
    }
}
