//! ATIF trajectories. Each is one JSON document, so it is read into memory whole.

mod mapper;
mod record;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::value::RawValue;
use sessionlog::SessionId;
use sessionlog::session::Parent;

use self::mapper::Mapper;
use self::record::{Agent as AgentInfo, Step, Trajectory};
use super::agent::{Agent, Growth, Profile};
use super::header::{Header, session_id};
use super::input::{Input, Prefix};
use super::job::Job;
use super::jsonl;
use super::ledger::Place;
use super::recorder::parse_time;
use super::sink::{Sink, Source};
use crate::calls::tools::Tool;
use crate::lines::is_filler;
use crate::loose::{self, Members, first_of};
use crate::{Error, Result};

const MAX_SUBAGENT_DEPTH: usize = sessionlog::MAX_NESTING;

static PROFILE: Profile = Profile {
    name: "atif",
    revision: 2,
    newest_version: "1.8",
    growth: Growth::AppendedSteps,
    has_unmarked_copies: false,
    // Those of Terminus, OpenHands and Hermes.
    tools: &[
        ("bash_command", Tool::Shell),
        ("execute_bash", Tool::Shell),
        ("terminal", Tool::Shell),
        ("read_file", Tool::Read),
        ("search_files", Tool::Search),
        ("write_file", Tool::Write),
        ("patch", Tool::Patch),
        ("str_replace_editor", Tool::Editor),
    ],
    known_shapes: &[],
};

pub(super) struct Atif;

impl Agent for Atif {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn recognises(&self, record: &Members<'_>) -> bool {
        // The version has a default, so a document may leave it out.
        let has_steps = || loose::find(record.get("steps").unwrap_or(""), &["0", "source"]).is_some();
        record.text("schema_version").starts_with("ATIF-") || (record.has("agent") && has_steps())
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    fn header(&self, input: &Input) -> Result<Header> {
        let text = read_document(input)?;
        let trajectory: Trajectory = loose::parse(&text);
        let results = steps(&trajectory).flat_map(|step| loose::parse::<Step>(step).observation.results);
        let paths = results.flat_map(|result| result.subagents).map(|reference| reference.path);
        let paths = paths.chain([trajectory.continued_in.clone()]).filter(|path| !path.is_empty());
        Ok(Header { references: paths.map(Into::into).collect(), ..header_of(&trajectory, &input.stem()) })
    }

    fn import(&self, job: &mut Job<'_>, header: Header, input: &Input) -> Result<()> {
        import_trajectory(job, header, &read_document(input)?, 0)
    }
}

/// Whether text that is not valid JSON says that it is a trajectory.
pub(super) fn has_version_marker(text: &str) -> bool {
    let mut after_keys = text.split("\"schema_version\"").skip(1);
    after_keys.any(|rest| rest.trim_start_matches([' ', ':']).starts_with("\"ATIF-"))
}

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
    let agent: AgentInfo = loose::read(trajectory.agent);
    let name = first_of([&trajectory.trajectory_id, &trajectory.session_id]);
    Header {
        workspace: first_of([&agent.extra.cwd].into_iter().chain(&agent.extra.cwds)).into(),
        started: steps(trajectory).find_map(|step| parse_time(&loose::parse::<Step>(step).timestamp)),
        agent_version: trajectory.schema_version.to_string(),
        ..Header::new(if name.is_empty() { fallback_name } else { name })
    }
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
    let mut mapper = Mapper::new(sink.header());

    let mut root: BTreeMap<_, _> = loose::members(text).into_iter().collect();
    root.retain(|key, _| !matches!(&**key, "steps" | "subagent_trajectories"));
    let root = serde_json::to_string(&root).map_err(Error::invalid)?;
    let mut prefix = Prefix::default();
    prefix.extend(agent.as_bytes());
    sink.accept(
        job,
        mapper.root(&loose::parse(agent)),
        Source { kind: "trajectory", text: &root, place: Place::Through(&prefix) },
    )?;
    for text in steps(&trajectory) {
        prefix.extend(text.as_bytes());
        sink.accept(
            job,
            mapper.step(loose::parse(text)),
            Source { kind: "step", text, place: Place::Through(&prefix) },
        )?;
    }
    sink.release(job)?;

    for (number, text) in (1..).zip(trajectory.subagents.iter().flatten().map(|child| child.get())) {
        let mut header = child_header(sink.first_id(), &loose::parse(text), number);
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
