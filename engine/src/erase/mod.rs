//! Erasing text from a store.
//!
//! For each log, a plan finds the text, a `text_erased` event records the plan, and the journal carries it out.

mod copies;
pub(crate) mod journal;
mod plan;

use std::collections::BTreeSet;

use sessionlog_format::FrameBuf;
use sessionlog_projections::ledger::Author;

use self::plan::Plan;
use crate::erasure::{Scan, Secrets};
use crate::fs::{SyncPoint, Syncs};
use crate::log::Writer;
use crate::{
    Actor, ApplyMode, Batch, CallId, Durability, Error, GrantId, LogName, Result, Seq, SessionId, Store,
    record,
};

/// What [`Store::erase`] is to do.
#[derive(Clone, Debug)]
pub struct Erasure {
    secrets: Secrets,
    actor: Actor,
    sessions: Option<Vec<SessionId>>,
}

impl Erasure {
    /// Erases from every log of the store, in a user's name.
    pub fn new(secrets: Secrets) -> Self {
        Self { secrets, actor: Actor::user(), sessions: None }
    }

    /// Says who asked for it.
    #[must_use]
    pub fn actor(self, actor: Actor) -> Self {
        Self { actor, ..self }
    }

    /// Erases from these sessions only. A fork or a sub-agent that is not among them keeps its copy.
    #[must_use]
    pub fn only(self, sessions: impl IntoIterator<Item = SessionId>) -> Self {
        Self { sessions: Some(sessions.into_iter().collect()), ..self }
    }
}

/// What an erasure changed in one log, or would.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Erased {
    /// The log.
    pub log: LogName,
    /// The events.
    pub events: Vec<Seq>,
    /// How many blobs.
    pub blobs: usize,
    /// The background logs, set-aside files and caches, by their paths in the log's folder.
    pub files: Vec<String>,
    /// The calls that had not started and whose arguments changed. They end unrun.
    pub unrun_calls: Vec<CallId>,
    /// The allow rules that changed. They are revoked.
    pub revoked: Vec<GrantId>,
    /// The deny rules that changed. They stay, but may no longer match what they were meant to.
    pub deny_rules: Vec<GrantId>,
    /// The events that still hold the text: in an id or a fixed word, or because a newer release wrote them.
    pub kept: Vec<Seq>,
}

impl Erased {
    fn new(log: &LogName) -> Self {
        let (events, files, unrun_calls, revoked, deny_rules, kept) = Default::default();
        Self { log: log.clone(), events, blobs: 0, files, unrun_calls, revoked, deny_rules, kept }
    }
}

/// What an erasure did, or would do.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct EraseReport {
    /// The logs that held the text.
    pub erased: Vec<Erased>,
    /// The logs that may still hold it, and why: usually [`Error::Locked`]. Erase again when that is over.
    pub skipped: Vec<(LogName, Error)>,
}

impl Store {
    /// Overwrites text with `*` wherever the store holds it: in events, also escaped, split between them or cut
    /// short, and in blobs, background logs, snapshots and set-aside files.
    ///
    /// Sessions go on, and earlier anchors still verify, because an erased record keeps its old hash. A short
    /// secret could be guessed from that hash, so change it too. A remote keeps its copy until it is
    /// asked to replace it, and [stray folders](Self::stray_folders) are not searched.
    ///
    /// ```
    /// # use sessionlog::{ApplyMode, Erasure, Store, erasure::Secrets, tasks::TaskCreated};
    /// # let store = Store::in_memory();
    /// let mut session = store.open_or_create("s", "/w")?;
    /// session.append(TaskCreated::new("Log in with hunter22"))?;
    /// let anchor = session.reader().digest(None)?;
    /// session.close()?;
    ///
    /// store.erase(&Erasure::new(Secrets::text("hunter22")?), ApplyMode::Apply)?;
    /// assert_eq!(store.reader("s")?.state()?.tasks.iter().next().unwrap().title, "Log in with ********");
    /// assert!(store.verify("s", &[anchor])?.is_ok());
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the store cannot be listed or written. A log that fails is in the report.
    ///
    /// # Durability
    ///
    /// It can be interrupted at any point, and every session then still reads and verifies. Run it again to finish.
    pub fn erase(&self, erasure: &Erasure, mode: ApplyMode) -> Result<EraseReport> {
        if mode == ApplyMode::Apply {
            self.sweep_for_good()?;
        }
        let mut secrets = erasure.secrets.clone();
        if secrets.needs_survey() {
            // A log that cannot be read is reported below.
            let plans = self
                .logs_of(erasure)?
                .into_iter()
                .flat_map(|log| Plan::make(&log, &self.log_dir(&log), &secrets));
            secrets = secrets.with_found(plans.flat_map(|plan| plan.found).collect())?;
        }
        let (mut report, mut done) = (EraseReport::default(), BTreeSet::new());
        // A second listing has the forks that were made during the first round.
        for _ in 0..2 {
            for log in self.logs_of(erasure)?.into_iter().filter(|log| done.insert(log.clone())) {
                match self.erase_log(&log, &secrets, &erasure.actor, mode) {
                    Ok(erased) => report.erased.extend(Some(erased).filter(|it| *it != Erased::new(&log))),
                    Err(Error::NotFound { .. }) if erasure.sessions.is_none() => {}
                    Err(error) => report.skipped.push((log, error)),
                }
            }
        }
        if erasure.sessions.is_none() {
            report.erased.extend(self.erase_diverged(&secrets, mode)?);
        }
        Ok(report)
    }

    /// The logs that gave way to a remote's are never read again, so their checksums need not stay true.
    fn erase_diverged(&self, secrets: &Secrets, mode: ApplyMode) -> Result<Option<Erased>> {
        let (aside, mut erased) = (self.root().child("diverged"), Erased::new(&LogName::Store));
        for log in aside.list()? {
            let folder = aside.child(&log);
            for name in folder.list()?.into_iter().filter(|name| name.contains('.')) {
                let bytes = folder.read(&name, u64::MAX >> 1)?.unwrap_or_default();
                let Some(masked) = Scan::new(secrets).mask_file(&bytes) else { continue };
                if mode == ApplyMode::Apply {
                    folder.replace(
                        &name,
                        &masked,
                        Syncs::BytesAndName(SyncPoint::Aside, SyncPoint::AsideName),
                    )?;
                }
                erased.files.push(format!("../diverged/{log}/{name}"));
            }
        }
        Ok(Some(erased).filter(|it| !it.files.is_empty()))
    }

    fn logs_of(&self, erasure: &Erasure) -> Result<Vec<LogName>> {
        Ok(match &erasure.sessions {
            Some(ids) => ids.iter().cloned().map(LogName::Session).collect(),
            None => {
                self.session_ids()?.into_iter().map(LogName::Session).chain(self.shared_logs()?).collect()
            }
        })
    }

    fn erase_log(&self, log: &LogName, secrets: &Secrets, actor: &Actor, mode: ApplyMode) -> Result<Erased> {
        let dir = self.log_dir(log).unmapped();
        if mode == ApplyMode::Apply {
            self.finish_erasures(log)?;
        }
        // Looking needs no lock, so a log without the text is never disturbed.
        let mut plan = Plan::make(log, &dir, secrets)?;
        if let (LogName::Session(id), true, ApplyMode::Apply) = (log, plan.is_in_mail, mode) {
            // Opening takes the mail in, and deletes it.
            self.open_session(id)?.close()?;
            plan = Plan::make(log, &dir, secrets)?;
        }
        if mode == ApplyMode::DryRun || plan.changes_nothing() {
            return Ok(plan.report);
        }
        let plan = if let LogName::Session(id) = log {
            let mut session = self.open_session(id)?;
            let plan = Plan::make(log, &dir, secrets)?;
            session.write(Batch::new(plan.drafts(actor)), Author::Engine, Durability::Synced)?;
            plan.write_files(&dir)?;
            session.close()?;
            plan
        } else {
            let (mut writer, _) = Writer::open(self.lock_log(log)?, &self.brief_config(log))?;
            let (plan, mut frame) = (Plan::make(log, &dir, secrets)?, FrameBuf::new());
            let event =
                plan.drafts(actor).remove(0).into_event(Seq(writer.position().next_sequence), self.now());
            record::encode(&[event], &mut frame)?;
            writer.append(&mut frame, Durability::Synced)?;
            plan.write_files(&dir)?;
            writer.finish()?;
            plan
        };
        self.finish_erasures(log)?;
        if let LogName::Session(id) = log {
            // Closing leaves the snapshots that make listing and resuming cheap. Whoever got in first does the same.
            match self.open_session(id) {
                Err(Error::Locked { .. }) => {}
                session => session?.close()?,
            }
        }
        Ok(plan.report)
    }
}
