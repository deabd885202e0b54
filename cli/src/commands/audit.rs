use std::path::PathBuf;

use sessionlog::permissions::Verdict;
use sessionlog_audit::audit::{Entry, Query, Report, Totals};
use sessionlog_audit::calls::Approval;
use sessionlog_audit::policy::Saving;
use sessionlog_audit::risks::Risks;

use super::filters::{Narrow, RisksFile};
use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::{counted, grouped};
use crate::terminal::{Cell, DIM, Out, Table, Watcher};
use crate::view::{self, NOT_RECORDED, join};

/// Sum up the risky calls and list those with no recorded approval, or try a policy against past calls
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  sessionlog audit fix-ci
  sessionlog audit --risky --since 2026-03
  sessionlog audit --policy policy.toml

A policy:
  mode = "auto"               # or read_only, full_access
  [allow]
  commands = ["git status", "cargo test"]
  read = ["/usr/include"]     # also: write, hosts, tools
  [deny]
  commands = ["git push --force"]
  read = [".env"]"#)]
pub(super) struct Audit {
    /// One session [default: all of them]
    session: Option<String>,
    /// A TOML file of rules, Claude Code's settings.json, or Codex's .rules
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print only the newest N calls of each list; 0 for all. JSON always has all
    #[arg(long, value_name = "N", default_value_t = 30)]
    limit: usize,
    /// List only the calls that deserve a look, by category, whether or not they ran
    #[arg(long)]
    risky: bool,
    #[command(flatten)]
    risks: RisksFile,
    /// Print the bundled categories of risk
    #[arg(long, conflicts_with_all = ["session", "risks", "policy"])]
    show_risks: bool,
    #[command(flatten)]
    narrow: Narrow,
}

impl Audit {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        if self.show_risks {
            app.out.line(Risks::BUNDLED.trim_end())?;
            return Ok(Status::Success);
        }
        let policy = self.policy.as_deref().map(super::policy::read).transpose()?;
        let scope = self.narrow.scope(app, self.session.as_deref())?;
        let query = Query::new().policy(policy).risks(self.risks.read()?).only_risky(self.risky);
        let (report, status) = Watcher::over_sessions(|watcher| query.run(&scope, watcher))?;
        match &report.suggested_rules {
            _ if app.json => app.out.json(&report)?,
            Some(rules) => self.print_policy(&mut app.out, &report.calls, rules)?,
            None if self.risky => self.print_risky(&mut app.out, &report)?,
            None => self.print_approvals(&mut app.out, &report)?,
        }
        Ok(status)
    }

    fn print_approvals(&self, out: &mut Out, report: &Report) -> Result<()> {
        let Totals { calls, approved, denied, not_started, ran_without_approval, .. } = report.totals;
        let counts = [(approved, "approved"), (denied, "denied"), (not_started, "not started")];
        let counts = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", grouped(*count)));
        let unapproved = format!("{} ran with no recorded approval", grouped(ran_without_approval));
        out.line(format_args!("{}: {}.", counted(calls, "call"), join(counts.chain([unapproved]), ", ")))?;
        let mut table = Table::new(&["RISK", ">CALLS", ">RAN", ">WITH NO APPROVAL"]);
        for it in report.risks.iter().filter(|risk| risk.calls > 0) {
            table.row(
                [it.title.clone(), grouped(it.calls), grouped(it.ran), grouped(it.ran_without_approval)]
                    .map(Into::into),
            );
        }
        if report.risks.iter().any(|risk| risk.calls > 0) {
            out.heading("Worth a look (--risky lists them)")?;
            table.print(out)?;
        } else if calls > 0 {
            out.line("None is in a category of risk.")?;
        }
        let (defiant, others): (Vec<_>, Vec<_>) =
            report.calls.iter().partition(|it| it.approval == Approval::Deny);
        self.print_list(out, "Ran despite a recorded deny", &defiant)?;
        self.print_list(out, &format!("Approval {NOT_RECORDED}"), &others)
    }

    fn print_risky(&self, out: &mut Out, report: &Report) -> Result<()> {
        let (risky, all) = (grouped(report.calls.len() as u64), counted(report.totals.calls, "call"));
        out.line(format_args!("In a category of risk: {risky} of {all}."))?;
        for risk in &report.risks {
            let calls: Vec<_> = report.calls.iter().filter(|call| call.risks.contains(&risk.name)).collect();
            self.print_list(out, &risk.title, &calls)?;
        }
        Ok(())
    }

    fn print_policy(&self, out: &mut Out, calls: &[Entry], rules: &[Saving]) -> Result<()> {
        let with = |verdict| {
            calls.iter().filter(|it| it.policy.as_ref().is_some_and(|it| it.verdict == verdict)).collect()
        };
        let [allowed, asked, denied]: [Vec<_>; 3] = [Verdict::Allow, Verdict::Ask, Verdict::Deny].map(with);
        let [allow, ask, deny] = [&allowed, &asked, &denied].map(|calls| grouped(calls.len() as u64));
        let total = counted(calls.len(), "call");
        out.line(format_args!(
            "Of {total}, the policy would have allowed {allow}, asked about {ask} and denied {deny}."
        ))?;
        self.print_list(out, "Denied", &denied)?;
        self.print_list(out, "Asked about", &asked)?;
        self.print_list(out, "Allowed", &allowed)?;
        let mut table = Table::new(&[">PROMPTS", "ADD UNDER [allow]"]).uncut();
        for rule in rules {
            table.row([grouped(rule.prompts).into(), rule.to_toml().into()]);
        }
        if !rules.is_empty() {
            out.heading("Rules that would have saved the most prompts")?;
        }
        Ok(table.print(out)?)
    }

    fn print_list(&self, out: &mut Out, heading: &str, calls: &[&Entry]) -> Result<()> {
        let hidden = if self.limit == 0 { 0 } else { calls.len().saturating_sub(self.limit) };
        match calls.len() - hidden {
            0 => return Ok(()),
            _ if hidden == 0 => out.heading(heading)?,
            shown => out.heading(format_args!("{heading} (the newest {shown}; --limit 0 shows all)"))?,
        }
        let mut table =
            Table::new(&["TIME (UTC)", "SESSION", "CALL", "OUTCOME", "APPROVAL", "TOOL AND SUBJECT"]);
        for it in &calls[hidden..] {
            let session = if self.session.is_none() { it.session_id.as_str() } else { "" };
            let [time, session, call] =
                [&view::time(it.time), session, it.call_id.as_str()].map(|it| Cell::styled(it, DIM));
            table.row([
                time,
                session,
                call,
                it.outcome.words().into(),
                if self.risky { it.approval.as_str() } else { "" }.into(),
                format!("{}: {}", it.tool, it.subject).into(),
            ]);
        }
        Ok(table.print(out)?)
    }
}
