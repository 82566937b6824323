//! What launchers put before each line of a rank's output.

use std::sync::LazyLock;

use regex::Regex;

static TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\[[^\]\s]*\d+,\d+\]<std(out|err)>: ?").expect("valid"));
static LABEL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^ *\d+:( |$)").expect("valid"));

/// Removes the tags of `mpirun --tag-output`.
pub(super) fn without_tags(output: &str) -> String {
    TAG.replace_all(output, "").into_owned()
}

/// Removes the labels of `srun --label`. A tool's own lines may look like that, so most lines must have
/// one, and one of them must recur.
pub(super) fn without_labels(output: String) -> String {
    let labels: Vec<&str> = LABEL.find_iter(&output).map(|label| label.as_str().trim()).collect();
    let is_labelled = labels.len() * 2 > output.lines().count() && labels[1..].contains(&labels[0]);
    if is_labelled { LABEL.replace_all(&output, "").into_owned() } else { output }
}
