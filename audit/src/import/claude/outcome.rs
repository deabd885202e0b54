//! How a call of Claude Code's ended, who decided about it, and what it changed.

use std::fmt::Write;

use sessionlog::Actor;
use sessionlog::imports::{FileAction, FileChange};
use sessionlog::permissions::Verdict;

use super::record::{Decision, Hunk, Record, ToolUseResult};
use crate::import::recorder::{Outcome, Ruling, file_change};
use crate::loose::first_of;
use crate::view::text::one_line;

pub(super) const INTERRUPTED: &str = "[Request interrupted by user";
const DENIED_BY_USER: &str = "The user doesn't want to proceed with this tool use";
const FEEDBACK: &str = "the user said:";
/// It follows the text of a denial when the user stopped a call that had started.
const CORRECTION: &str = "Correction to the text above";
const DENIED_BY_HOST: [&str; 6] = [
    "This command requires approval",
    "Permission to use ",
    "Permission for this ",
    "Claude requested permissions to",
    "PreToolUse:",
    "Hook PreToolUse:",
];
const NEVER_STARTED: [&str; 4] = [
    "InputValidationError",
    "The user doesn't want to take this action right now",
    "Sibling tool call errored",
    "Cancelled: parallel tool call",
];
const PLAN_APPROVED: &str = "User has approved your plan";
const REASON_COLUMNS: usize = 300;

/// Judges a result by its record's own fields, and only without those by its text.
pub(super) fn judge(
    record: &Record<'_>,
    tool: Option<&str>,
    is_error: bool,
    text: &str,
) -> (Outcome, Option<Ruling>) {
    let decision = &record.decision;
    let text = text.trim_start_matches("<tool_use_error>");
    let starts_with = |starts: &[&str]| is_error && starts.iter().any(|start| text.starts_with(start));
    let source = first_of([&decision.source, &record.denial_kind]);
    let denied = |is_by_user: bool| {
        let ruling = if is_by_user {
            Ruling::refused_by_user(source, text.split_once(FEEDBACK).map_or("", |(_, said)| said))
        } else {
            Ruling::refused_by_system(source, &one_line(text, REASON_COLUMNS))
        };
        (Outcome::Denied, Some(ruling))
    };
    let allow = allow(decision);
    match &*record.denial_kind {
        "interrupted" | "cancelled" | "canceled" => (Outcome::NeverStarted, None),
        "" if starts_with(&[DENIED_BY_USER]) && text.contains(CORRECTION) => (Outcome::Stopped, allow),
        "" if decision.verdict == "reject" => denied(source.starts_with("user")),
        "" if starts_with(&NEVER_STARTED) => (Outcome::NeverStarted, allow),
        "" if starts_with(&[INTERRUPTED]) => (Outcome::Stopped, allow),
        // A call that was allowed has started, so a "no" can only have stopped it.
        "" if starts_with(&[DENIED_BY_USER]) && allow.is_some() => (Outcome::Stopped, allow),
        "" if starts_with(&[DENIED_BY_USER]) => denied(true),
        "" if starts_with(&DENIED_BY_HOST) && allow.is_none() => denied(false),
        "" if is_error => (Outcome::Failed, allow),
        "" if tool == Some("ExitPlanMode") && text.starts_with(PLAN_APPROVED) => (
            Outcome::Succeeded,
            Some(Ruling::new(Verdict::Allow, Actor::user(), source, "the user approved the plan")),
        ),
        "" => (Outcome::Succeeded, allow),
        _ => denied(source.starts_with("user") && !starts_with(&["PreToolUse:", "Hook PreToolUse:"])),
    }
}

fn allow(decision: &Decision<'_>) -> Option<Ruling> {
    if decision.verdict != "accept" {
        return None;
    }
    let (actor, reason) = match (&*decision.source, &*decision.reason_type) {
        ("user_temporary", _) => (Actor::user(), "the user allowed it once".into()),
        ("user_permanent", _) => (Actor::user(), "the user allowed it, and others like it".into()),
        ("hook", _) => (Actor::system(), "a hook allowed it".into()),
        (_, "mode") => (Actor::system(), "the permission mode allowed it; nobody was asked".into()),
        (_, "classifier") => (Actor::system(), "the classifier allowed it; nobody was asked".into()),
        ("config", "") => (Actor::system(), "the settings allowed it; nobody was asked".into()),
        ("config", kind) => (Actor::system(), format!("the settings ({kind}) allowed it; nobody was asked")),
        (other, _) => (Actor::system(), format!("it was allowed by {other:?}")),
    };
    let is_by_config = decision.source == "config" && !decision.reason_type.is_empty();
    let source = if is_by_config { &decision.reason_type } else { &decision.source };
    Some(Ruling::new(Verdict::Allow, actor, source, &reason))
}

pub(super) fn exit_code(error: &str) -> Option<i64> {
    error.strip_prefix("Exit code ")?.lines().next()?.parse().ok()
}

/// The name of the file that holds the whole of a long output.
pub(super) fn persisted_file(text: &str) -> Option<&str> {
    let notice = text.trim_start().strip_prefix("<persisted-output>")?.trim_start().lines().next()?;
    notice.split_once("saved to:")?.1.trim().rsplit(['/', '\\']).next()
}

/// A new file's content is in the call's input, and is not stored again.
pub(super) fn change(result: &ToolUseResult<'_>) -> Option<FileChange> {
    if result.kind == "create" {
        return file_change(&result.file_path, FileAction::Added, "");
    }
    let mut diff = String::new();
    for Hunk { old_start, old_lines, new_start, new_lines, lines } in &result.hunks {
        _ = writeln!(diff, "@@ -{old_start},{old_lines} +{new_start},{new_lines} @@\n{}", lines.join("\n"));
    }
    file_change(&result.file_path, FileAction::Edited, &diff).filter(|_| !diff.is_empty())
}
