use std::cmp::Reverse;
use std::collections::BTreeMap;

use indicatif::HumanBytes;
use sessionlog::usage::Tally;
use sessionlog_audit::stats::{self, Figures, Prices, Query, Report, ToolStats};

use super::filters::{Narrow, PricesFile};
use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::text::grouped;
use crate::terminal::{BOLD, Cell, Out, PLAIN, Table, Watcher};
use crate::view::{join, totals};

/// Count calls, tokens, cost and disk
///
/// History that a fork or a resumed session repeats is counted once. COST is what was recorded, and ESTIMATE is all
/// tokens at list prices.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionlog stats --since 2026-03 --until 2026-03 --by project
  sessionlog stats --by month --by model
  sessionlog stats fix-ci --by tool")]
pub(super) struct Stats {
    /// One session [default: all of them]
    session: Option<String>,
    /// What to group by; may be repeated
    #[arg(long, value_enum, default_value = "session", value_delimiter = ',')]
    by: Vec<By>,
    #[command(flatten)]
    narrow: Narrow,
    #[command(flatten)]
    prices: PricesFile,
    /// Print the bundled price table
    #[arg(long, conflicts_with_all = ["session", "prices"])]
    show_prices: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Session,
    Project,
    Model,
    Tool,
    /// In UTC
    Day,
    /// In UTC
    Month,
}

impl By {
    /// The library's name for it, and its heading.
    fn column(self) -> Option<(stats::By, &'static str)> {
        match self {
            Self::Project => Some((stats::By::Project, "PROJECT")),
            Self::Model => Some((stats::By::Model, "MODEL")),
            Self::Day => Some((stats::By::Day, "DAY")),
            Self::Month => Some((stats::By::Month, "MONTH")),
            Self::Session | Self::Tool => None,
        }
    }
}

impl Stats {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        if self.show_prices {
            app.out.line(Prices::BUNDLED.trim_end())?;
            return Ok(Status::Success);
        }
        let columns: Vec<_> = self.by.iter().filter_map(|by| by.column()).collect();
        let mut query =
            columns.iter().fold(Query::new().prices(self.prices.read()?), |query, (by, _)| query.by(*by));
        if self.by.contains(&By::Tool) {
            query = query.by(stats::By::Tool);
        }
        let scope = self.narrow.scope(app, self.session.as_deref())?;
        let (report, status) = Watcher::over_sessions(|watcher| query.run(&scope, watcher))?;
        let out = &mut app.out;
        if app.json {
            return out.json(&report).map(|()| status).map_err(Failure::from);
        }
        if report.sessions.is_empty() {
            crate::terminal::note("no session matches, or none used anything in that period");
        }
        let tables = [
            self.by.contains(&By::Session).then(|| sessions_table(&report)),
            (!columns.is_empty()).then(|| groups_table(&report, &columns)),
            report.tools.as_ref().map(tools_table),
        ];
        for (index, table) in tables.iter().flatten().enumerate() {
            if index > 0 {
                out.line("")?;
            }
            table.print(out)?;
        }
        if self.by != [By::Tool] {
            print_footnotes(out, &report)?;
        }
        Ok(status)
    }
}

const FIGURES: [&str; 7] =
    [">CALLS", ">INPUT", ">OUTPUT", ">CACHE READ", ">CACHE WRITE", ">COST", ">ESTIMATE"];

fn figures(figures: &Figures) -> impl Iterator<Item = String> + use<> {
    let Tally {
        tool_calls, uncached_input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, ..
    } = figures.tally;
    let counts = [tool_calls, uncached_input_tokens, output_tokens, cache_read_tokens, cache_write_tokens];
    counts
        .into_iter()
        .map(grouped)
        .chain([totals::dollars(&figures.tally), totals::money(figures.estimated_cost)])
}

fn sessions_table(report: &Report) -> Table {
    let mut table = Table::new(&[&["SESSION"][..], &FIGURES, &[">DISK"]].concat());
    let mut row = |name: &str, own, disk_bytes, style| {
        let cells =
            [name.to_owned()].into_iter().chain(figures(own)).chain([HumanBytes(disk_bytes).to_string()]);
        table.row(cells.map(|text| Cell::styled(text, style)));
    };
    for session in &report.sessions {
        row(session.session_id.as_str(), &session.own, session.disk_bytes, PLAIN);
    }
    if report.sessions.len() != 1 {
        row("total", &report.total, report.sessions.iter().map(|it| it.disk_bytes).sum(), BOLD);
    }
    table
}

fn groups_table(report: &Report, columns: &[(stats::By, &'static str)]) -> Table {
    let headings: Vec<_> = columns.iter().map(|(_, heading)| *heading).chain(FIGURES).collect();
    let mut table = Table::new(&headings);
    for group in &report.groups {
        let names = columns.iter().map(|(by, _)| group.key[by].clone());
        table.row(names.chain(figures(&group.figures)).map(Cell::from));
    }
    let names = (0..columns.len()).map(|index| if index == 0 { "total" } else { "" }.to_owned());
    table.row(names.chain(figures(&report.total)).map(|text| Cell::styled(text, BOLD)));
    table
}

fn tools_table(tools: &BTreeMap<String, ToolStats>) -> Table {
    let mut table = Table::new(&["TOOL", ">CALLS", ">FAILED", ">OF THOSE DENIED"]);
    let mut tools: Vec<_> = tools.iter().collect();
    tools.sort_by_key(|(_, stats)| Reverse(stats.tool_calls));
    for (tool, it) in tools {
        table.row(
            [tool.clone(), grouped(it.tool_calls), grouped(it.failed), grouped(it.denied)].map(Into::into),
        );
    }
    table
}

fn print_footnotes(out: &mut Out, report: &Report) -> Result<()> {
    let mut inherited = Tally::default();
    report.sessions.iter().for_each(|session| inherited += session.inherited.tally);
    let mut notes = Vec::new();
    if inherited != Tally::default() {
        notes.push(format!("Inherited, and not counted again: {}", totals::in_words(&inherited)));
    }
    let Tally { priced_calls, model_calls, .. } = report.total.tally;
    if (1..model_calls).contains(&priced_calls) {
        notes.push(format!(
            "Cost was recorded for {} of {} model calls.",
            grouped(priced_calls),
            grouped(model_calls)
        ));
    }
    if report.total.estimated_cost.is_some() {
        notes.push(format!(
            "The estimate is at the list prices of {}, whatever was billed.",
            report.prices_date
        ));
    }
    if !report.unpriced_models.is_empty() {
        notes.push(format!(
            "No price, so not in the estimate: {}. See --prices.",
            join(&report.unpriced_models, ", ")
        ));
    }
    if !notes.is_empty() {
        out.line(format_args!("\n{}", notes.join("\n")))?;
    }
    Ok(())
}
