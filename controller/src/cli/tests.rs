//! The help, and every command that the manual, the help and the shipped files show.

use std::path::Path;

use clap::{CommandFactory, Parser};

use super::Cli;

fn helps(command: &mut clap::Command) -> Vec<String> {
    let own = [command.render_help().to_string(), command.render_long_help().to_string()];
    let visible = command.get_subcommands_mut().filter(|own| !own.is_hide_set() && own.get_name() != "help");
    own.into_iter().chain(visible.flat_map(helps)).collect()
}

fn all_help() -> Vec<String> {
    let built = |mut command: clap::Command| {
        command.build();
        helps(&mut command)
    };
    [Cli::command(), fleet_agent::command_line()].into_iter().flat_map(built).collect()
}

#[test]
fn every_help_has_an_example_and_fits_80_columns() {
    for help in all_help() {
        assert!(help.contains("Example:") && help.lines().all(|line| line.chars().count() <= 80), "{help}");
    }
}

#[test]
fn every_command_that_we_show_is_one_that_we_take() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files =
        ["README.md", "docs", "plans", "examples"].into_iter().flat_map(|name| walkdir::WalkDir::new(root.join(name)));
    // Of the manual, only the code blocks.
    let code = |text: String| {
        if text.starts_with("# ") && text.contains("\n## ") {
            text.split("```").skip(1).step_by(2).collect()
        } else {
            text
        }
    };
    let texts = files.filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok()).map(code).chain(all_help());
    let shown = regex::Regex::new(r"(?m)^[ #]*(fleetctl [a-z]+(?: \S+)*?)(?:  .*)?$").unwrap();
    let mut count = 0;
    for text in texts {
        for line in shown.captures_iter(&text).map(|found| found[1].to_owned()) {
            count += 1;
            let words = shlex::split(&line).expect(&line).into_iter().take_while(|word| !word.starts_with(['&', '|']));
            Cli::try_parse_from(words).map(drop).unwrap_or_else(|error| panic!("{line}\n{error}"));
        }
    }
    assert!(count > 60, "{count}");
}
