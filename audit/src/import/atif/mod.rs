//! ATIF trajectories. Each is one JSON document, so it is read into memory whole.

mod mapper;
mod record;

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use sessionlog::SessionId;
use sessionlog::session::Parent;

use self::mapper::Mapper;
use self::record::{Agent, Step, Trajectory};
use super::header::{Header, session_id};
use super::input::{Input, Prefix};
use super::job::Job;
use super::jsonl;
use super::recorder::parse_time;
use super::sink::{Sink, Source};
use crate::lines::is_filler;
use crate::loose::{self, first_of};
use crate::{Error, Result};

const MAX_SUBAGENT_DEPTH: usize = sessionlog::MAX_NESTING;

/// The document's text, checked to be JSON.
fn read_document(input: &Input) -> Result<String> {
    let mut text = String::new();
    let mut lines = jsonl::lines(input)?;
    while let Some(line) = jsonl::next_line(&mut lines)? {
        if line.is_too_long {
            return Err(Error::invalid(format!("line {} is over the limit of 256 MiB", line.number)));
        }
        // Without carriage returns, the file is the same to us whichever system last saved it.
        text.extend([line.text.trim_end_matches(is_filler).trim_start_matches(['\0', '\u{feff}']), "\n"]);
    }
    let check = |text: &str| serde_json::from_str::<&RawValue>(text).map(drop);
    if check(&text).is_err() {
        text = null_for_non_finite(&text);
        check(&text)
            .map_err(|error| Error::invalid(format!("an ATIF document that is not valid JSON: {error}")))?;
    }
    Ok(text)
}

/// Python writes `NaN` and `-Infinity`, as it finds them in log probabilities, though JSON has neither.
fn null_for_non_finite(text: &str) -> String {
    let pattern = regex::Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#).expect("the pattern is valid");
    pattern
        .replace_all(text, |found: &regex::Captures<'_>| {
            found.get(1).map_or("null", |it| it.as_str()).to_owned()
        })
        .into()
}

fn steps<'a>(trajectory: &Trajectory<'a>) -> impl Iterator<Item = &'a str> {
    trajectory.steps.iter().flatten().map(|step| step.get())
}

fn header_of(trajectory: &Trajectory<'_>, fallback_name: &str) -> Header {
    let agent: Agent = loose::parse(trajectory.agent.map_or("", RawValue::get));
    Header {
        id: match first_of([&trajectory.trajectory_id, &trajectory.session_id]) {
            "" => session_id(fallback_name),
            name => session_id(name),
        },
        workspace: first_of([&agent.extra.cwd].into_iter().chain(&agent.extra.cwds)).into(),
        stand_in: None,
        parent: None,
        started: steps(trajectory).find_map(|step| parse_time(&loose::parse::<Step>(step).timestamp)),
    }
}

/// The header, and the paths of the trajectories that this one refers to.
pub(super) fn header(input: &Input) -> Result<(Header, Vec<String>)> {
    let text = read_document(input)?;
    let trajectory: Trajectory = loose::parse(&text);
    let results = steps(&trajectory).flat_map(|step| loose::parse::<Step>(step).observation.results);
    let paths = results.flat_map(|result| result.subagents).map(|reference| reference.path);
    let paths =
        paths.chain([trajectory.continued_in.clone()]).filter(|path| !path.is_empty()).map(Into::into);
    Ok((header_of(&trajectory, &input.stem()), paths.collect()))
}

pub(super) fn import(job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
    import_trajectory(job, header, &read_document(input)?, 0)
}

fn import_trajectory(job: &mut Job<'_>, header: Header, text: &str, depth: usize) -> Result<()> {
    if depth > MAX_SUBAGENT_DEPTH {
        return Err(Error::invalid(format!("sub-agents nest deeper than the limit of {MAX_SUBAGENT_DEPTH}")));
    }
    let trajectory: Trajectory = loose::parse(text);
    // A document grows in its middle, so progress is counted over its agent and its steps alone.
    let agent = trajectory.agent.map_or("{}", RawValue::get);
    let sequence: String = [agent].into_iter().chain(steps(&trajectory)).collect();
    let started = header.started;
    let mut sink = Sink::open(job, header, &Input::bytes("", sequence.into_bytes()))?;
    let mut mapper = Mapper::new(sink.id().clone(), started);

    let mut root: BTreeMap<_, _> = loose::members(text).into_iter().collect();
    root.retain(|key, _| !matches!(&**key, "steps" | "subagent_trajectories"));
    let root = serde_json::to_string(&root).map_err(Error::invalid)?;
    let mut prefix = Prefix::default();
    prefix.extend(agent.as_bytes());
    sink.accept(
        job,
        mapper.root(&loose::parse(agent)),
        Source { kind: "trajectory", text: &root, prefix: &prefix },
    )?;
    for text in steps(&trajectory) {
        prefix.extend(text.as_bytes());
        sink.accept(job, mapper.step(loose::parse(text)), Source { kind: "step", text, prefix: &prefix })?;
    }
    sink.release(job)?;

    for (number, text) in (1..).zip(trajectory.subagents.iter().flatten().map(|child| child.get())) {
        let mut header = child_header(sink.id(), &loose::parse(text), number);
        header.started = header.started.or(started);
        import_trajectory(job, header, text, depth + 1)?;
    }
    sink.finish(job)
}

fn child_header(parent: &SessionId, child: &Trajectory<'_>, number: u64) -> Header {
    let mut header = header_of(child, "");
    // Siblings often share a `session_id`, and two that did the same work must still both count.
    if child.trajectory_id.is_empty() {
        header.id = session_id(&format!("agent-{number}.{parent}"));
    }
    Header { parent: Some(Parent::new(parent)), ..header }
}
