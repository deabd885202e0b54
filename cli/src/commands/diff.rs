use sessionlog::{Reader, Seq};
use sessionlog_audit::diff::{self, Difference, Report};

use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::text::{counted, one_line};
use crate::terminal::{BAD, GOOD, Out};
use crate::view::join;
use crate::view::rows::Rows;

/// Show where two histories part, and how their goals, tasks and grants differ
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sessionlog diff fix-ci@40 fix-ci\n  sessionlog diff fix-ci fix-ci-retry"
)]
pub(super) struct Diff {
    /// A session, up to its end or to event N
    #[arg(value_name = "SESSION[@N]")]
    left: String,
    /// Another, or the same at another point
    #[arg(value_name = "SESSION[@N]")]
    right: String,
}

fn open(app: &App, name: &str) -> Result<(Reader, Option<Seq>)> {
    let Some((name, at)) = name.split_once('@') else { return Ok((app.open(name)?, None)) };
    let at =
        at.parse().map_err(|_| Failure::usage(format!("{name}@{at}: after @ comes an event's number")))?;
    Ok((app.open(name)?, Some(Seq(at))))
}

impl Diff {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let ((left, left_at), (right, right_at)) = (open(app, &self.left)?, open(app, &self.right)?);
        let report = diff::compare(&left, left_at, &right, right_at)?;
        if app.json {
            app.out.json(&report)?;
        } else {
            print_parting(&mut app.out, &report)?;
            print_differences(&mut app.out, &report.differences)?;
        }
        Ok(Status::Success)
    }
}

const MARKS: [(char, anstyle::Style); 2] = [('-', BAD), ('+', GOOD)];

fn print_parting(out: &mut Out, report: &Report) -> Result<()> {
    let common = counted(report.common_events, "event");
    match (&report.left.next_event, &report.right.next_event) {
        (None, None) => out.line(format_args!("The histories are the same: {common}."))?,
        _ => out.line(format_args!("They share {common}, and part at #{}.", report.common_events))?,
    }
    for (point, (mark, style)) in [&report.left, &report.right].into_iter().zip(MARKS) {
        let goes_on = point.next_event.as_ref().map_or("ends there".into(), |event| {
            let row = Rows::new(&point.session_id).describe(event);
            format!(
                "goes on with {}",
                join([&row.title, &row.note].into_iter().chain(row.parts.first().map(|it| &it.text)), ": ")
            )
        });
        let line =
            format!("{mark} {}@{} {goes_on}", point.session_id, point.last_sequence.unwrap_or_default());
        out.paint(style, one_line(&line, out.columns()))?;
        out.line("")?;
    }
    Ok(())
}

fn print_differences(out: &mut Out, differences: &[Difference]) -> Result<()> {
    for section in differences.chunk_by(|a, b| a.section == b.section) {
        out.heading(section[0].section)?;
        for Difference { id, left, right, .. } in section {
            for (text, (mark, style)) in [left, right].into_iter().zip(MARKS) {
                if let Some(text) = text {
                    out.paint(style, one_line(&format!("{mark} {id}: {text}"), out.columns()))?;
                    out.line("")?;
                }
            }
        }
    }
    Ok(())
}
