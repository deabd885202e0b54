//! Chooses the session that a transcript goes into.

use sessionlog::imports::ImportProgressed;
use sessionlog::{Error, Filter, Kind, Payload, Reader, Seq, SessionId, Store};

use super::header::Header;
use super::input::Input;
use crate::Result;

/// A session that holds a prefix of the input, or an id that is free.
pub(super) struct Target {
    pub(super) id: SessionId,
    /// How much of the input it holds.
    pub(super) offset: u64,
    /// 0 if it does not exist yet.
    pub(super) next_sequence: Seq,
    pub(super) lacks_workspace: bool,
    /// The sessions that earlier versions of the file went into.
    pub(super) earlier: Vec<SessionId>,
}

/// What the store has under an id.
enum Slot {
    Free,
    Holds(Target),
    OtherImport,
    NoImport,
}

impl Target {
    /// Tries the header's id, then that with `-2`, `-3` and so on.
    pub(super) fn find(store: &Store, header: &Header, input: &Input) -> Result<Self> {
        let Header { id: name, stand_in, .. } = header;
        let (mut id, mut earlier) = (name.clone(), Vec::new());
        for number in 2.. {
            match look_up(store, &id, input)? {
                Slot::Free => break,
                Slot::Holds(target) => return Ok(Self { earlier, ..target }),
                Slot::OtherImport => earlier.push(id),
                Slot::NoImport => {}
            }
            id = SessionId::new(format!("{name}-{number}"))?;
        }
        if let Some(id) = stand_in
            && let Ok(Slot::Holds(target)) = look_up(store, id, input)
            && target.offset > 0
        {
            return Ok(target);
        }
        Ok(Self { id, offset: 0, next_sequence: Seq(0), lacks_workspace: false, earlier })
    }
}

fn look_up(store: &Store, id: &SessionId, input: &Input) -> Result<Slot> {
    let reader = match store.reader(id) {
        Err(Error::NotFound { .. }) => return Ok(Slot::Free),
        reader => reader?,
    };
    let state = reader.state()?;
    let Some(progress) = &state.import else { return Ok(Slot::NoImport) };
    let (next_sequence, lacks_workspace) = (state.next_sequence(), state.settings.workspace_root.is_empty());
    let holds = |offset| {
        Slot::Holds(Target { id: id.clone(), offset, next_sequence, lacks_workspace, earlier: Vec::new() })
    };
    Ok(held_offset(&reader, progress, input)?.map_or(Slot::OtherImport, holds))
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
