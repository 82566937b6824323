//! Filters of our own.

use minijinja::{Environment, Value};

pub fn add(environment: &mut Environment) {
    environment.add_filter("installed", installed);
    environment.add_filter("doubling", doubling);
}

/// The path of the newest toolchain of this kind whose version starts with these numbers, or that is this build.
fn installed(toolchains: Value, kind: &str, version: Option<&str>) -> Result<Option<Value>, minijinja::Error> {
    let text =
        |toolchain: &Value, field: &str| toolchain.get_attr(field).map(|value| value.to_string()).unwrap_or_default();
    let fits = |toolchain: &Value, wanted: &str| {
        format!("{}.", text(toolchain, "version")).starts_with(&format!("{wanted}."))
            || text(toolchain, "build") == wanted
    };
    let newest = toolchains
        .try_iter()?
        .filter(|toolchain| text(toolchain, "kind") == kind && version.is_none_or(|wanted| fits(toolchain, wanted)))
        .last();
    newest.map(|toolchain| toolchain.get_attr("path")).transpose()
}

/// `1 | doubling(8)` is 1, 2, 4, 8.
fn doubling(first: u64, last: u64) -> Vec<u64> {
    std::iter::successors(Some(first.max(1)), |size| size.checked_mul(2)).take_while(|size| *size <= last).collect()
}
