use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fleet_reports::event::{Event, Launch, LaunchResult, Manifest, Outcome, Place, TaskRecord, Variant};
use fleet_reports::parse::Incomplete;
use fleet_reports::render;
use fleet_reports::store::{Store, Stream};
use fleet_reports::summary::summarise;
use itertools::Itertools;
use jiff::Timestamp;

use super::ConfigArgs;
use super::output::Output;
use crate::exit::Exit;
use crate::plan::{Importer, size};

/// Store a tool's existing output as a run. Each file is one repeat
#[derive(clap::Args)]
#[command(after_help = "Example:\n  fleetctl import --tool rocshmem --label july july/*.log")]
pub struct Import {
    /// The benchmark that wrote the files; see `fleetctl list`
    #[arg(long, value_name = "NAME")]
    tool: String,
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A name by which other commands find this run
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    label: Option<String>,
    /// The host that the output came from
    #[arg(long, default_value = "unknown")]
    host: String,
    /// The message size, for a tool that does not print it
    #[arg(long, value_parser = size)]
    size: Option<u64>,
    #[command(flatten)]
    configs: ConfigArgs,
    #[command(flatten)]
    output: Output,
}

impl Import {
    pub fn run(self, store: &Store) -> Result<Exit> {
        self.output.check()?;
        let importer = Importer::load(&self.configs.library(None)?, &self.tool, self.size)?;
        // All are read first, so that one wrong file stores nothing.
        let read = |file: &PathBuf| {
            let bytes = read_limited(file).with_context(|| format!("cannot read {}", file.display()))?;
            let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
            ensure!(!text.contains('\0'), "{} is not UTF-8 text; save it as UTF-8", file.display());
            ensure!(importer.recognises(&text), "{} is not output of {}", file.display(), self.tool);
            Ok(text)
        };
        let texts: Vec<String> = self.files.iter().map(read).try_collect()?;

        let manifest = Manifest {
            hosts: vec![self.host.clone()],
            benchmarks: vec![self.tool.clone()],
            variants: vec![Variant::default()],
            ..Manifest::starting(&self.tool, self.label.clone())
        };
        let mut writer = store.create(manifest)?;
        for ((file, text), number) in self.files.iter().zip(&texts).zip(1..) {
            let place = Place { host: self.host.clone(), ..Place::default() };
            let launch = Launch {
                launch: number.into(),
                attempt: 1,
                round: number,
                repeat: number,
                benchmark: self.tool.clone(),
                place,
                at: Timestamp::now(),
                ..Launch::default()
            };
            writer.logs().append(&launch, "run", Stream::Stdout, text.as_bytes())?;
            let (outcome, reason, figures) = match importer.rules.read(text, "") {
                Ok(figures) => (Outcome::Passed, None, figures),
                Err(error) => (
                    if error.is::<Incomplete>() { Outcome::Incomplete } else { Outcome::Failed },
                    Some(format!("{}: {error:#}", file.display())),
                    Vec::new(),
                ),
            };
            let tasks = vec![TaskRecord {
                role: "run".to_owned(),
                host: self.host.clone(),
                ending: format!("was imported from {}", file.display()),
                ..TaskRecord::default()
            }];
            let result =
                LaunchResult { launch: launch.launch, attempt: 1, outcome, reason, tasks, figures, at: launch.at };
            [Event::Started(launch), Event::Finished(result)].into_iter().try_for_each(|event| writer.append(event))?;
        }
        let summary = summarise(&writer.close(false)?)?;
        self.output.emit(&summary, || render::summary(&summary))?;
        Ok(summary.verdict.into())
    }
}

fn read_limited(file: &PathBuf) -> Result<Vec<u8>> {
    use std::io::Read;
    let mut bytes = Vec::new();
    std::fs::File::open(file)?.take(fleet_proto::OUTPUT_LIMIT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= fleet_proto::OUTPUT_LIMIT, "it is larger than the limit of 64 MiB");
    Ok(bytes)
}
