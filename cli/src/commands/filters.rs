//! The options that several questions share.

use std::path::PathBuf;
use std::time::Duration;

use sessionlog::Timestamp;
use sessionlog_audit::Scope;
use sessionlog_audit::risks::Risks;
use sessionlog_audit::stats::Prices;

use crate::app::App;
use crate::failure::{Failure, Result};

/// A project and a period.
#[derive(clap::Args)]
pub(super) struct Narrow {
    /// Only this project, as `stats --by project` names it
    #[arg(long, value_name = "NAME")]
    pub(super) project: Option<String>,
    /// Only from this month, day or time on (UTC)
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) since: Option<Timestamp>,
    /// Only through this month, day or time (UTC)
    #[arg(long, value_name = "TIME", value_parser = parse_end)]
    pub(super) until: Option<Timestamp>,
}

impl Narrow {
    /// The named session, or else the whole store.
    pub(super) fn scope(&self, app: &App, session: Option<&str>) -> Result<Scope> {
        if self.until.is_some() && self.since > self.until {
            return Err(Failure::usage("--since is after --until"));
        }
        let scope = app.scope(session)?.period(self.since, self.until);
        Ok(match &self.project {
            Some(name) => scope.project(name)?,
            None => scope,
        })
    }
}

#[derive(clap::Args)]
pub(super) struct PricesFile {
    /// A price table in place of the bundled one, which `stats --show-prices` prints [default: $SESSIONLOG_PRICES]
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
}

impl PricesFile {
    pub(super) fn read(&self) -> Result<Prices> {
        let path = self.prices.clone().or_else(|| from_env("SESSIONLOG_PRICES"));
        Ok(path.map_or_else(|| Ok(Prices::default()), |path| Prices::read(&path))?)
    }
}

#[derive(clap::Args)]
pub(super) struct RisksFile {
    /// More categories of risk, like those that `audit --show-risks` prints [default: $SESSIONLOG_RISKS]
    #[arg(long, value_name = "FILE")]
    risks: Option<PathBuf>,
}

impl RisksFile {
    pub(super) fn read(&self) -> Result<Risks> {
        let path = self.risks.clone().or_else(|| from_env("SESSIONLOG_RISKS"));
        Ok(path.map_or_else(|| Ok(Risks::default()), |path| Risks::with_file(&path))?)
    }
}

fn from_env(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Reads a time in RFC 3339, or the start of a day or a month in UTC.
pub(super) fn parse_time(text: &str) -> Result<Timestamp, String> {
    let time =
        ["", "T00:00:00Z", "-01T00:00:00Z"].iter().find_map(|rest| format!("{text}{rest}").parse().ok());
    time.ok_or_else(|| {
        "give a month such as 2026-01, a day such as 2026-01-31, or a time such as 2026-01-31T09:30:00Z"
            .into()
    })
}

/// The same for the last moment of a day or a month.
fn parse_end(text: &str) -> Result<Timestamp, String> {
    let ends = ["", "-31", "-30", "-29", "-28"].map(|day| format!("{text}{day}T23:59:59Z"));
    match ends.iter().find_map(|end| end.parse::<Timestamp>().ok()) {
        Some(last_second) => Ok(last_second.saturating_add(Duration::from_nanos(999_999_999))),
        None => parse_time(text),
    }
}
