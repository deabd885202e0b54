use sessionlog_audit::calls::{self, Call, Cancellation, Decision};

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::text::one_line;
use crate::terminal::{DIM, Out, verdict_style};
use crate::view::{self, NOT_RECORDED, join};

const EXCERPT_COLUMNS: usize = 400;

/// Explain one call: the request, the rule, who granted it and when, and the outcome
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sessionlog why fix-ci call_7")]
pub(super) struct Why {
    /// The session
    session: String,
    /// The call, as `log` and `audit` show it
    call_id: String,
}

impl Why {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let session = app.open(&self.session)?;
        let calls = calls::find(&session, &self.call_id)?;
        for (index, call) in calls.iter().enumerate() {
            if app.json {
                app.out.json(call)?;
                continue;
            } else if index > 0 {
                app.out.line("")?;
            }
            print(&mut app.out, call)?;
            app.out.field("Result", one_line(&calls::result_text(&session, call)?, EXCERPT_COLUMNS))?;
        }
        Ok(Status::Success)
    }
}

fn print(out: &mut Out, call: &Call) -> Result<()> {
    let place = format!("#{} in turn {}, {}", call.sequence, call.turn_id, view::time_in_utc(call.time));
    out.field("Call", format_args!("{} ({place})", call.call_id))?;
    out.field("Tool", &call.tool)?;
    out.field("Input", view::fields(&call.input))?;
    out.field(
        "Needs",
        join(call.needs.iter().map(|need| one_line(&need.to_string(), EXCERPT_COLUMNS)), "\n"),
    )?;
    if call.opaque {
        out.field("", "and perhaps more: the recording does not show all that it did")?;
    }
    if call.decisions.is_empty() {
        out.field("Decision", NOT_RECORDED)?;
    }
    call.decisions.iter().try_for_each(|decision| print_decision(out, decision))?;
    out.field("Warning", call.warning().unwrap_or(""))?;
    let place = match (&call.canceled, call.result_sequence) {
        (Some(Cancellation { sequence, by, may_have_run, .. }), _) => {
            format!(
                "by {by} at #{sequence}; {}",
                if *may_have_run { "it may have run" } else { "it had not started" }
            )
        }
        (None, Some(sequence)) => format!("#{sequence}"),
        (None, None) => "no result is recorded".into(),
    };
    Ok(out.field("Outcome", format_args!("{} ({place})", call.outcome.words()))?)
}

fn print_decision(out: &mut Out, decision: &Decision) -> Result<()> {
    let who = |actor: &Option<_>| {
        actor.as_ref().map_or(format!("actor {NOT_RECORDED}"), |it| format!("by {}", view::actor(it)))
    };
    out.paint(DIM, format_args!("{:<12} ", "Decision"))?;
    out.paint(verdict_style(decision.verdict), decision.verdict)?;
    let (sequence, time) = (decision.sequence, view::time_in_utc(decision.time));
    out.line(format_args!(" (#{sequence}, {time}, {})", who(&decision.actor)))?;
    out.field("", &decision.reason)?;
    for rule in &decision.rules {
        let (sequence, time) = (rule.granted_at_seq, view::time_in_utc(rule.granted_at));
        out.field(
            "",
            format_args!("{} was added at #{sequence}, {time}, {}", rule.grant_id, who(&rule.actor)),
        )?;
    }
    Ok(())
}
