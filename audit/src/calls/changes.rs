//! The changes to files that a call's input spells out.

use std::time::Duration;

use sessionlog::imports::{FileAction, FileChange};
use similar::{ChangeTag, TextDiff};

use super::tools::{self, Tool, absolute};
use crate::loose::{self, Members};

/// After this long a diff is finished coarsely, so that two large texts cannot stall a report.
const DIFF_TIME: Duration = Duration::from_millis(200);
/// What the agents' tools call the text before an edit, the text after it, and a whole file.
const OLD_KEYS: [&str; 4] = ["old_string", "oldString", "old_str", "oldText"];
const NEW_KEYS: [&str; 5] = ["new_string", "newString", "new_str", "newText", "new_source"];
const CONTENT_KEYS: [&str; 2] = ["content", "file_text"];

/// What a call changed, with full paths: as the recording shows it, or else as its input says.
pub(super) fn of_call(tool: &str, input: &str, base: &str, mut recorded: Vec<FileChange>) -> Vec<FileChange> {
    if recorded.is_empty() {
        recorded = of_input(tool, input);
    } else if let [only] = &mut recorded[..]
        && only.diff.is_empty()
        && let Some(given) = of_input(tool, input).pop()
    {
        only.diff = given.diff;
    }
    for change in &mut recorded {
        change.path = absolute(&change.path, base);
    }
    recorded
}

fn of_input(tool: &str, input: &str) -> Vec<FileChange> {
    let Some(tool @ (Tool::Shell | Tool::Patch | Tool::Write | Tool::Editor)) = Tool::named(tool) else {
        return Vec::new();
    };
    let fields: tools::Input = loose::parse(input);
    if tool == Tool::Shell || fields.file().is_empty() {
        return of_patch(fields.patch(tool, input).unwrap_or(""));
    } else if fields.is_view() {
        return Vec::new();
    }
    let members: Members = loose::parse(input);
    let text = |members: &Members<'_>, keys: &[&str]| {
        keys.iter().find(|key| members.has(key)).map(|key| members.text(key).into_owned())
    };
    let edit = |members: &Members<'_>| {
        Some(diff(&text(members, &OLD_KEYS).unwrap_or_default(), &text(members, &NEW_KEYS)?))
    };
    let change = match text(&members, &CONTENT_KEYS) {
        Some(content) => FileChange::new(fields.file(), FileAction::Added).diff(diff("", &content)),
        None => {
            let edits: Vec<Members> = members.read("edits");
            let hunks: String = edits.iter().chain([&members]).filter_map(edit).collect();
            FileChange::new(fields.file(), FileAction::Edited).diff(hunks)
        }
    };
    vec![change]
}

/// Reads a patch in Codex's format, whose hunks are those of a unified diff without line numbers.
pub(super) fn of_patch(patch: &str) -> Vec<FileChange> {
    const HEADINGS: [(&str, FileAction); 4] = [
        ("*** Add File: ", FileAction::Added),
        ("*** Update File: ", FileAction::Edited),
        ("*** Delete File: ", FileAction::Deleted),
        ("*** Move to: ", FileAction::Added),
    ];
    let mut changes: Vec<FileChange> = Vec::new();
    for line in patch.lines().take_while(|line| *line != "*** End Patch") {
        let heading =
            HEADINGS.iter().find_map(|(start, action)| Some((line.strip_prefix(start)?.trim(), *action)));
        match (heading, changes.last_mut()) {
            (Some((path, action)), last) => {
                if let Some(moved) = last.filter(|_| line.starts_with("*** Move")) {
                    moved.action = FileAction::Deleted;
                }
                changes.push(FileChange::new(path, action));
            }
            (None, Some(last)) if !line.starts_with("***") => last.diff.extend([line, "\n"]),
            _ => {}
        }
    }
    changes
}

/// One hunk, without line numbers, since an edit does not say where in the file it is.
pub(crate) fn diff(old: &str, new: &str) -> String {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let mut hunk = String::from("@@\n");
    for change in TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new).iter_all_changes() {
        let sign = match change.tag() {
            ChangeTag::Equal => " ",
            ChangeTag::Delete => "-",
            ChangeTag::Insert => "+",
        };
        hunk.extend([sign, change.value(), "\n"]);
    }
    hunk
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_edit_gives_its_diff() {
        use FileAction::*;
        let cases = [
            (
                "Edit",
                r#"{"file_path":"a","old_string":"x\ny","new_string":"x\nz"}"#,
                vec![("/w/a", Edited, "@@\n x\n-y\n+z\n")],
            ),
            (
                "edit",
                r#"{"path":"/a","edits":[{"oldText":"1","newText":""}]}"#,
                vec![("/a", Edited, "@@\n-1\n")],
            ),
            ("create", r#"{"path":"a","file_text":"1\n"}"#, vec![("/w/a", Added, "@@\n+1\n")]),
            (
                "shell",
                r#"{"command":"apply_patch <<E\n*** Begin Patch\n*** Update File: a\n*** Move to: b\n-1\n*** End Patch\nE"}"#,
                vec![("/w/a", Deleted, ""), ("/w/b", Added, "-1\n")],
            ),
            ("str_replace_editor", r#"{"command":"view","path":"a"}"#, vec![]),
        ];
        for (tool, input, expected) in cases {
            let changes = of_call(tool, input, "/w", Vec::new());
            assert_eq!(
                changes.iter().map(|it| (&*it.path, it.action, &*it.diff)).collect::<Vec<_>>(),
                expected
            );
        }
    }
}
