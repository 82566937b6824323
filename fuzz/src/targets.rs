//! libFuzzer's entry, and the parsers of each target.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use fleet_agent::fuzzing as agent;
use fleet_controller::fuzzing as controller;
use fleet_reports::{hostlist, units};

use crate::{hardware, imports, tools};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").expect("scripts/fuzz sets it"));
/// For the parsers that read files.
pub static SCRATCH: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("FUZZ_SCRATCH").expect("scripts/fuzz sets it").into());

/// A panic cannot unwind out of this function, so it aborts, which libFuzzer takes for a crash.
#[allow(unsafe_code)]
#[unsafe(export_name = "LLVMFuzzerTestOneInput")]
unsafe extern "C" fn test_one_input(data: *const u8, size: usize) -> i32 {
    // SAFETY: libFuzzer passes a buffer of this size, never null, that outlives the call.
    let input = unsafe { std::slice::from_raw_parts(data, size) };
    if let Some((&choice, bytes)) = input.split_first()
        && let Err(error) = parse(choice.into(), bytes)
    {
        std::hint::black_box(format!("{error:#}"));
    }
    0
}

fn parse(choice: usize, bytes: &[u8]) -> Result<()> {
    let text = &*String::from_utf8_lossy(bytes);
    match (TARGET.as_str(), choice % 2, choice % 5) {
        ("tools", ..) => tools::output(choice, text),
        ("imports", _, 0) => imports::csv(text),
        ("imports", _, 1) => imports::superbench(bytes),
        ("imports", _, 2) => imports::criteria(text),
        ("imports", _, 3) => imports::rule(text),
        ("imports", ..) => imports::baseline(text),
        ("inventories", _, 0) => host_list(text),
        ("inventories", ..) => controller::inventory(text, &SCRATCH),
        ("plans", _, 0) => controller::yaml(text),
        ("plans", _, 1) => controller::plan(text, &SCRATCH),
        ("plans", _, 2) => controller::definition(text, &SCRATCH),
        ("plans", _, 3) => controller::template(text),
        ("plans", ..) => controller::condition(text),
        ("system", _, 0) => controller::known_hosts(bytes, &SCRATCH),
        ("system", _, 1) => controller::ssh_settings(text),
        ("system", _, 2) => agent::task_journal(bytes, &SCRATCH),
        ("system", _, 3) => agent::kernel_log(bytes, &SCRATCH),
        ("system", 0, ..) => imports::run_journal(text),
        ("system", ..) => quantity(text),
        ("site", _, 0) => controller::ssh_config(text, &SCRATCH),
        ("site", _, 1) => controller::gpus_by_node(text).map(drop),
        ("site", ..) => hardware::read(bytes),
        (other, ..) => panic!("there is no target {other}"),
    }
}

fn host_list(text: &str) -> Result<()> {
    let mut hosts = hostlist::expand(text)?;
    let mut again = hostlist::expand(&hostlist::compress(&hosts))?;
    hosts.sort();
    hosts.dedup();
    again.sort();
    assert_eq!(hosts, again);
    Ok(())
}

fn quantity(text: &str) -> Result<()> {
    units::canonical(text);
    // A size with a unit is read as a float, which is exact up to here.
    if let Some(bytes) = units::parse_size(text).filter(|bytes| *bytes < 1 << 53) {
        assert_eq!(units::parse_size(&units::format_size(bytes)), Some(bytes));
    }
    controller::duration(text).map(drop)
}
