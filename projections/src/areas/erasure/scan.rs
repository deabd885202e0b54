//! Finds every copy of a secret in one log: whole, split between events, or cut short.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::layers::{self, Mark};
use super::{Patch, Secrets};
use crate::replies::BlockKind;
use crate::schema::Field;
use crate::{Event, Kind, Payload, Seq, TurnId};

/// Fields of text that other events or programs refer to, besides those whose names end in `_id` or `_ids`.
const FIXED_FIELDS: [&str; 13] = [
    "id",
    "ref",
    "refs",
    "keys",
    "kind",
    "format",
    "source",
    "provider",
    "model",
    "tool_name",
    "media_type",
    "stop_reason",
    "stream",
];
/// Fields that hold a provider's own JSON, and the keys in it whose values are ids or fixed words.
const NATIVE_FIELDS: [&str; 3] = ["native", "item", "replacement"];
const NATIVE_KEYS: [&str; 5] = ["type", "role", "id", "call_id", "tool_use_id"];
/// The events whose texts, one after another in a turn, are one text.
const STREAMED: [Kind; 4] =
    [Kind::ReasoningDelta, Kind::AssistantCommit, Kind::AssistantWorklogCommit, Kind::AssistantReply];
/// What stands after the start of a text that was cut, and before its end.
const CUT_AFTER: [&str; 4] = ["…", "...", "\n[", "\n\n["];
const CUT_BEFORE: [&str; 4] = ["…", "...", "]\n", "]\n\n"];
/// How much of a secret has to stand at a cut to be taken for it, in a title and elsewhere.
const MIN_TITLE_PIECE_BYTES: usize = 4;
const MIN_PIECE_BYTES: usize = 6;

fn is_free_text(name: &str) -> bool {
    !(name.ends_with("_id") || name.ends_with("_ids") || FIXED_FIELDS.contains(&name))
}

/// Shows `visit` each text of a payload that an erasure may change.
pub fn visit_texts(payload: &mut Payload, visit: &mut dyn FnMut(&[u8])) {
    payload.edit_texts(&mut |name, bytes| {
        if is_free_text(name) {
            visit(bytes);
        }
    });
}

/// One text that came in pieces.
#[derive(Default)]
struct Stream {
    bytes: Vec<u8>,
    /// Each piece's event, its number among that event's texts, and its place in `bytes`.
    pieces: Vec<(Seq, usize, Range<usize>)>,
}

/// The search of one log. It [looks](Self::look) at every event, and can then [mask](Self::mask) them.
pub struct Scan<'a> {
    secrets: &'a Secrets,
    found: BTreeSet<String>,
    streams: BTreeMap<(Option<TurnId>, u16), Stream>,
    streamed_marks: BTreeMap<(Seq, usize), Vec<Mark>>,
}

impl<'a> Scan<'a> {
    /// A search that has met nothing yet.
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, found: BTreeSet::new(), streams: BTreeMap::new(), streamed_marks: BTreeMap::new() }
    }

    /// The secrets that it has met.
    pub fn found(&self) -> &BTreeSet<String> {
        &self.found
    }

    /// A file's bytes without the secrets, if it has any.
    pub fn mask_file(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let marks = self.secrets.marks(bytes, &mut self.found);
        let mut masked = (!marks.is_empty()).then(|| bytes.to_vec())?;
        marks.iter().for_each(|mark| mark.apply(&mut masked));
        (masked != bytes).then_some(masked)
    }

    /// Takes note of the secrets in the next event.
    pub fn look(&mut self, mut event: Event) {
        let (kind, mut index) = (event.kind(), 0);
        // Its patches are no text, and changing them would change what it did.
        if kind == Kind::TextErased {
            return;
        }
        event.payload.edit_texts(&mut |name, bytes| {
            index += 1;
            if is_free_text(name) {
                self.secrets.marks(bytes, &mut self.found);
            }
            if STREAMED.contains(&kind) && matches!(name, "content" | "text") && !bytes.is_empty() {
                let stream = self.streams.entry((event.turn_id.clone(), kind.number())).or_default();
                // A commit repeats all of the turn's text so far.
                if kind == Kind::AssistantCommit && bytes.starts_with(&stream.bytes) {
                    stream.bytes.clear();
                }
                stream.pieces.push((
                    event.sequence,
                    index,
                    stream.bytes.len()..stream.bytes.len() + bytes.len(),
                ));
                stream.bytes.extend_from_slice(bytes);
            }
        });
    }

    /// Ends the looking.
    pub fn join_pieces(&mut self) {
        for (key, stream) in
            std::mem::take(&mut self.streams).into_iter().filter(|(_, it)| it.pieces.len() > 1)
        {
            // Whole messages that are put end to end can look like anything to a finder, but not like a known text.
            let is_whole_messages = key.1 == Kind::AssistantReply.number();
            let secrets =
                if is_whole_messages { self.secrets.without_finder() } else { self.secrets.clone() };
            let marks = secrets.marks(&stream.bytes, &mut self.found);
            for (sequence, index, piece) in stream.pieces {
                for mark in
                    marks.iter().filter(|mark| mark.range.start < piece.end && piece.start < mark.range.end)
                {
                    let range = mark.range.start.max(piece.start) - piece.start
                        ..mark.range.end.min(piece.end) - piece.start;
                    self.streamed_marks.entry((sequence, index)).or_default().push(Mark::text(range));
                }
            }
        }
    }

    /// Overwrites the secrets in an event. Nothing in it changes its length.
    pub fn mask(&self, event: &mut Event) {
        if event.kind() == Kind::TextErased {
            return;
        }
        let (before, mut index, mut free_texts) = (event.payload.clone(), 0, 0..);
        event.payload.edit_texts(&mut |name, bytes| {
            index += 1;
            if !is_free_text(name) {
                return;
            }
            let mut marks = self.streamed_marks.get(&(event.sequence, index)).cloned().unwrap_or_default();
            marks.extend(self.cut_copies(name, bytes));
            marks.extend(self.secrets.marks(bytes, &mut BTreeSet::new()));
            if let Some(patches) =
                free_texts.next().and_then(|it| self.secrets.places.get(&(event.sequence, it)))
            {
                marks.extend(patches.iter().filter_map(|patch| patch.as_mark(bytes.len())));
            }
            if marks.is_empty() {
                return;
            }
            let fixed = if NATIVE_FIELDS.contains(&name) { fixed_words(bytes) } else { Vec::new() };
            marks.iter().for_each(|mark| mark.apply(bytes));
            for (start, word) in fixed {
                bytes[start..start + word.len()].copy_from_slice(word.as_bytes());
            }
        });
        unsign(&mut event.payload, &before);
    }

    /// The pieces of a secret that stand where a title, a preview or an excerpt was cut.
    fn cut_copies(&self, name: &str, bytes: &[u8]) -> Vec<Mark> {
        let Ok(text) = str::from_utf8(bytes) else { return Vec::new() };
        if name != "title" {
            return layers::marks(text, &mut |text| pieces_at_cuts(text, &self.found, MIN_PIECE_BYTES));
        }
        // A title is on one line, starts with a capital, and may have lost its last punctuation.
        let as_title =
            |secret: &String| secret.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
        let (title, secrets) = (text.to_ascii_lowercase(), self.found.iter().map(as_title).collect());
        let mut ranges = pieces_at_cuts(&title, &secrets, MIN_TITLE_PIECE_BYTES);
        if let Some((before_fork, _)) = title.split_once(" (fork ") {
            ranges.extend(pieces_at_cuts(before_fork, &secrets, MIN_TITLE_PIECE_BYTES));
        }
        for secret in &secrets {
            ranges.extend(title.match_indices(&**secret).map(|(at, _)| at..at + secret.len()));
        }
        // That capital may be one outside ASCII.
        let first_len = text.chars().next().map_or(0, char::len_utf8);
        let rests = secrets.iter().filter_map(|secret| secret.get(first_len..).filter(|_| first_len > 1));
        ranges.extend(
            rests.filter(|rest| title[first_len..].starts_with(rest)).map(|rest| 0..first_len + rest.len()),
        );
        ranges.into_iter().map(Mark::text).collect()
    }
}

impl Patch {
    /// `None` if it does not fit into a text of this length.
    fn as_mark(&self, text_len: usize) -> Option<Mark> {
        let range = self.offset as usize..self.offset as usize + self.bytes.0.len();
        (range.end <= text_len).then(|| Mark { range, is_number: self.bytes.0.first() == Some(&b'0') })
    }
}

/// Where a secret's start stands before a cut or the end, and where its end stands after a cut.
fn pieces_at_cuts(text: &str, secrets: &BTreeSet<String>, min_bytes: usize) -> Vec<Range<usize>> {
    let ends = CUT_AFTER.iter().flat_map(|cut| text.match_indices(cut)).map(|(at, _)| at).chain([text.len()]);
    let starts = CUT_BEFORE.iter().flat_map(|cut| text.match_indices(cut)).map(|(at, cut)| at + cut.len());
    let lengths = |secret: &str| (min_bytes..secret.len()).rev();
    let mut ranges = Vec::new();
    for end in ends {
        let fits =
            |secret: &str, len: usize| secret.get(..len).is_some_and(|start| text[..end].ends_with(start));
        ranges.extend(
            secrets
                .iter()
                .filter_map(|secret| lengths(secret).find(|&len| fits(secret, len)))
                .map(|len| end - len..end),
        );
    }
    for start in starts {
        let fits = |secret: &str, len: usize| {
            secret.get(secret.len() - len..).is_some_and(|end| text[start..].starts_with(end))
        };
        ranges.extend(
            secrets
                .iter()
                .filter_map(|secret| lengths(secret).find(|&len| fits(secret, len)))
                .map(|len| start..start + len),
        );
    }
    ranges
}

/// The keys, ids and fixed words of a provider's JSON, each with its place.
fn fixed_words(bytes: &[u8]) -> Vec<(usize, String)> {
    let Some(json) = str::from_utf8(bytes).ok().filter(|text| layers::is_json(text)) else {
        return Vec::new();
    };
    let (mut words, mut key) = (Vec::new(), "");
    for token in layers::tokens(json).filter(|token| !token.is_number) {
        let word = &json[token.range.clone()];
        let is_key = json[token.range.end + 1..].trim_start().starts_with(':');
        let is_plain = word.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        if (is_key && is_plain) || (!is_key && NATIVE_KEYS.contains(&key)) {
            words.push((token.range.start, word.to_owned()));
        }
        key = if is_key { word } else { "" };
    }
    words
}

/// Blanks the signed form of reasoning that has changed. Its provider would refuse it, and without that form
/// it is not sent.
fn unsign(payload: &mut Payload, before: &Payload) {
    fn empty_object(_: &'static str, bytes: &mut [u8]) {
        if let [first, middle @ .., last] = bytes {
            *first = b'{';
            middle.fill(b' ');
            *last = b'}';
        }
    }
    match (payload, before) {
        (Payload::AssistantReply(reply), Payload::AssistantReply(before)) => {
            for (block, before) in reply.blocks.iter_mut().zip(&before.blocks) {
                if block.kind == BlockKind::Reasoning && block != before {
                    block.native.edit_texts("", &mut empty_object);
                }
            }
        }
        (Payload::AnthropicThinkingCommitted(it), Payload::AnthropicThinkingCommitted(before))
            if it != before =>
        {
            it.signature = " ".repeat(it.signature.len());
            it.data = " ".repeat(it.data.len());
        }
        (Payload::OpenaiReasoningCommitted(it), Payload::OpenaiReasoningCommitted(before))
            if it != before =>
        {
            it.item.edit_texts("", &mut empty_object);
        }
        _ => {}
    }
}
