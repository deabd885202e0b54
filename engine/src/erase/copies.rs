//! Carrying an erasure over to a session that it did not reach.
//!
//! The erased text is recorded nowhere. But where a copy still has an event whole, and the original has it with
//! `*` in places, the difference is that text.

use std::collections::{BTreeMap, BTreeSet};

use super::journal::Journal;
use super::{EraseReport, Erasure};
use crate::artifacts::ArtifactKind;
use crate::erasure::{Patch, Secrets, visit_texts};
use crate::{
    Actor, ApplyMode, Event, Filter, Kind, Payload, Reader, RefusalCode, Result, Seq, Store, Timestamp,
};

/// What an event and its copy have in common: a time and a kind. A fork keeps sequences too, but an import does not.
type EventKey = (Timestamp, Kind);

impl Store {
    /// Erases from `copy` the text that was erased from `original`, as far as the two have the same events.
    ///
    /// It is for a copy that the erasure could not reach: a fork on another host, or a second import. A pull and
    /// an import call it themselves.
    ///
    /// # Errors and durability
    ///
    /// As for [`erase`](Self::erase), and [`Error::NotFound`](crate::Error::NotFound).
    pub fn erase_from_copy(&self, original: impl AsRef<str>, copy: impl AsRef<str>) -> Result<EraseReport> {
        let (original, copy) = (self.reader(original)?, self.reader(copy)?);
        let texts = erased_texts(&original, &copy)?;
        if texts.is_empty() {
            return Ok(EraseReport::default());
        }
        let erasure = Erasure::new(Secrets::any_of(texts)?).actor(Actor::system()).only([copy.id]);
        self.erase(&erasure, ApplyMode::Apply)
    }
}

fn erased_texts(original: &Reader, copy: &Reader) -> Result<BTreeSet<String>> {
    let journal = Journal::read(&original.dir)?;
    let mut texts = BTreeSet::new();
    if journal.last_erasure.is_none() {
        return Ok(texts);
    }
    let mut masked = BTreeMap::<EventKey, Vec<Vec<Vec<u8>>>>::new();
    for event in original.replay(Filter::new())? {
        let event = event?;
        if journal.has_changed(event.sequence) {
            masked.entry(key(&event)).or_default().push(contents(original, event)?);
        }
    }
    for event in copy.replay(Filter::new())? {
        let event = event?;
        let Some(candidates) = masked.get(&key(&event)) else { continue };
        let is_artifact = matches!(event.payload, Payload::ArtifactSaved(_));
        let whole = contents(copy, event)?;
        for (whole, masked) in candidates.iter().flat_map(|masked| whole.iter().zip(masked)) {
            // A background log may have grown on one side.
            if whole.len() == masked.len() || is_artifact {
                texts.extend(under_masks(whole, masked));
            }
        }
    }
    // A title or a delta holds only a piece of the text. Erasing that piece everywhere would take too much.
    Ok(texts.iter().filter(|text| !texts.iter().any(|other| is_piece_of(text, other))).cloned().collect())
}

fn key(event: &Event) -> EventKey {
    (event.time, event.kind())
}

/// An event's texts, and then the blob or background log that it names.
fn contents(session: &Reader, mut event: Event) -> Result<Vec<Vec<u8>>> {
    let mut contents = Vec::new();
    visit_texts(&mut event.payload, &mut |text| contents.push(text.to_vec()));
    if let Payload::ArtifactSaved(saved) = &event.payload {
        let read = match saved.kind {
            ArtifactKind::Log => session.read_background_log(&saved.r#ref, 0, u64::MAX).map(|it| it.bytes),
            _ => session.blob(&saved.r#ref),
        };
        match read {
            Err(purged) if purged.code() == Some(RefusalCode::NotFound) => {}
            read => contents.push(read?),
        }
    }
    Ok(contents)
}

/// What `whole` has where `masked` is masked. Nothing if they differ in any other way.
fn under_masks(whole: &[u8], masked: &[u8]) -> Vec<String> {
    let mut texts = Vec::new();
    for Patch { offset, bytes, .. } in Patch::between(whole, masked) {
        let is_masked_text = bytes.0.iter().all(|byte| *byte == b'*');
        let is_masked_number =
            matches!(&bytes.0[..], [b'0', rest @ ..] if rest.iter().all(|byte| *byte == b' '));
        if !is_masked_text && !is_masked_number {
            return Vec::new();
        }
        let text = &whole[offset as usize..][..bytes.0.len()];
        texts.extend(str::from_utf8(text).ok().filter(|text| Secrets::text(text).is_ok()).map(str::to_owned));
    }
    texts
}

fn is_piece_of(piece: &str, text: &str) -> bool {
    // A title starts with a capital.
    let (piece, text) = (piece.to_ascii_lowercase(), text.to_ascii_lowercase());
    // A secret that stands twice in a row is under one mask, and is no piece of that.
    text.contains(&piece) && !text.split(&piece).all(str::is_empty)
}

impl Journal {
    fn has_changed(&self, sequence: Seq) -> bool {
        self.patches.contains_key(&sequence.0) || self.logs.contains_key(&sequence)
    }
}
