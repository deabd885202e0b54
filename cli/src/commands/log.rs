use std::io::{self, Write};

use anstyle::Style;
use sessionlog::{Event, Filter, Kind, Seq};

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::{one_line, width};
use crate::terminal::{ACCENT, BAD, BOLD, DIM, GOOD, Out, PLAIN, WARN};
use crate::view::row::{Group, Row, RowPart, TextKind};
use crate::view::rows::{Rows, is_bookkeeping};
use crate::view::{day_and_time, join};

const TITLE_COLUMNS: usize = 20;
/// The width of the sequence and the time before the title, with their gaps.
const MARGIN_COLUMNS: usize = 16;
const TEXT_COLUMN: usize = MARGIN_COLUMNS + TITLE_COLUMNS + 1;
const MIN_TEXT_COLUMNS: usize = 40;

/// Show a session's timeline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionlog log fix-ci --full
  sessionlog log fix-ci --type call_authorized --follow
  sessionlog log fix-ci --json | sessionlog append copy")]
pub(super) struct Log {
    /// The session
    session: String,
    /// Start after event N
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(i64).range(-1..))]
    after: Option<i64>,
    /// Show only events of this type; may be repeated
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    kinds: Vec<Kind>,
    /// Keep printing events as they are written
    #[arg(long, short)]
    follow: bool,
    /// Include usage reports and import records, as --json always does
    #[arg(long)]
    all: bool,
    /// Show all of each text, not only its start
    #[arg(long)]
    full: bool,
}

impl Log {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let session = app.open(&self.session)?;
        let mut filter = Filter::new().after(self.after.and_then(|after| after.try_into().ok()).map(Seq));
        if !self.kinds.is_empty() {
            filter = filter.only(self.kinds.iter().copied());
        } else if !self.all && !app.json {
            filter = filter.exclude(Kind::ALL.iter().copied().filter(|&kind| is_bookkeeping(kind)));
        }
        let events: Box<dyn Iterator<Item = _>> = match self.follow {
            true => Box::new(app.reading()?.watch(session.id(), filter)?),
            false => Box::new(session.replay(filter)?),
        };
        let mut timeline = Timeline { rows: Rows::new(session.id()), day: String::new(), is_full: self.full };
        for event in events {
            let event = event?;
            if app.json {
                writeln!(app.out.raw(), "{}", event.to_json(session.id())?)?;
            } else if self.full {
                timeline.print(&mut app.out, &crate::view::with_whole_output(event, &session)?)?;
            } else {
                timeline.print(&mut app.out, &event)?;
            }
            if self.follow {
                app.out.flush()?;
            }
        }
        Ok(Status::Success)
    }
}

struct Timeline {
    rows: Rows,
    day: String,
    is_full: bool,
}

impl Timeline {
    fn print(&mut self, out: &mut Out, event: &Event) -> io::Result<()> {
        let (day, time) = day_and_time(event.time);
        if self.day != day {
            out.paint(
                DIM,
                format_args!("{:>5}  {day} {}\n", "", if time.is_empty() { "time" } else { "UTC" }),
            )?;
            self.day = day;
        }
        let row = self.rows.describe(event);
        let title = one_line(&row.title, 60);
        out.paint(
            DIM,
            format_args!("{:>5}{} {time} ", event.sequence, if event.inherited { '^' } else { ' ' }),
        )?;
        out.paint(title_style(&row), &title)?;
        if row.parts.is_empty() && row.note.is_empty() {
            return out.line("");
        }
        match TITLE_COLUMNS.checked_sub(width(&title)) {
            Some(spare) => out.paint(PLAIN, " ".repeat(spare + 1))?,
            None if self.is_full && row.note.is_empty() => {}
            // A long title gets a line of its own, so that the text stays in its column.
            None => out.paint(PLAIN, format_args!("\n{:TEXT_COLUMN$}", ""))?,
        }
        let room = out.columns().saturating_sub(TEXT_COLUMN).max(MIN_TEXT_COLUMNS);
        if self.is_full { print_whole(out, &row) } else { print_start(out, &row, room) }
    }
}

fn title_style(row: &Row) -> Style {
    match row.group {
        _ if row.failed => BAD,
        Group::User => BOLD,
        Group::Assistant => ACCENT,
        Group::Tool => PLAIN,
        Group::Permission => WARN,
        Group::Plan => GOOD,
        Group::Other => DIM,
    }
}

fn part_style(row: &Row, part: &RowPart) -> Style {
    let is_aside = row.group == Group::Other || matches!(part.kind, TextKind::Reasoning | TextKind::Code);
    if is_aside { DIM } else { PLAIN }
}

fn label(part: &RowPart) -> String {
    match part.kind {
        TextKind::Call if part.text.is_empty() => part.label.clone(),
        TextKind::Call => format!("{}:", part.label),
        TextKind::Reasoning => "(thinking)".into(),
        TextKind::Text | TextKind::Code => String::new(),
    }
}

/// A line for each part. A call's id is never cut, because `why` needs it.
fn print_start(out: &mut Out, row: &Row, room: usize) -> io::Result<()> {
    if row.parts.is_empty() {
        out.paint(if row.group == Group::Other { DIM } else { PLAIN }, one_line(&row.note, room))?;
        return out.line("");
    }
    for (index, part) in row.parts.iter().enumerate() {
        let note = one_line(if index == 0 { &row.note } else { "" }, room / 2);
        let id = one_line(&part.call_id, 200);
        let taken = [&note, &id].iter().filter(|it| !it.is_empty()).map(|it| width(it) + 2).sum();
        let text = match part.kind {
            TextKind::Call => join(part.text.lines().take(room).map(|line| one_line(line, room)), " · "),
            _ => one_line(&part.text, room),
        };
        let text = join([label(part), text], " ");
        let text = one_line(&text, room.saturating_sub(taken).max(MIN_TEXT_COLUMNS / 2));
        out.paint(PLAIN, " ".repeat(if index == 0 { 0 } else { TEXT_COLUMN }))?;
        out.paint(PLAIN, if note.is_empty() { note } else { note + ": " })?;
        out.paint(part_style(row, part), text)?;
        out.paint(DIM, if id.is_empty() { id } else { format!("  {id}") })?;
        out.line("")?;
    }
    Ok(())
}

fn print_whole(out: &mut Out, row: &Row) -> io::Result<()> {
    out.line(one_line(&row.note, row.note.len()))?;
    for part in &row.parts {
        for line in join([&join([&label(part), &part.call_id], " "), &part.text], "\n").lines() {
            out.paint(part_style(row, part), format_args!("{:MARGIN_COLUMNS$}│ {line}", ""))?;
            out.line("")?;
        }
    }
    Ok(())
}
