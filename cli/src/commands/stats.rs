use std::cmp::Reverse;
use std::collections::BTreeMap;

use indicatif::HumanBytes;
use sessionlog::usage::Tally;
use sessionlog_audit::stats::{self, Figures, Query, Report, ToolStats};

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::grouped;
use crate::terminal::{BOLD, Cell, Out, PLAIN, Table, Watcher};
use crate::view::totals;

/// Count calls, tokens, cost and disk
///
/// History that a fork or a resumed session repeats is counted once. Cost is shown only where it was recorded.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sessionlog stats --by day\n  sessionlog stats fix-ci --by tool")]
pub(super) struct Stats {
    /// One session [default: all of them]
    session: Option<String>,
    /// What to group by
    #[arg(long, value_enum, default_value_t = By::Session)]
    by: By,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Session,
    Model,
    Tool,
    /// In UTC
    Day,
}

impl Stats {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let query = match self.by {
            By::Session => Query::new(),
            By::Model => Query::new().by(stats::By::Model),
            By::Tool => Query::new().by(stats::By::Tool),
            By::Day => Query::new().by(stats::By::Day),
        };
        let scope = app.scope(self.session.as_deref())?;
        let (report, status) = Watcher::over_sessions(|watcher| query.run(&scope, watcher))?;
        let out = &mut app.out;
        match (report.models.as_ref(), report.days.as_ref(), report.tools.as_ref()) {
            _ if app.json => out.json(&report)?,
            (Some(models), _, _) => print_groups(out, &report, "MODEL", models)?,
            (_, Some(days), _) => print_groups(out, &report, "DAY", days)?,
            (_, _, Some(tools)) => print_tools(out, tools)?,
            _ => print_sessions(out, &report)?,
        }
        Ok(status)
    }
}

const FIGURES: [&str; 6] = [">CALLS", ">INPUT", ">OUTPUT", ">CACHE READ", ">CACHE WRITE", ">COST"];

fn figures(tally: &Tally) -> impl Iterator<Item = String> {
    let Tally {
        tool_calls, uncached_input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, ..
    } = *tally;
    let counts = [tool_calls, uncached_input_tokens, output_tokens, cache_read_tokens, cache_write_tokens];
    counts.into_iter().map(grouped).chain([totals::dollars(tally)])
}

fn print_sessions(out: &mut Out, report: &Report) -> Result<()> {
    let mut table = Table::new(&[&["SESSION"][..], &FIGURES, &[">DISK"]].concat());
    let mut row = |name: &str, tally, disk_bytes, style| {
        let cells =
            [name.to_owned()].into_iter().chain(figures(tally)).chain([HumanBytes(disk_bytes).to_string()]);
        table.row(cells.map(|text| Cell::styled(text, style)));
    };
    report.sessions.iter().for_each(|it| row(it.session_id.as_str(), &it.own.tally, it.disk_bytes, PLAIN));
    if report.sessions.len() != 1 {
        row("total", &report.total.tally, report.sessions.iter().map(|it| it.disk_bytes).sum(), BOLD);
    }
    table.print(out)?;
    print_footnotes(out, report)
}

fn print_groups(
    out: &mut Out,
    report: &Report,
    heading: &'static str,
    groups: &BTreeMap<String, Figures>,
) -> Result<()> {
    let mut table = Table::new(&[&[heading][..], &FIGURES].concat());
    let rows = groups.iter().map(|(name, it)| (&**name, &it.tally, PLAIN));
    for (name, tally, style) in rows.chain([("total", &report.total.tally, BOLD)]) {
        table.row([name.to_owned()].into_iter().chain(figures(tally)).map(|text| Cell::styled(text, style)));
    }
    table.print(out)?;
    print_footnotes(out, report)
}

fn print_tools(out: &mut Out, tools: &BTreeMap<String, ToolStats>) -> Result<()> {
    let mut table = Table::new(&["TOOL", ">CALLS", ">FAILED", ">OF THOSE DENIED"]);
    let mut tools: Vec<_> = tools.iter().collect();
    tools.sort_by_key(|(_, stats)| Reverse(stats.tool_calls));
    for (tool, it) in tools {
        table.row(
            [tool.clone(), grouped(it.tool_calls), grouped(it.failed), grouped(it.denied)].map(Into::into),
        );
    }
    Ok(table.print(out)?)
}

fn print_footnotes(out: &mut Out, report: &Report) -> Result<()> {
    let mut inherited = Tally::default();
    report.sessions.iter().for_each(|session| inherited += session.inherited.tally);
    if inherited != Tally::default() {
        out.line(format_args!("\nInherited, and not counted again: {}", totals::in_words(&inherited)))?;
    }
    let Tally { priced_calls, model_calls, .. } = report.total.tally;
    if (1..model_calls).contains(&priced_calls) {
        out.line(format_args!(
            "Cost was recorded for {} of {} model calls.",
            grouped(priced_calls),
            grouped(model_calls)
        ))?;
    }
    Ok(())
}
