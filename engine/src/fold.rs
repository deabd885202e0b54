//! Folding a projection from a snapshot and the log after it, and knowing when a new snapshot pays.

use crate::codec;

use sessionlog_format::Record;

use crate::error::or_warn;
use crate::fs::Dir;
use crate::log::snapshot::{Age, Key};
use crate::log::{Bookmark, Cursor, Writer};
use crate::turns::{TurnRow, TurnState};
use crate::{Error, Projection, Result, Seq, record};

pub(crate) fn key<P: Projection>() -> Key {
    Key { name: P::NAME, version: P::VERSION }
}

/// Folds a log up to its end, or `through` an event that it must have, from the newest snapshot that fits.
pub(crate) fn resume<P: Projection>(dir: &Dir, through: Option<Seq>) -> Result<(P, Checkpoint)> {
    resume_to(dir, through).map(|(value, checkpoint, _)| (value, checkpoint))
}

/// The same, and where it ended.
pub(crate) fn resume_to<P: Projection>(dir: &Dir, through: Option<Seq>) -> Result<(P, Checkpoint, Bookmark)> {
    let from_snapshot = |age| {
        let loaded = key::<P>().load(dir, age, codec::decode_state::<P>)?;
        if through.is_some_and(|through| loaded.position.next_sequence > through.next().0) {
            return None;
        }
        // If the log itself is at fault, the replay from the start will say so.
        let cursor = Cursor::open_at(dir, loaded.position).ok()??;
        Some((loaded.value, cursor, loaded.bytes))
    };
    let (mut value, mut cursor, snapshot_bytes) =
        match [Age::Newest, Age::Previous].into_iter().find_map(from_snapshot) {
            Some(start) => start,
            None => (P::default(), Cursor::open(dir, 0)?, 0),
        };
    feed(&mut cursor, through, &mut value)?;
    Ok((value, Checkpoint { snapshot_bytes, grown_bytes: cursor.bytes_read() }, cursor.bookmark()))
}

/// A fold of a log that somebody else writes. It holds no file open between two looks.
#[derive(Default)]
pub(crate) struct Follower<P> {
    value: P,
    bookmark: Option<Bookmark>,
}

impl<P: Projection> Follower<P> {
    pub fn value(&self) -> &P {
        &self.value
    }

    pub fn bookmark(&self) -> Option<Bookmark> {
        self.bookmark
    }

    /// Applies what was appended since the last look. If the log was replaced meanwhile, it is folded anew.
    pub fn catch_up(&mut self, dir: &Dir) -> Result<()> {
        if self.bookmark.is_some_and(|bookmark| !bookmark.may_be_behind(dir)) {
            return Ok(());
        }
        // After an error there is no bookmark, because the value may hold half a batch.
        let cursor = self.bookmark.take().map(|bookmark| Cursor::resume(dir, &bookmark)).transpose()?;
        if let Some(mut cursor) = cursor.flatten() {
            match feed(&mut cursor, None, &mut self.value) {
                Err(Error::Replaced { .. }) => {}
                fed => return fed.map(|()| self.bookmark = Some(cursor.bookmark())),
            }
        }
        let (value, _, bookmark) = resume_to(dir, None)?;
        *self = Self { value, bookmark: Some(bookmark) };
        Ok(())
    }
}

/// Applies the events `from` one sequence on to `value`, using no snapshot.
pub(crate) fn over<P: Projection>(dir: &Dir, mut value: P, from: Seq, through: Option<Seq>) -> Result<P> {
    feed(&mut Cursor::open(dir, from.0)?, through, &mut value)?;
    Ok(value)
}

pub(crate) fn turn(dir: &Dir, row: &TurnRow) -> Result<TurnState> {
    over(dir, TurnState::new(&row.turn_id), row.first_seq, Some(row.last_seq))
}

fn feed<P: Projection>(cursor: &mut Cursor, through: Option<Seq>, value: &mut P) -> Result<()> {
    let last = through.map_or(u64::MAX, |through| through.0);
    let wants = |_, record: &Record<'_>| P::wants(record::kind(record));
    while let Some(event) = record::next_event_for(P::READS_BODIES, cursor, last, wants)? {
        value.apply(&event);
    }
    let next_sequence = cursor.position().next_sequence;
    if through.is_some() && next_sequence <= last { Err(Error::past_end(next_sequence)) } else { Ok(()) }
}

/// How far the log has outgrown a projection's last snapshot.
#[derive(Clone, Copy, Default)]
pub(crate) struct Checkpoint {
    snapshot_bytes: u64,
    grown_bytes: u64,
}

impl Checkpoint {
    pub fn grow(&mut self, bytes: u64) {
        self.grown_bytes += bytes;
    }

    /// Saves `value`, which covers the whole of a log that was just synced, if the log has grown by more than
    /// the last snapshot's size. That keeps the cost of all snapshots linear in the log.
    pub fn save_if_due<P: Projection>(&mut self, writer: &Writer, value: &P) {
        if self.grown_bytes <= self.snapshot_bytes {
            return;
        }
        // A snapshot is a cache. If it cannot be written, the next reader replays a little more.
        let key = key::<P>();
        let save = || -> Result<u64> {
            let body = codec::encode_state(value).map_err(|error| Error::invalid(error.to_string()))?;
            key.retire(writer)?;
            Ok(key.save(writer, &body)?)
        };
        let action = format_args!("save the snapshot {}", P::NAME);
        if let Some(snapshot_bytes) = or_warn(save(), action) {
            *self = Self { snapshot_bytes, grown_bytes: 0 };
        }
    }
}
