//! An archive cannot write outside the folder that it is unpacked in.

use crate::support::User;

/// Tar files in the user's folder, each of which tries another way to write `escaped` in `target`.
pub fn escaping_archives(user: &User, target: &str) -> [&'static str; 4] {
    let up = "../".repeat(20);
    user.shell(&format!(
        "echo bad >payload; ln -s {target} folder-link; ln -s {target}/escaped file-link
        add() {{ tar -Prf $1 --transform \"s|.*|$2|\" payload; }}
        add dots.tar {up}{target}/escaped
        add absolute.tar {target}/escaped
        tar -cf folder.tar folder-link; add folder.tar folder-link/escaped
        tar -cf file.tar file-link; add file.tar file-link
        rm folder-link file-link"
    ));
    ["dots.tar", "absolute.tar", "folder.tar", "file.tar"]
}

#[test]
fn a_source_archive_writes_nothing_outside_its_folder() {
    let user = User::with_local_hosts(1);
    user.shell("mkdir outside");
    for archive in escaping_archives(&user, &user.path("outside").display().to_string()) {
        let stack = format!("{{name: s, source: {archive}, steps: [{{name: a, run: 'true'}}]}}");
        let said = user.run(&format!("stacks: [{stack}]\nbenchmarks: [{{name: b, run: 'true'}}]"), "");
        assert!(said.code < 2, "{}", said.stderr);
        assert_eq!(user.shell("ls outside"), "", "{archive}");
    }
}

#[test]
fn a_link_in_one_source_does_not_lead_the_next_outside() {
    let user = User::with_local_hosts(1);
    user.shell(
        "mkdir outside second; touch other second/escaped; ln -s \"$PWD/outside\" sub; tar -cf first.tar sub other",
    );
    let stack = "{name: s, source: first.tar, sources: {sub: second}, steps: [{name: a, run: 'true'}]}";
    user.run(&format!("stacks: [{stack}]\nbenchmarks: [{{name: b, run: 'true'}}]"), "").exits(1).says("link");
    assert_eq!(user.shell("ls outside"), "");
}
