//! One libFuzzer program for all targets, since each link takes in Polars. `FUZZ_TARGET` names the target, and an
//! input's first byte chooses among its parsers. A parser may refuse its input, but not panic, hang or fill memory.

#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
mod hardware;
#[cfg(fuzzing)]
mod imports;
#[cfg(fuzzing)]
mod targets;
#[cfg(fuzzing)]
mod tools;

#[cfg(not(fuzzing))]
fn main() {
    panic!("scripts/fuzz builds this program with libFuzzer");
}
