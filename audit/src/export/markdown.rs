//! The conversation as Markdown. Stored text goes into fenced blocks or is escaped, so that it can
//! never become a link, an image or HTML.

use std::io::Write;

use sessionlog::SessionState;

use super::Export;
use crate::view::items::Section;
use crate::view::row::TextKind;
use crate::view::rows::{Rows, is_bookkeeping};
use crate::view::text::harmless;
use crate::view::{self, join, totals};
use crate::{Error, Result};

pub(crate) fn write(export: &Export, state: &SessionState, out: &mut dyn Write) -> Result<()> {
    // Reading the session fails with the store's errors, so one of I/O comes from `out`.
    write_all(export, state, out).map_err(|error| match error {
        Error::Read(error) => Error::Write(error),
        other => other,
    })
}

fn write_all(export: &Export, state: &SessionState, out: &mut dyn Write) -> Result<()> {
    let inline = |text: &str| escaped(&export.options.masked(text.into()));
    writeln!(out, "# {}\n", inline(state.summary().display_title()))?;
    let facts = [
        ("Session", export.reader.id().to_string()),
        ("Workspace", state.settings.workspace_root.clone()),
        ("Model", state.settings.model.clone()),
        ("Started", view::time_in_utc(state.catalog.created_at)),
        ("Usage", totals::in_words(&state.usage.own)),
    ];
    for (label, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
        writeln!(out, "- **{label}:** {}", inline(value))?;
    }
    writeln!(out, "- **Digest:** `{}:{}`", export.through, export.digest()?)?;
    if export.options.redactor.is_some() {
        writeln!(out, "- Secrets are masked in this copy. The digest is that of the stored session.")?;
    }
    for section in Section::ALL {
        for (index, (_, item)) in section.items(state).iter().enumerate() {
            if index == 0 {
                writeln!(out, "\n## {}\n", section.title())?;
            }
            writeln!(out, "- {}", inline(&join([item.status, &item.text, &item.detail], " · ")))?;
        }
    }
    writeln!(out, "\n## Timeline")?;
    let mut rows = Rows::new(export.reader.id());
    for event in export.events()? {
        let event = event?;
        if is_bookkeeping(event.kind()) {
            continue;
        }
        let row = export.masked_row(rows.describe(&event));
        let heading = join(
            [&*row.note, &view::time(event.time), if event.inherited { "inherited" } else { "" }],
            " · ",
        );
        writeln!(out, "\n**{} {}** · {}", event.sequence, escaped(&row.title), escaped(&heading))?;
        for part in &row.parts {
            match part.kind {
                TextKind::Call => writeln!(out, "\nCalls {}:", escaped(&part.label))?,
                TextKind::Reasoning => writeln!(out, "\nReasoning:")?,
                TextKind::Text | TextKind::Code => {}
            }
            writeln!(out, "\n{}", fenced(&part.text))?;
        }
    }
    Ok(())
}

/// Text for one line, with all that Markdown or its usual extensions could act on escaped.
fn escaped(text: &str) -> String {
    let mut safe = String::new();
    let line = join(harmless(text).split_whitespace(), " ");
    for (index, c) in line.char_indices() {
        let (before, after) = line.split_at(index);
        let starts_link = after.starts_with("://") || c == '.' && before.ends_with("www");
        match c {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            _ if starts_link || "\\`*_[]#!|~$@".contains(c) => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe
}

/// A block whose fence is longer than any run of backticks inside it.
fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", harmless(text).trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_text_cannot_become_markup() {
        assert_eq!(escaped("![a](http://b)\n# <i>"), r"\!\[a\](http\://b) \# &lt;i&gt;");
        assert_eq!(fenced("a\n````\n<b>\r"), "`````text\na\n````\n<b>␍\n`````");
    }
}
