//! One finding for each cause.

use itertools::Itertools;

use super::causes::{Causes, Direction};
use super::trials::{End, Fabric, Fault, Trial};
use crate::finding::{Finding, Kind, Severity};
use crate::hostlist::compress;
use crate::text::{count, titled};

/// Beyond this, ambiguous pairs more likely share a cause than have one each.
const AMBIGUOUS_SHOWN: usize = 3;

pub fn findings(fabric: &Fabric) -> Vec<Finding> {
    let causes = Causes::of(&fabric.trials);
    let everywhere =
        || Finding { message: "every pair falls short alike, so look at the set-up".to_owned(), ..Finding::default() };
    let mut found = Vec::from_iter(fabric.shared_miss.map(|miss| miss.complete(everywhere())));
    found.extend(causes.switches.iter().map(|(names, evidence)| {
        let subject = match names.as_slice() {
            [name] => format!("switch {name}"),
            _ => format!("ambiguous: switch {}, or what joins them,", names.join(" or ")),
        };
        Finding {
            kind: Kind::Switch,
            device: Some(names.join(",")),
            ..blame(&subject, &format!(" for {}", count(pairs(evidence).len(), "pair")), evidence)
        }
    }));
    found.extend(ends(fabric, &causes));
    found.extend(pairs(&causes.links).iter().map(|evidence| {
        on_link(
            blame(&format!("the link {}", between(evidence)), ", though both ends do well with others", evidence),
            evidence[0],
        )
    }));
    found.extend(ambiguous(fabric, &causes));
    let recovered = fabric.trials.iter().filter_map(|trial| Some((trial, trial.recovered_from?)));
    found.extend(recovered.unique_by(|(trial, _)| trial.pair()).map(|(trial, miss)| {
        let message = format!("{} did well alone, but not while other pairs ran", between(&[trial]));
        on_link(miss.complete(Finding { severity: Severity::Warn, message, ..Finding::default() }), trial)
    }));

    let what = titled(&fabric.launch.benchmark, [fabric.launch.variant.as_str()]);
    let titled = |finding: Finding| Finding {
        benchmark: Some(fabric.launch.benchmark.clone()),
        message: format!("{what}: {}", finding.message),
        ..finding
    };
    found.into_iter().map(titled).collect()
}

fn pairs<'t, 'a>(trials: &[&'t Trial<'a>]) -> Vec<Vec<&'t Trial<'a>>> {
    let by_pair = trials.iter().copied().into_group_map_by(|trial| trial.pair());
    by_pair.into_iter().sorted_by_key(|(pair, _)| *pair).map(|(_, trials)| trials).collect()
}

fn between(directions: &[&Trial]) -> String {
    let [from, to] = directions[0].ends;
    format!("{from} {} {to}", if directions.len() > 1 { "↔" } else { "→" })
}

fn blame(subject: &str, circumstance: &str, evidence: &[&Trial]) -> Finding {
    let finding = |message| Finding { message, ..Finding::default() };
    let faults = evidence.iter().flat_map(|trial| &trial.fault);
    match faults.find_or_first(|fault| matches!(fault, Fault::Failed(_))).expect("evidence is of a fault") {
        Fault::Failed(reason) => finding(format!("{subject} fails{circumstance}: {reason}")),
        Fault::Slow(miss) => miss.complete(finding(format!("{subject} is slow{circumstance}"))),
    }
}

fn on_end(finding: Finding, end: End) -> Finding {
    let device = Some(end.device.to_owned()).filter(|device| !device.is_empty());
    Finding { device, ..finding.on_host(end.host) }
}

fn on_link(finding: Finding, trial: &Trial) -> Finding {
    Finding { kind: Kind::Link, peer: Some(trial.ends[1].host.to_owned()), ..on_end(finding, trial.ends[0]) }
}

/// A host whose every NIC is convicted is one finding.
fn ends(fabric: &Fabric, causes: &Causes) -> Vec<Finding> {
    let rails = fabric.trials.iter().flat_map(|trial| trial.ends).unique().counts_by(|end| end.host);
    let mut found = Vec::new();
    for (host, convicted) in &causes.ends.iter().chunk_by(|((end, _), _)| end.host) {
        let convicted = convicted.collect_vec();
        let is_whole = rails[host] > 1 && convicted.iter().unique_by(|((end, _), _)| end).count() == rails[host];
        let part = |end| if is_whole { End { host, device: "" } } else { end };
        for (end, group) in &convicted.iter().chunk_by(|((end, _), _)| part(*end)) {
            let (directions, evidence): (Vec<Direction>, Vec<_>) =
                group.map(|((_, direction), evidence)| (*direction, *evidence)).unzip();
            let evidence = evidence.into_iter().flatten().copied().collect_vec();
            let way = directions
                .into_iter()
                .all_equal_value()
                .map_or("in both directions", |way| ["outbound", "inbound"][way]);
            let partners = evidence.iter().flat_map(|trial| trial.ends).map(|end| end.host).unique().count() - 1;
            let circumstance = format!(
                " {way}{}, with {}",
                if is_whole { " on every NIC" } else { "" },
                count(partners, "good partner")
            );
            found.push(on_end(blame(&end.to_string(), &circumstance, &evidence), end));
        }
    }
    found
}

fn ambiguous(fabric: &Fabric, causes: &Causes) -> Vec<Finding> {
    let pairs = pairs(&causes.ambiguous);
    if pairs.len() > 1 && causes.ambiguous.len() == fabric.trials.len() {
        return vec![blame("every pair", ", so look at the set-up", &causes.ambiguous)];
    }
    if pairs.len() > AMBIGUOUS_SHOWN {
        let ends = causes.ambiguous.iter().flat_map(|trial| trial.ends).collect_vec();
        let hosts = compress(&ends.iter().map(|end| end.host).unique().collect_vec());
        let devices = ends.iter().map(|end| end.device).unique().join(", ");
        let subject = format!("ambiguous: each of {} among {hosts} {devices}", count(pairs.len(), "pair"));
        return vec![blame(subject.trim(), ", and no good partner tells their ends apart", &causes.ambiguous)];
    }
    let finding = |evidence: &Vec<&Trial>| {
        let subject = format!("ambiguous: {}", between(evidence));
        on_link(blame(&subject, ", and too few good partners tell its ends from the link", evidence), evidence[0])
    };
    pairs.iter().map(finding).collect()
}
