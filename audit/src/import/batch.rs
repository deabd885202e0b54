//! Drafts on their way into a session, with the records to fall back on if any is refused.

use std::ops::Range;

use sessionlog::history::{History, HistoryRewound};
use sessionlog::imports::SourceRecord;
use sessionlog::{ArtifactInfo, Draft, Error, Filter, Payload, Projection, Seq, Session, Timestamp, TurnId};

use super::recorder::{Blob, Mapped};
use super::{Format, oversize};
use crate::Result;

/// A long turn is cut into batches of about this much source text, which bounds memory.
pub(super) const BATCH_BYTES: usize = 256 << 10;

/// How the refs of an importer's other blobs begin.
pub(super) const MEDIA_FOLDER: &str = "media/";
pub(super) const OUTPUTS_FOLDER: &str = "outputs/";
/// Where the blobs of records that are too large for a batch go.
pub(super) const OVERSIZE_FOLDER: &str = "imported/";

/// A record's kind and text, as ranges of the batch's `texts`.
struct Held {
    kind: Range<usize>,
    text: Range<usize>,
    is_kept: bool,
}

pub(super) struct Batch {
    format: Format,
    drafts: Vec<Draft>,
    /// For each draft, its record's index in `records`, unless the importer added it itself.
    origins: Vec<Option<usize>>,
    records: Vec<Held>,
    texts: String,
    /// The images and long outputs that the drafts name.
    blobs: Vec<Blob>,
    blob_bytes: usize,
    /// The turn to whose end the history goes back first. Only the log knows that message's sequence.
    rewind: Option<(TurnId, Timestamp)>,
}

impl Batch {
    pub(super) fn new(format: Format) -> Self {
        let (drafts, origins, records, texts, blobs) = Default::default();
        Self { format, drafts, origins, records, texts, blobs, blob_bytes: 0, rewind: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.drafts.is_empty()
    }

    pub(super) fn source_bytes(&self) -> usize {
        self.texts.len() + self.blob_bytes
    }

    pub(super) fn ends_turn(&self) -> bool {
        let last = self.drafts.last().map(|draft| &draft.payload);
        matches!(last, Some(Payload::TurnDone(_) | Payload::TurnCanceled(_) | Payload::TurnError(_)))
    }

    /// Adds a draft that comes from no record.
    pub(super) fn add(&mut self, draft: Draft) {
        self.insert(draft, None);
    }

    /// The importer's own notes go before the end of a turn, so that a fork can stop right at that.
    fn insert(&mut self, draft: Draft, origin: Option<usize>) {
        let is_note = matches!(
            draft.payload,
            Payload::SourceRecord(_) | Payload::ImportProgressed(_) | Payload::ImportCovered(_)
        );
        let index = self.drafts.len() - usize::from(is_note && self.ends_turn());
        self.drafts.insert(index, draft);
        self.origins.insert(index, origin);
    }

    pub(super) fn add_record(&mut self, mapped: Mapped, kind: &str, text: &str) {
        if self.texts.is_empty() {
            self.texts.reserve(BATCH_BYTES);
        }
        let [kind_range, text_range] = [kind, text].map(|piece| {
            self.texts.push_str(piece);
            self.texts.len() - piece.len()..self.texts.len()
        });
        let origin = Some(self.records.len());
        self.records.push(Held { kind: kind_range, text: text_range, is_kept: mapped.keep });
        self.rewind = self.rewind.take().or(mapped.rewind_to.clone().map(|turn_id| (turn_id, mapped.time)));
        let kept = if mapped.keep {
            Some(SourceRecord::new(self.format.name(), kind, text))
        } else {
            let fields = mapped.unknown_fields_as_json();
            fields.map(|fields| SourceRecord::new(self.format.name(), format!("{kind}/other-fields"), fields))
        };
        let kept = kept.map(|record| Draft::new(record).time(mapped.time));
        self.blob_bytes += mapped.blobs.iter().map(|blob| blob.bytes.len()).sum::<usize>();
        self.blobs.extend(mapped.blobs);
        for draft in mapped.drafts.into_iter().chain(kept) {
            self.insert(draft.inherited(mapped.inherited), origin);
        }
    }

    /// Appends it as one batch. No record is lost, or stops the import, because its drafts are refused.
    pub(super) fn append_to(mut self, session: &mut Session) -> Result<()> {
        // Blobs go first, so that no event names one that a crash kept from being saved.
        for Blob { r#ref, media_type, bytes } in self.blobs.drain(..) {
            session.save_blob(ArtifactInfo::new(r#ref).media_type(media_type), bytes)?;
        }
        if let Some((turn_id, time)) = self.rewind.take()
            && let Some(message) = last_message(session, &turn_id)?
        {
            self.drafts.insert(0, Draft::new(HistoryRewound::new(message)).time(time));
            self.origins.insert(0, Some(0));
        }
        while !self.is_empty() {
            match session.append_batch(self.drafts.clone()) {
                Ok(_) => break,
                Err(Error::Refused(refusal)) => match refusal.draft_index {
                    Some(index) => self.give_up_on(index),
                    // No one draft is at fault, so the batch is too large.
                    None if self.records.iter().any(Held::is_huge) => self.move_to_blobs(session)?,
                    None => return Err(refusal.into()),
                },
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Takes out a draft that the engine refused, and keeps its record in its place.
    fn give_up_on(&mut self, index: usize) {
        match self.origins[index].map(|origin| &mut self.records[origin]).filter(|record| !record.is_kept) {
            Some(record) => {
                record.is_kept = true;
                let (kind, text) = (&self.texts[record.kind.clone()], &self.texts[record.text.clone()]);
                self.drafts[index].payload = SourceRecord::new(self.format.name(), kind, text).into();
            }
            None => {
                self.drafts.remove(index);
                self.origins.remove(index);
            }
        }
    }

    fn move_to_blobs(&mut self, session: &mut Session) -> Result<()> {
        for (origin, record) in self.records.iter_mut().enumerate().filter(|(_, record)| record.is_huge()) {
            let blob_ref = format!("{OVERSIZE_FOLDER}{}", session.state().next_sequence());
            session.save_blob(&*blob_ref, &self.texts[std::mem::take(&mut record.text)])?;
            record.is_kept = true;
            for (draft, _) in self.drafts.iter_mut().zip(&self.origins).filter(|(_, it)| **it == Some(origin))
            {
                oversize::shorten(&mut draft.payload, &blob_ref);
            }
        }
        Ok(())
    }
}

impl Held {
    fn is_huge(&self) -> bool {
        self.text.len() > BATCH_BYTES
    }
}

fn last_message(session: &Session, turn_id: &TurnId) -> Result<Option<Seq>> {
    let Some(turn) = session.state().turns.get(turn_id) else { return Ok(None) };
    let of_turn = Filter::new().after(turn.first_seq.0.checked_sub(1).map(Seq)).through(turn.last_seq);
    let mut history = History::default();
    for event in session.reader().replay(of_turn)? {
        history.apply(&event?);
    }
    Ok(history.messages().next_back().map(|message| message.id))
}
