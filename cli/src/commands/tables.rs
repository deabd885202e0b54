use std::path::PathBuf;

use sessionlog_audit::tables::Query;

use super::filters::{Narrow, PricesFile, RisksFile};
use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::grouped;
use crate::terminal::{Table, Watcher};

/// Write flat tables of JSON lines for DuckDB, Spark, Athena and the like
///
/// They are sessions, turns, calls, usage, files and decisions. They hold prompts and commands as they were stored.
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  sessionlog tables -o tables && duckdb -c "SELECT tool, count(*) FROM 'tables/calls.jsonl' GROUP BY ALL""#)]
pub(super) struct Tables {
    /// The folder to write them into
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    narrow: Narrow,
    #[command(flatten)]
    prices: PricesFile,
    #[command(flatten)]
    risks: RisksFile,
}

impl Tables {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let query = Query::new().prices(self.prices.read()?).risks(self.risks.read()?);
        let scope = self.narrow.scope(app, None)?;
        let (row_counts, status) =
            Watcher::over_sessions(|watcher| query.save(&scope, &self.output, watcher))?;
        if app.json {
            app.out.json(&row_counts)?;
            return Ok(status);
        }
        let mut table = Table::new(&[">ROWS", "FILE"]).uncut();
        for (name, count) in row_counts {
            let path = self.output.join(name.name()).with_extension("jsonl");
            table.row([grouped(count).into(), path.to_string_lossy().into()]);
        }
        table.print(&mut app.out)?;
        Ok(status)
    }
}
