//! Chooses the session that a transcript goes into.

use std::collections::HashMap;

use sessionlog::imports::ImportProgressed;
use sessionlog::{Error, Filter, Kind, Payload, Reader, Seq, SessionId, SessionState, TurnId};

use super::agent::Growth;
use super::header::Header;
use super::input::Input;
use super::job::Job;
use super::refresh::Obstacle;
use super::{Format, refresh};
use crate::{Result, sessions};

/// A session that holds a part of the input, or an id that is free.
pub(super) struct Target {
    pub(super) id: SessionId,
    /// The id of the first session that held this input. A refresh leaves it alone, so sub-agents are named by it.
    pub(super) first_id: SessionId,
    /// How much of the input it holds.
    pub(super) offset: u64,
    /// 0 if it does not exist yet.
    pub(super) next_sequence: Seq,
    pub(super) lacks_workspace: bool,
    /// Whether it exists, but nothing has been read into it yet.
    pub(super) is_placeholder: bool,
    pub(super) last_turn: Option<TurnId>,
    /// The sessions that earlier versions of the file went into.
    pub(super) earlier: Vec<SessionId>,
    /// The session that it is to supersede.
    pub(super) replaces: Option<SessionId>,
}

/// What the store has under an id.
enum Slot {
    Free,
    Holds(Target),
    /// A poorer reading of the same session, which gives way.
    Replaceable,
    SupersededBy(SessionId),
    OtherImport,
    NoImport,
}

impl Target {
    fn free(id: SessionId) -> Self {
        Self {
            first_id: id.clone(),
            id,
            offset: 0,
            next_sequence: Seq(0),
            lacks_workspace: false,
            is_placeholder: false,
            last_turn: None,
            earlier: Vec::new(),
            replaces: None,
        }
    }

    /// Tries the header's id, then that with `-2`, `-3` and so on.
    pub(super) fn find(job: &mut Job<'_>, header: &Header, input: &Input) -> Result<Self> {
        let mut target = Self::free(header.id.clone());
        let mut first_ids = HashMap::<SessionId, SessionId>::new();
        for number in 2.. {
            target.first_id = first_ids.get(&target.id).unwrap_or(&target.id).clone();
            match look_up(job, &target.id, header, input)? {
                Slot::Free => break,
                Slot::Holds(held) => {
                    if let Some(old) = &target.replaces {
                        job.shared.wait_for_closing();
                        refresh::supersede(job.store, old, &held.id)?;
                    }
                    return Ok(Self { earlier: target.earlier, first_id: target.first_id, ..held });
                }
                Slot::Replaceable => _ = target.replaces.get_or_insert(target.id),
                Slot::SupersededBy(successor) => _ = first_ids.insert(successor, target.first_id.clone()),
                Slot::OtherImport => target.earlier.push(target.id),
                Slot::NoImport => {}
            }
            target.id = SessionId::new(format!("{}-{number}", header.id))?;
        }
        if let Some(id) = header.stand_in.as_ref().filter(|id| **id != header.id && target.replaces.is_none())
        {
            match look_up(job, id, header, input) {
                Ok(Slot::Holds(held)) if held.offset > 0 => return Ok(held),
                Ok(Slot::Replaceable) => target.replaces = Some(id.clone()),
                _ => {}
            }
        }
        if let Some(old) = &target.replaces {
            target.first_id = first_ids.get(old).unwrap_or(old).clone();
        }
        Ok(target)
    }
}

fn look_up(job: &mut Job<'_>, id: &SessionId, header: &Header, input: &Input) -> Result<Slot> {
    let reader = match job.store.reader(id) {
        Err(Error::NotFound { .. }) => return Ok(Slot::Free),
        reader => reader?,
    };
    let state = reader.state()?;
    let Some(progress) = &state.import else { return Ok(Slot::NoImport) };
    if let Some(successor) = sessions::successor(job.store, &state.provenance) {
        return Ok(Slot::SupersededBy(successor));
    }
    if sessions::is_from_progress(&state.provenance) && !header.from_progress {
        return Ok(Slot::Replaceable);
    }
    let is_rewritten = job.format.profile().growth == Growth::Rewritten;
    let offset = if !is_rewritten {
        held_offset(&reader, progress, input)?
    } else if Format::of_source(&progress.source).is_some_and(|(format, _)| format == job.format) {
        // Its id alone makes it the same session. Only an unchanged file need not be read.
        let is_unchanged = progress.offset == input.len_bytes()?
            && input.starts_with(progress.offset, progress.prefix_sha256)?;
        Some(if is_unchanged { progress.offset } else { 0 })
    } else {
        None
    };
    let Some(offset) = offset else {
        if let Some(alone) = header.alone.as_ref().filter(|_| progress.offset > 0)
            && alone.starts_with(progress.offset, progress.prefix_sha256)?
            && refresh::obstacle(&reader)?.is_none()
        {
            return Ok(Slot::Replaceable);
        }
        if job.shared.refreshes && progress.source == job.source && refresh::outdated_source(&state).is_some()
        {
            job.warnings.other.push(Obstacle::SourceChanged.warning(id));
        }
        return Ok(Slot::OtherImport);
    };
    // An older copy of the file must not replace the reading of all of it.
    if offset == progress.offset && is_to_be_refreshed(job, &reader, &state)? {
        return Ok(Slot::Replaceable);
    }
    Ok(Slot::Holds(Target {
        offset,
        next_sequence: state.next_sequence(),
        lacks_workspace: state.settings.workspace_root.is_empty(),
        is_placeholder: progress.offset == 0 && state.turns.last().is_none(),
        last_turn: state.turns.last().map(|turn| turn.turn_id.clone()),
        ..Target::free(id.clone())
    }))
}

fn is_to_be_refreshed(job: &mut Job<'_>, session: &Reader, state: &SessionState) -> Result<bool> {
    if refresh::outdated_source(state).is_none() {
        return Ok(false);
    }
    match (refresh::obstacle(session)?, job.shared.refreshes) {
        (None, true) => return Ok(true),
        (None, false) => job.shared.outdated_count += 1,
        (Some(obstacle), true) => job.warnings.other.push(obstacle.warning(session.id())),
        (Some(_), false) => {}
    }
    Ok(false)
}

fn held_offset(reader: &Reader, latest: &ImportProgressed, input: &Input) -> Result<Option<u64>> {
    let len_bytes = input.len_bytes()?;
    if latest.offset <= len_bytes {
        return Ok(input.starts_with(latest.offset, latest.prefix_sha256)?.then_some(latest.offset));
    }
    // An older copy of the file may lie beside the one that has grown, and was imported before it.
    let mut nearest = None;
    for event in reader.replay(Filter::new().only([Kind::ImportProgressed]))? {
        match event?.payload {
            Payload::ImportProgressed(progress) if progress.offset <= len_bytes => nearest = Some(progress),
            _ => break,
        }
    }
    let Some(progress) = nearest else { return Ok(None) };
    let is_held = !input.continues_after(progress.offset)?
        && input.starts_with(progress.offset, progress.prefix_sha256)?;
    Ok(is_held.then_some(len_bytes))
}
