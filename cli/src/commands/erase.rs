use std::io::IsTerminal;

use serde_json::json;
use sessionlog::{Actor, EraseReport, Erased, Erasure, LogName, SessionId, Store};
use sessionlog_audit::{secrets, sessions};

use super::Apply;
use crate::app::App;
use crate::failure::{Failure, Result, Status};
use crate::terminal::text::{counted, grouped};
use crate::terminal::{Out, Table, note, warn};
use crate::view::join;

const ADVICE: &str = "\
Change the secret too: an erased event keeps its old hash, from which a short one could be guessed.
Out of reach are backups, exports, the transcripts that were imported, and freed disk blocks.";

/// Overwrite text wherever the store holds it, for good
///
/// The text is read from standard input, less one final newline, so that it stays out of the shell's history.
/// Sessions go on, and earlier anchors still verify. It can be interrupted and run again.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sessionlog erase --apply < key.txt
  sessionlog erase fix-ci --pattern 'acme-[0-9]{12}' --apply
  sessionlog erase --secrets --apply")]
pub(super) struct Erase {
    /// Only this session, with its forks, sub-agents and ancestors [default: the whole store]
    session: Option<String>,
    /// Erase what this regular expression matches, or its group `secret`
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
    /// Erase what `sessionlog secrets` finds
    #[arg(long, conflicts_with = "pattern")]
    secrets: bool,
    /// Who is asking, for the record
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Then push the erasure there, and replace the objects that hold any erased text
    #[cfg(feature = "remote")]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    #[command(flatten)]
    apply: Apply,
}

impl Erase {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        // Opened for reading first, so that a mistyped store is not created.
        let reading = app.reading()?;
        let family = self
            .session
            .as_ref()
            .map(|name| sessions::family(&reading, sessions::find(&reading, name)?.id()))
            .transpose()?;
        let wanted = match &self.pattern {
            Some(pattern) => secrets::matching(pattern)?,
            None if self.secrets => secrets::detected(),
            None => {
                if std::io::stdin().is_terminal() {
                    note("Paste the text to erase, then press Enter and Ctrl-D.");
                }
                secrets::read(std::io::stdin())?
            }
        };
        let mut actor = Actor::user();
        actor.name = self.by.clone().unwrap_or_default();
        let erasure = family.iter().fold(Erasure::new(wanted).actor(actor), |it, ids| it.only(ids.clone()));
        let store = self.apply.store(app)?;
        let EraseReport { erased, skipped, .. } = store.erase(&erasure, self.apply.mode())?;

        let mut status = Status::Success;
        for it in &erased {
            if !it.deny_rules.is_empty() {
                warn(format_args!(
                    "{}: these deny rules hold the text, and may no longer match: {}",
                    it.log,
                    join(&it.deny_rules, ", ")
                ));
            }
            if !it.kept.is_empty() {
                let events = join(it.kept.iter().map(ToString::to_string), ", ");
                warn(format_args!(
                    "{}: the text stays in an id or a fixed word of these events: {events}",
                    it.log
                ));
                status = Status::Refused;
            }
        }
        for folder in store.stray_folders()?.iter().filter(|_| family.is_none()) {
            warn(format_args!("{} was not searched. {}", folder.display(), crate::app::STRAY_ADVICE));
            status = Status::Refused;
        }
        let unreached: Vec<_> = skipped.iter().map(|(log, _)| name(log)).collect();
        for (log, error) in skipped {
            status = status
                .max(Failure::from(error).within(format_args!("{log} may still hold the text")).report());
        }
        let objects = self.replace_objects(&store, family, &mut status)?;
        if app.json {
            let sum = |count: fn(&Erased) -> usize| erased.iter().map(count).sum::<usize>();
            let places = erased.iter().map(|it| {
                json!({
                    "log": name(&it.log), "events": it.events, "blobs": it.blobs, "files": it.files, "kept": it.kept,
                    "unrun_calls": it.unrun_calls, "revoked": it.revoked, "deny_rules": it.deny_rules,
                })
            });
            app.out.json(&json!({
                "sessions": sum(|it| matches!(it.log, LogName::Session(_)).into()),
                "events": sum(|it| it.events.len()),
                "blobs": sum(|it| it.blobs),
                "files": sum(|it| it.files.len()),
                "places": places.collect::<Vec<_>>(),
                "skipped": unreached,
                "remote_objects": objects,
                "applied": self.apply.apply,
            }))?;
        } else {
            self.print(&mut app.out, &erased, objects, unreached.is_empty())?;
        }
        Ok(status)
    }

    /// How many of the remote's objects held erased text, if one was named.
    #[cfg(feature = "remote")]
    fn replace_objects(
        &self,
        store: &Store,
        family: Option<Vec<SessionId>>,
        status: &mut Status,
    ) -> Result<Option<u64>> {
        let Some(url) = &self.remote else { return Ok(None) };
        let (remote, mut count) = (sessionlog::remote::Remote::open(url)?, 0);
        for id in remote.sessions_with_unpulled_events(store)? {
            // Whether a session that we lack belongs to the family cannot be told from here.
            if family.as_ref().is_none_or(|family| family.contains(&id)) {
                *status = Status::Refused.max(*status);
            } else if store.reader(&id).is_ok() {
                continue;
            }
            warn(format_args!(
                "the remote has events of {id} that were not searched: pull it and erase again"
            ));
        }
        let shared = if family.is_none() { store.shared_logs()? } else { Vec::new() };
        for log in
            family.map_or_else(|| store.session_ids(), Ok)?.into_iter().map(LogName::Session).chain(shared)
        {
            match remote.replace_erased(store, &log, self.apply.mode()) {
                Ok(objects) => count += objects,
                Err(error) => {
                    let failure = Failure::from(error)
                        .within(format_args!("the remote may still hold the text of {log}"));
                    *status = failure.report().max(*status);
                }
            }
        }
        Ok(Some(count))
    }

    #[cfg(not(feature = "remote"))]
    fn replace_objects(&self, _: &Store, _: Option<Vec<SessionId>>, _: &mut Status) -> Result<Option<u64>> {
        Ok(None)
    }

    fn print(
        &self,
        out: &mut Out,
        erased: &[Erased],
        objects: Option<u64>,
        has_read_all: bool,
    ) -> Result<()> {
        let mut table = Table::new(&["SESSION", ">EVENTS", ">BLOBS", ">OTHER FILES", "WITH IT"]).uncut();
        for it in erased {
            let unrun = it.unrun_calls.iter().map(|id| format!("{id} ends unrun"));
            let effects = join(unrun.chain(it.revoked.iter().map(|id| format!("{id} is revoked"))), ", ");
            let [events, blobs, files] =
                [it.events.len(), it.blobs, it.files.len()].map(|count| grouped(count as u64));
            table.row([name(&it.log), events, blobs, files, effects].map(Into::into));
        }
        table.print(out)?;
        if !erased.is_empty() {
            let events = counted(erased.iter().map(|it| it.events.len()).sum::<usize>(), "event");
            out.line(format_args!("{} the text from {events}.", self.apply.verb("Erased", "Would erase")))?;
        } else if has_read_all {
            out.line("The text was not found here.")?;
        }
        match objects {
            Some(count) if self.apply.apply => {
                out.line(format_args!("Replaced or deleted {} of the remote.", counted(count, "object")))?
            }
            Some(count) => out.line(format_args!(
                "The remote would be changed too. Of earlier erasures it holds {}.",
                counted(count, "object")
            ))?,
            None if erased.is_empty() => return Ok(()),
            None => out
                .line("A bucket that this was pushed to keeps the text until you erase with --remote URL.")?,
        }
        if self.apply.apply {
            out.line(ADVICE)?;
        }
        self.apply.remind(out)
    }
}

fn name(log: &LogName) -> String {
    match log {
        LogName::Session(id) => id.to_string(),
        other => other.folder(),
    }
}
