//! Carrying an erasure over to a session that it did not reach.
//!
//! The erased text is recorded nowhere. But where the copy still has an event whole, and the original has it with `*`
//! in places, the same places are masked in the copy. What stood there is also erased from the copy's other events, if
//! it is unusual enough not to be anything else.

use std::collections::{BTreeMap, BTreeSet};

use super::journal::Journal;
use super::{EraseReport, Erasure};
use crate::artifacts::ArtifactKind;
use crate::erasure::{Patch, Places, Secrets, visit_texts};
use crate::{
    Actor, ApplyMode, Event, Filter, Json, Kind, Payload, Reader, RefusalCode, Result, Seq, Store, Timestamp,
};

/// What an event and its copy have in common: a time and a kind. A fork keeps sequences too, but an import does not.
type EventKey = (Timestamp, Kind);

impl Store {
    /// Erases from `copy` what was erased from `original`, as far as the two have the same events.
    ///
    /// It is for a copy that the erasure could not reach: a fork on another host, or a second import.
    ///
    /// # Errors and durability
    ///
    /// As for [`erase`](Self::erase), and [`Error::NotFound`](crate::Error::NotFound).
    #[doc(hidden)]
    pub fn erase_from_copy(&self, original: impl AsRef<str>, copy: impl AsRef<str>) -> Result<EraseReport> {
        let (original, copy) = (self.reader(original)?, self.reader(copy)?);
        let Difference { places, texts } = Difference::between(&original, &copy)?;
        // A title or a preview holds only a piece of the text. Erasing that piece everywhere would take too much.
        let is_whole = |text: &&String| !texts.iter().any(|other| is_piece_of(text, other));
        let texts: BTreeSet<_> =
            texts.iter().filter(|it| Secrets::is_distinctive(it)).filter(is_whole).cloned().collect();
        if places.is_empty() && texts.is_empty() {
            return Ok(EraseReport::default());
        }
        let erasure = Erasure::new(Secrets::at_places(places, texts)?).actor(Actor::system()).only([copy.id]);
        self.erase(&erasure, ApplyMode::Apply)
    }
}

/// What a copy has that is masked in its original.
#[derive(Default)]
struct Difference {
    places: Places,
    texts: BTreeSet<String>,
}

impl Difference {
    fn between(original: &Reader, copy: &Reader) -> Result<Self> {
        let (originals, mut difference) = (erased_events(original)?, Self::default());
        if originals.is_empty() {
            return Ok(difference);
        }
        for event in copy.replay(Filter::new())? {
            let event = event?;
            let Some(candidates) = originals.get(&key(&event)) else { continue };
            let (sequence, kind, whole) = (event.sequence, event.kind(), contents(copy, event)?);
            // A text that is all `*` fits any other of its length, so the closest of the candidates is the same event.
            let fitting = candidates.iter().filter_map(|masked| masks(&whole, masked, kind));
            let masked_bytes =
                |masks: &Vec<Vec<Patch>>| masks.iter().flatten().map(|it| it.bytes.0.len()).sum::<usize>();
            for (index, patches) in fitting.min_by_key(masked_bytes).into_iter().flatten().enumerate() {
                // A delta ends anywhere, so what is masked in one says nothing about other text.
                if !matches!(kind, Kind::ReasoningDelta | Kind::AssistantWorklogCommit) {
                    patches.iter().for_each(|patch| difference.note_text(&whole[index], patch));
                }
                if !patches.is_empty() {
                    difference.places.insert((sequence, index), patches);
                }
            }
        }
        Ok(difference)
    }

    fn note_text(&mut self, whole: &[u8], mask: &Patch) {
        let Ok(text) = str::from_utf8(&whole[mask.offset as usize..][..mask.bytes.0.len()]) else { return };
        self.texts.insert(text.into());
        // It may have stood inside JSON.
        self.texts.extend(format!("\"{text}\"").parse::<Json>().and_then(|json| json.decode()));
    }
}

/// The contents of each event that was erased from, and of any other with the same key.
fn erased_events(session: &Reader) -> Result<BTreeMap<EventKey, Vec<Vec<Vec<u8>>>>> {
    let (journal, mut events) = (Journal::read(&session.dir)?, BTreeMap::<_, Vec<_>>::new());
    if journal.last_erasure.is_none() {
        return Ok(events);
    }
    let mut replay = session.replay(Filter::new())?;
    while let Some(event) = replay.next_where(|stored| journal.has_changed(stored.sequence)) {
        events.entry(key(&event?)).or_default();
    }
    let mut replay = session.replay(Filter::new())?;
    while let Some(event) = replay.next_where(|stored| events.contains_key(&(stored.time, stored.kind))) {
        let event = event?;
        events.entry(key(&event)).or_default().push(contents(session, event)?);
    }
    Ok(events)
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

/// For each content of an event, the masks that turn it into that of another. `None` if they differ in any other way.
fn masks(whole: &[Vec<u8>], masked: &[Vec<u8>], kind: Kind) -> Option<Vec<Vec<Patch>>> {
    let is_mask = |patch: &Patch| match &patch.bytes.0[..] {
        [b'0', rest @ ..] => rest.iter().all(|byte| *byte == b' '),
        text => text.iter().all(|byte| *byte == b'*'),
    };
    // An erasure blanks the signature of reasoning that it has changed, and will do so in the copy too.
    let is_blanked = |text: &[u8]| text.iter().all(|byte| b"{ }".contains(byte));
    let of_pair = |(whole, masked): (&Vec<u8>, &Vec<u8>)| {
        let patches = if is_blanked(masked) { Vec::new() } else { Patch::between(whole, masked) };
        // A background log may have grown on one side.
        let fits = whole.len() == masked.len() || kind == Kind::ArtifactSaved;
        (fits && patches.iter().all(is_mask)).then_some(patches)
    };
    whole.iter().zip(masked).map(of_pair).collect()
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
