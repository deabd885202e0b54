//! Writes `docs/events.md` from the events' declarations, and checks that the committed page is current.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::Field;
use super::marks::wire_name;
use crate::Kind;
use crate::event::Class;

const INTRODUCTION: &str = "\
# Events

Every event, with its fields, refusals and effect. The page is generated from the declarations in
`projections/src`: run `UPDATE_GOLDEN=1 cargo test -p sessionlog-projections reference` after changing one.

```json
{\"type\":\"goal_set\",\"actor\":{\"kind\":\"user\"},\"payload\":{\"goal_id\":\"g\",\"objective\":\"Ship\"}}
```

Beside `type` and `payload`, an event may have `turn_id`, [`actor`](#actor), [`scope`](#scope), `time` and
`inherited`. Any event is refused as `invalid` if it has an unknown field, lacks a required one or breaks a rule
in its table, or if an id is blank or has white space around it. A session's first event is `session_configured`.
Where an agent is refused, so is an event without an actor. A refusal or a no-op appends nothing.

In JSON a time is an RFC 3339 string, dollars are a decimal number, and a SHA-256 is 64 hex digits. Fields that are
not required default to empty, 0, false or absent, and most are left out of the output while they do. `null` is the same
as leaving a field out, except for a budget in `goal_edited`; so is `\"\"` for an id or word marked *optional*. The tables list
fields in their stored order, and *optional* marks those that are stored with a flag for their presence
([SPEC.md](../SPEC.md)).

## Which events to use

Several families of events can say the same thing. The loop writes the main ones, and a new host should too. The others
are kept for compatibility. They are still accepted and mean the same, and their entries below say so.

| To say that | Main events | Kept for compatibility |
|---|---|---|
";

/// What is said, the main events for it, and those that are kept for compatibility.
const FAMILIES: &[(&str, &[Kind], &[Kind])] = {
    use Kind::*;
    &[
        (
            "the model replied",
            &[AssistantReply],
            &[AssistantCommit, ReasoningDelta, AnthropicThinkingCommitted, OpenaiReasoningCommitted],
        ),
        ("it wants a tool called", &[AssistantReply], &[ToolCallDeclared, ToolCallBatch, ExecutionDeclared]),
        (
            "a person is asked to allow a call, and answers",
            &[PermissionRequested, PermissionResolved],
            &[ExecutionApprovalRequested, ExecutionApprovalResolved],
        ),
        ("a call started", &[ToolExecStart], &[ExecutionStarted]),
        ("the conversation went back", &[HistoryRewoundBefore], &[HistoryRewound]),
    ]
};

const AFTER_FAMILIES: &str = "
A prompt of the kind `tool_confirm` is one more way to ask about a call that is kept for compatibility. Questions and
the other prompts are the main events for what they ask.
";

fn links(kinds: &[Kind]) -> String {
    kinds.iter().map(|kind| format!("[`{kind}`](#{kind})")).collect::<Vec<_>>().join(", ")
}

/// The records met so far, each with its description and table.
#[derive(Default)]
pub(crate) struct Page(BTreeMap<&'static str, String>);

pub(crate) enum Presence {
    Required,
    Optional,
}

impl Presence {
    pub(crate) fn unless_defaulted(read_attribute: &str) -> Self {
        if read_attribute.contains("default") { Self::Optional } else { Self::Required }
    }
}

pub(crate) struct Row(String);

impl Row {
    pub(crate) fn of<T: Field>(
        page: &mut Page,
        name: &'static str,
        need: Presence,
        marks: &[&str],
        doc: &[&str],
    ) -> Self {
        let shape = T::describe(page);
        let required =
            (matches!(need, Presence::Required) && !shape.starts_with("optional")).then_some("required");
        let rules = required.iter().chain(marks).map(|rule| rule.replace('_', " ")).collect::<Vec<_>>();
        Self(format!("| `{}` | {shape} | {} | {} |\n", wire_name(name), rules.join(", "), prose(doc, " ")))
    }
}

impl Page {
    /// Adds a record, and returns a link to it.
    pub(crate) fn record(&mut self, name: &'static str, doc: &[&str], rows: Vec<Row>) -> String {
        let heading =
            if rows.is_empty() { "" } else { "\n| Field | Type | Rules | Meaning |\n|---|---|---|---|\n" };
        let table: String = rows.into_iter().map(|row| row.0).collect();
        self.0.insert(name, format!("{}\n{heading}{table}", prose(doc, "\n")));
        format!("[{name}](#{})", name.to_lowercase())
    }
}

/// A doc comment without rustdoc's links.
pub(super) fn prose(doc: &[&str], separator: &str) -> String {
    doc.iter()
        .map(|line| line.trim())
        .collect::<Vec<_>>()
        .join(separator)
        .replace("[`", "`")
        .replace("`]", "`")
}

fn placement(kind: Kind) -> &'static str {
    match kind.class() {
        Class::Ignorable if kind.name().starts_with("goal_") => {
            "In a session's log or a route's. Ignorable by a release that does not know it."
        }
        _ if kind.name().starts_with("goal_") => "In a session's log or a route's.",
        Class::Session => "Belongs to the session.",
        Class::Attributed => "Belongs to the session, and may name its turn.",
        Class::Request => "Belongs to the session, and needs the `turn_id` that asked.",
        Class::Turn => "Needs `turn_id`.",
        Class::Ephemeral => "Ephemeral: published, never stored. Needs `turn_id`.",
        Class::Ignorable => "Belongs to the session. Ignorable by a release that does not know it.",
        Class::Engine => "Written by the engine only.",
        Class::Route => "In a route's log.",
        Class::Store => "In the store's log.",
        Class::Mail => "In a session's mail.",
    }
}

fn render() -> Result<String, std::fmt::Error> {
    let (mut out, mut nested) = (INTRODUCTION.to_owned(), Page::default());
    crate::Actor::describe(&mut nested);
    crate::Scope::describe(&mut nested);
    for (meaning, main, kept) in FAMILIES {
        writeln!(out, "| {meaning} | {} | {} |", links(main), links(kept))?;
    }
    out += AFTER_FAMILIES;
    let mut area = "";
    for &kind in Kind::ALL {
        let (mut page, name) = (Page::default(), format!("{kind:?}"));
        let module = kind.describe(&mut page);
        if std::mem::replace(&mut area, module) != module {
            writeln!(out, "\n## `sessionlog::{module}`")?;
        }
        let mut body = page.0.remove(name.as_str()).unwrap_or_default();
        if let Some((_, main, _)) = FAMILIES.iter().find(|(.., kept)| kept.contains(&kind)) {
            body = format!("Kept for compatibility: prefer {}.\n\n{body}", links(main));
        }
        write!(
            out,
            "\n### {kind}\n\n`{name}`, kind {}, version {}. {}\n\n{body}",
            kind.number(),
            kind.version(),
            placement(kind)
        )?;
        nested.0.append(&mut page.0);
    }
    writeln!(out, "\n## Nested records")?;
    nested.0.iter().try_for_each(|(name, body)| write!(out, "\n### {name}\n\n{body}"))?;
    Ok(out)
}

#[test]
fn the_reference_page_has_every_event_as_declared() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/events.md");
    let page = render().unwrap();
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let committed = std::fs::read_to_string(path).unwrap();
    for kind in Kind::ALL {
        assert!(committed.contains(&format!("\n### {kind}\n")), "{kind} is missing from docs/events.md");
    }
    assert!(committed == page, "docs/events.md is out of date: run this test with UPDATE_GOLDEN=1");
}

#[test]
fn no_two_kinds_share_a_number_or_a_name() {
    assert!(super::marks::all_distinct(Kind::ALL.iter().map(|kind| kind.number())));
    assert!(super::marks::all_distinct(Kind::ALL.iter().map(|kind| kind.name())));
}
