//! The manual's examples and links.

use std::fs;

use crate::support::{Said, User, shipped};

fn pages() -> Vec<String> {
    let docs =
        fs::read_dir(shipped("docs")).unwrap().map(|file| format!("docs/{}", file.unwrap().file_name().display()));
    docs.filter(|name| name.ends_with(".md"))
        .chain(["README.md", "ARCHITECTURE.md", "CHANGELOG.md"].map(String::from))
        .collect()
}

/// A page's code blocks, each with its language.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(shipped(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(language, code)| (language.to_owned(), code.to_owned())).collect()
}

/// Saves a YAML block under the name in its first line.
fn save<'a>(user: &User, code: &'a str) -> &'a str {
    let name = code.lines().next().unwrap().strip_prefix("# ").unwrap_or_else(|| panic!("no file name in {code}"));
    user.write(name, code);
    name
}

/// Does what a page says, from its start to the command before one that starts with `until`. Gives each answer.
pub fn follow(user: &User, page: &str, until: &str) -> Vec<Said> {
    let mut answers = Vec::new();
    for (language, code) in blocks(page) {
        if language == "yaml" {
            save(user, &code);
        }
        for command in code.lines().filter(|_| language == "sh").filter_map(|line| line.strip_prefix("fleetctl ")) {
            if !until.is_empty() && command.starts_with(until) {
                return answers;
            }
            answers.push(user.fleetctl(command));
        }
    }
    answers
}

#[test]
fn every_yaml_example_loads() {
    for page in pages() {
        let user = User::new();
        user.write("nodes", "n[1-4]");
        user.write("plan.yaml", "benchmarks: [{uses: tcp}]");
        for (_, code) in blocks(&page).iter().filter(|(language, _)| language == "yaml") {
            let name = save(&user, code);
            let command = match name.split('/').collect::<Vec<_>>()[..] {
                ["hosts.yaml"] => "run plan.yaml --hosts hosts.yaml --dry-run".to_owned(),
                ["configs", "limits.yaml"] => "run plan.yaml --hosts nodes --dry-run".to_owned(),
                ["configs", _, file] => format!("list {}", file.trim_end_matches(".yaml")),
                _ => format!("run {name} --hosts nodes --dry-run"),
            };
            user.fleetctl(&command).exits(0);
        }
    }
}

#[test]
#[ignore = "needs OpenSSL and make: run scripts/test"]
fn one_file_makes_a_benchmark_and_one_a_stack() {
    let user = User::with_local_hosts(1);
    follow(&user, "docs/benchmarks.md", "").remove(0).exits(0);
    assert_eq!(user.columns(&["benchmark", "metric", "unit"]), ["sha256 bandwidth GB/s"]);

    user.write("tool/tool.c", "int puts(const char *); int main(void) { return puts(\"tool 1\") < 0; }");
    user.write("tool/Makefile", "tool:\ninstall:\n\tinstall -D tool $(PREFIX)/bin/tool\n");
    follow(&user, "docs/stacks.md", "").remove(0).exits(0);
    user.fleetctl("logs --stack tool").exits(0).says("-O3");
    user.fleetctl("logs").exits(0).says("tool 1");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
    };
    for page in pages().iter().map(|page| std::path::PathBuf::from(shipped(page))) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_place = || {
                fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == place)
            };
            assert!(target.exists() && (place.is_empty() || has_place()), "{}: {link}", page.display());
        }
    }
}

#[test]
fn only_the_root_package_has_programs_as_cargo_install_from_git_needs() {
    for folder in fs::read_dir(shipped("")).unwrap().map(|entry| entry.unwrap().path()) {
        let Ok(manifest) = fs::read_to_string(folder.join("Cargo.toml")) else { continue };
        let has_program =
            manifest.contains("[[bin]]") || ["src/main.rs", "src/bin"].iter().any(|path| folder.join(path).exists());
        assert!(!has_program, "{}", folder.display());
    }
}
