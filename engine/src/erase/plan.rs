//! What erasing would change in one log's folder.

use std::collections::BTreeSet;

use sessionlog_projections::codec;

use super::Erased;
use crate::artifact_files::{blobs, logs};
use crate::calls::{Disposition, OpenCall, ToolExecEnd};
use crate::erasure::{ErasedBlob, ErasedEvent, Patch, Scan, Secrets, TextErased};
use crate::fs::{Dir, SyncPoint, Syncs};
use crate::log::{ASIDE_FOLDER, Cursor, snapshot};
use crate::permissions::{Effect, GrantRevoked};
use crate::{
    Actor, CallId, Draft, Error, Event, LogName, MAX_BLOB_BYTES, Payload, Projection, Result, Seq,
    SessionState, Sha256, record,
};

/// The name that a file has until it is whole. One that is left over belongs to nothing.
const UNFINISHED: &str = "incoming.tmp";
const UNRUN: &str = "This call never started: text was erased from its arguments.";

pub(super) struct Plan {
    pub(super) event: TextErased,
    pub(super) report: Erased,
    pub(super) found: BTreeSet<String>,
    pub(super) is_in_mail: bool,
    unrun_calls: Vec<OpenCall>,
    /// Each file's folder and name, and its new content unless it is to be removed.
    files: Vec<(Dir, String, Option<Vec<u8>>)>,
}

impl Plan {
    pub(super) fn make(log: &LogName, dir: &Dir, secrets: &Secrets) -> Result<Self> {
        let (event, report, (found, unrun_calls, files)) =
            (TextErased::new(), Erased::new(log), Default::default());
        let (mut plan, mut scan) =
            (Self { event, report, found, is_in_mail: false, unrun_calls, files }, Scan::new(secrets));
        let (mut cursor, mut is_in_records) = (Cursor::open(dir, 0)?, false);
        let mut check = |_, record: &sessionlog_format::Record<'_>| {
            is_in_records |= secrets.occur_in(record.body);
            true
        };
        while let Some(event) = record::next_event(&mut cursor, u64::MAX, &mut check)? {
            scan.look(event);
        }
        scan.join_pieces();
        if cursor.tail_is_torn() {
            // Opening the log moves the tail aside, where the next plan finds it.
            let name = cursor.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
            let bytes = dir.read(&name, u32::MAX.into())?.unwrap_or_default();
            if scan.mask_file(bytes.get(cursor.position().offset as usize..).unwrap_or_default()).is_some() {
                plan.event.files.push(name);
            }
        }
        plan.look_at_files(dir, &mut scan)?;
        if is_in_records || secrets.has_places() || !scan.found().is_empty() {
            plan.mask_events(dir, secrets, &scan, cursor.next_sequence())?;
        }
        plan.found = scan.found().clone();
        plan.report.events = plan.event.events.iter().map(|place| place.sequence).collect();
        plan.report.blobs = plan.event.blobs.len();
        plan.report.files.clone_from(&plan.event.files);
        plan.report.deny_rules.clone_from(&plan.event.deny_rules);
        Ok(plan)
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.event == TextErased::new()
    }

    fn look_at_files(&mut self, dir: &Dir, scan: &mut Scan<'_>) -> Result<()> {
        for place in ["", blobs::FOLDER, logs::FOLDER, ASIDE_FOLDER] {
            let folder = if place.is_empty() { dir.clone() } else { dir.child(place) };
            let names = if place.is_empty() {
                [snapshot::list(dir)?, vec![UNFINISHED.into()]].concat()
            } else {
                folder.list()?
            };
            for name in names {
                let Some(bytes) = folder.read(&name, u64::MAX >> 1)? else { continue };
                let Some(masked) = scan.mask_file(&bytes) else { continue };
                if place == blobs::FOLDER
                    && bytes.len() as u64 <= MAX_BLOB_BYTES
                    && name == Sha256::of(&bytes).to_string()
                {
                    let patches = Patch::between(&bytes, &masked);
                    self.event.blobs.push(ErasedBlob::new(Sha256::of(&bytes), Sha256::of(&masked), patches));
                    continue;
                }
                if place == logs::FOLDER
                    && let Some(sequence) = log_sequence(&name)
                {
                    let counted = logs::counted(&bytes);
                    let patches = Patch::between(&bytes[counted.clone()], &masked[counted]);
                    self.event.logs.push(ErasedEvent::new(sequence, patches));
                }
                self.event.files.push(if place.is_empty() {
                    name.clone()
                } else {
                    format!("{place}/{name}")
                });
                let is_disposable = place.is_empty() || name == UNFINISHED;
                self.files.push((folder.clone(), name, (!is_disposable).then_some(masked)));
            }
        }
        // Mail, and what a poster that died left of it.
        let is_mail =
            |name: &String| name == "mail" || name.starts_with("sessionlog-") && !name.contains('.');
        for name in dir.list()?.into_iter().filter(is_mail) {
            let folder = dir.child(&name);
            for file in folder.list()?.into_iter().filter(|file| file.ends_with(".seg")) {
                if folder.read(&file, u64::MAX >> 1)?.is_some_and(|bytes| scan.mask_file(&bytes).is_some()) {
                    self.event.files.push(format!("{name}/{file}"));
                    self.is_in_mail = true;
                }
            }
        }
        Ok(())
    }

    fn mask_events(&mut self, dir: &Dir, secrets: &Secrets, scan: &Scan<'_>, end: u64) -> Result<()> {
        let (mut before, mut after) = (SessionState::default(), SessionState::default());
        let (mut cursor, mut stored, mut changed_calls) =
            (Cursor::open(dir, 0)?, Vec::new(), BTreeSet::new());
        while let Some(event) = record::next_event(&mut cursor, end.saturating_sub(1), |_, record| {
            record.body.clone_into(&mut stored);
            true
        })? {
            let mut masked = event.clone();
            scan.mask(&mut masked);
            if let Payload::ArtifactSaved(saved) = &mut masked.payload
                && let Some(blob) = self.event.blobs.iter().find(|blob| saved.sha256 == Some(blob.old))
            {
                saved.sha256 = Some(blob.new_hash);
            }
            if masked != event {
                let patches = patches(&stored, &event, &masked).ok_or_else(|| unpatchable(event.sequence))?;
                Patch::apply_all(&patches, &mut stored);
                self.event.events.push(ErasedEvent::new(event.sequence, patches));
                let calls = inputs(&event).into_iter().zip(inputs(&masked)).filter(|(old, new)| old != new);
                changed_calls.extend(calls.map(|((call_id, _), _)| (event.turn_id.clone(), call_id.clone())));
            }
            if secrets.occur_in(&stored) {
                self.report.kept.push(event.sequence);
            }
            before.apply(&event);
            after.apply(&masked);
        }
        for grant in before.permissions.grants.iter() {
            if after.permissions.grants.get(&grant.grant_id).is_some_and(|it| it.rule != grant.rule) {
                let ids = if grant.effect == Effect::Deny {
                    &mut self.event.deny_rules
                } else {
                    &mut self.report.revoked
                };
                ids.push(grant.grant_id.clone());
            }
        }
        let is_changed =
            |call: &&OpenCall| changed_calls.contains(&(Some(call.turn_id.clone()), call.call_id.clone()));
        let is_unstarted = |call: &&OpenCall| call.phase == crate::calls::CallPhase::NotStarted;
        self.unrun_calls =
            before.open_calls.iter().filter(is_changed).filter(is_unstarted).cloned().collect();
        self.report.unrun_calls = self.unrun_calls.iter().map(|call| call.call_id.clone()).collect();
        Ok(())
    }

    /// The erasure, and what must not outlast it: grants and calls that no longer say what was approved.
    pub(super) fn drafts(&self, actor: &Actor) -> Vec<Draft> {
        let mut drafts = vec![Draft::new(self.event.clone()).actor(actor.clone())];
        for grant_id in &self.report.revoked {
            drafts.push(Draft::new(GrantRevoked::new(grant_id)).actor(Actor::system()));
        }
        for call in &self.unrun_calls {
            let end = ToolExecEnd::new(&call.call_id, &call.tool_name).disposition(Disposition::NotStarted);
            drafts.push(
                Draft::new(end.succeeded(false).error(UNRUN)).turn(&call.turn_id).actor(Actor::system()),
            );
        }
        drafts
    }

    /// Overwrites the files that no checksum or hash covers. The caller holds the log's lock.
    pub(super) fn write_files(&self, dir: &Dir) -> Result<()> {
        // Removals go first, since replacing a file uses the name of an unfinished one.
        for (folder, name, _) in self.files.iter().filter(|file| file.2.is_none()) {
            folder.remove(name)?;
            folder.sync(SyncPoint::Purge)?;
        }
        for (folder, name, content) in &self.files {
            let Some(bytes) = content else { continue };
            if let Some(sequence) = log_sequence(name).filter(|_| folder.path().ends_with(logs::FOLDER)) {
                logs::rewrite(dir, sequence, bytes)?;
            } else {
                folder.replace(name, bytes, Syncs::BytesAndName(SyncPoint::Aside, SyncPoint::AsideName))?;
            }
        }
        Ok(())
    }
}

fn log_sequence(file_name: &str) -> Option<Seq> {
    file_name.strip_suffix(".log")?.parse().ok().map(Seq)
}

/// `None` if the record is not stored as this release would write it.
fn patches(stored: &[u8], event: &Event, masked: &Event) -> Option<Vec<Patch>> {
    let (mut old, mut new) = (Vec::new(), Vec::new());
    codec::encode(event, &mut old);
    let header = codec::encode(masked, &mut new);
    let is_readable = codec::decode(event.sequence, event.time, header, &new).is_ok();
    (old == stored && new.len() == old.len() && is_readable).then(|| Patch::between(&old, &new))
}

fn unpatchable(sequence: Seq) -> Error {
    Error::invalid(format!(
        "event {sequence} holds the text, but is stored in a form that this release cannot change"
    ))
}

/// The calls that an event makes, each with its arguments.
fn inputs(event: &Event) -> Vec<(&CallId, &str)> {
    match &event.payload {
        Payload::AssistantReply(reply) => reply.tool_calls().map(|(id, call)| (id, &*call.input)).collect(),
        Payload::ToolCallDeclared(call) => vec![(&call.call_id, &call.input)],
        _ => Vec::new(),
    }
}
