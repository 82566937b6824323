//! Brings the agent into a container, for MPI and the built-in benchmarks. The image's C library may be older than
//! the one that we were linked against, so ours comes along.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

pub const PATH: &str = "/.fleet/agent";

pub fn volumes(task: &Path) -> Result<Vec<String>> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let libraries = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    let libraries =
        libraries.filter_map(|path| path.parent().zip(path.file_name()?.to_str().filter(|name| name.contains(".so"))));
    let folders = libraries.clone().map(|(folder, _)| folder).unique().collect_vec();
    let inside = |folder: &Path| format!("/.fleet/lib{}", folders.iter().position(|own| *own == folder).unwrap_or(0));

    // The image's own library comes first where it will do, since its GPU libraries may need it.
    let mut script = "#!/bin/sh\n/.fleet/program --version >/dev/null 2>&1 && exec /.fleet/program \"$@\"\n".to_owned();
    if let Some((folder, loader)) = libraries.clone().find(|(_, name)| name.starts_with("ld-")) {
        let path = folders.iter().map(|folder| inside(folder)).join(":");
        script += &format!("exec {}/{loader} --library-path {path} /.fleet/program \"$@\"\n", inside(folder));
    }
    let file = task.join("agent");
    fs::write(&file, script)?;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755))?;

    let files = [(file, PATH.to_owned()), (std::env::current_exe()?, "/.fleet/program".to_owned())];
    let all = files.into_iter().chain(folders.iter().map(|folder| (folder.to_path_buf(), inside(folder))));
    Ok(all.map(|(outside, inside)| format!("{}:{inside}:ro", outside.display())).collect())
}
