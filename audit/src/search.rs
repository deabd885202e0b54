//! Finds text in messages, tool calls and their results, and in whatever else an event holds.

use std::io;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use serde::Serialize;
use sessionlog::session::TitleSource;
use sessionlog::{Event, Filter, Kind, Payload, Reader, Seq, SessionId, StoredEvent, Timestamp};

use crate::view::rows::Rows;
use crate::view::text::one_line;
use crate::view::{fields, with_whole_output};
use crate::{Error, Observer, Result, Scope, loose};

/// These hold no text but ids and the pieces of other events.
const UNSEARCHED: [Kind; 5] = [
    Kind::ImportProgressed,
    Kind::ImportCovered,
    Kind::TurnProviderUsageReported,
    Kind::UsageItemized,
    Kind::ContextFillRecorded,
];
/// These make up nearly all of a log. All that their rows say is stored in them as text, but for numbers and `ROW_WORDS`.
const SIFTED: [Kind; 6] = [
    Kind::UserMessage,
    Kind::AssistantReply,
    Kind::ToolExecStart,
    Kind::ToolExecEnd,
    Kind::CallObserved,
    Kind::SourceRecord,
];
const ROW_WORDS: &str =
    "attachment encrypted exit human verification goal injected text image document opaque";
const BEFORE_BYTES: usize = 30;
const AFTER_COLUMNS: usize = 60;

/// What to look for, in any letter case.
#[derive(Debug, Clone)]
pub struct Query {
    pattern: Regex,
    /// Finds what an event's stored bytes must hold if it is to match. Those that lack it need no decoding.
    sieve: Option<regex::bytes::Regex>,
}

/// The first match in one event.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The session.
    pub session_id: SessionId,
    /// Its title.
    #[serde(skip)]
    pub session_title: String,
    /// The event.
    pub sequence: Seq,
    /// Its time.
    #[serde(serialize_with = "crate::view::time_as_json")]
    pub time: Timestamp,
    /// Its type.
    pub r#type: &'static str,
    /// What a timeline calls it.
    #[serde(skip)]
    pub event_title: String,
    /// Whether it was copied from another session's history.
    pub inherited: bool,
    /// The match and the text around it, on one line.
    pub excerpt: String,
    /// Where in `excerpt` the match is.
    #[serde(skip)]
    pub found: Range<usize>,
}

impl Query {
    /// Looks for this very text.
    ///
    /// # Errors
    ///
    /// If it is too long to search for.
    pub fn text(text: &str) -> Result<Self> {
        Ok(Self { sieve: sieve(text), ..Self::regex(&regex::escape(text))? })
    }

    /// Looks for a regular expression.
    ///
    /// # Errors
    ///
    /// If it is not valid.
    pub fn regex(pattern: &str) -> Result<Self> {
        let pattern = RegexBuilder::new(pattern).case_insensitive(true).build();
        Ok(Self { pattern: pattern.map_err(|error| Error::InvalidPattern(error.to_string()))?, sieve: None })
    }

    /// Gives each hit to `take` session by session.
    ///
    /// # Errors
    ///
    /// [`Error::Write`] if `take` fails, and otherwise as for [`Scope::for_each`].
    pub fn run(
        &self,
        scope: &Scope,
        observer: &mut dyn Observer,
        mut take: impl FnMut(Hit) -> io::Result<()>,
    ) -> Result<()> {
        let read = |session: &Reader| {
            let mut hits = Vec::new();
            let outcome = if scope.counts(session) { self.search(session, &mut hits) } else { Ok(()) };
            (hits, outcome)
        };
        // Damage is reported after the hits before it.
        scope.map_each(observer, read, |_, (hits, outcome), _| {
            hits.into_iter().try_for_each(&mut take).map_err(Error::Write)?;
            outcome
        })
    }

    fn search(&self, session: &Reader, hits: &mut Vec<Hit>) -> Result<()> {
        let (mut replay, mut rows) =
            (session.replay(Filter::new().exclude(UNSEARCHED))?, Rows::new(session.id()));
        let (mut has_blobs, mut title) = (false, None);
        // The rows have missed the replies before this one that the sieve held back.
        let mut missed_replies =
            session.replay(Filter::new().only([Kind::AssistantReply]).without_bodies())?.peekable();
        while let Some(event) = replay.next_where(|stored| self.may_match(stored, has_blobs)) {
            let event = with_whole_output(event?, session)?;
            has_blobs |= event.kind() == Kind::ArtifactSaved;
            if matches!(&event.payload, Payload::SessionTitleUpdated(it) if it.source == TitleSource::Fallback)
            {
                // It only repeats the first prompt.
                continue;
            }
            if self.sieve.is_some() && event.kind() == Kind::CallAuthorized {
                // A verdict's row names its tool, which only the reply has.
                let is_earlier = |reply: &sessionlog::Result<Event>| {
                    reply.as_ref().is_ok_and(|it| it.sequence < event.sequence)
                };
                while let Some(Ok(reply)) = missed_replies.next_if(is_earlier) {
                    rows.note_tools(&reply);
                }
            }
            let row = rows.describe(&event);
            let shown = row.parts.into_iter().flat_map(|part| [part.text, part.label]).chain([row.note]);
            let mut texts = shown.chain(std::iter::once_with(|| unshown(&event.payload)).flatten());
            let Some([before, found, after]) =
                texts.find_map(|text| Some(excerpt(&text, self.pattern.find(&text)?)))
            else {
                continue;
            };
            let title = title.get_or_insert_with(|| {
                session.summary().map(|it| it.display_title().to_owned()).unwrap_or_default()
            });
            hits.push(Hit {
                session_id: session.id().clone(),
                session_title: title.clone(),
                sequence: event.sequence,
                time: event.time,
                r#type: event.kind().name(),
                event_title: row.title,
                inherited: event.inherited,
                found: before.len()..before.len() + found.len(),
                excerpt: [before, found, after].concat(),
            });
        }
        Ok(())
    }

    fn may_match(&self, stored: StoredEvent<'_>, has_blobs: bool) -> bool {
        let may_name_a_blob = has_blobs && stored.kind == Kind::ToolExecEnd;
        may_name_a_blob
            || !SIFTED.contains(&stored.kind)
            || self.sieve.as_ref().is_none_or(|it| it.is_match(stored.bytes))
    }
}

/// Looks for the longest word of a text. Between words, JSON's escapes and a row's layout make the stored bytes differ.
fn sieve(text: &str) -> Option<regex::bytes::Regex> {
    const MIN_WORD_BYTES: usize = 3;
    // JSON may escape even a digit or a letter, and the long s and the Kelvin sign match s and k.
    const ESCAPED_LETTER: &str = r"\\u(?:003[0-9]|00[4-7][0-9a-f]|017f|212a)";
    let must_be_stored =
        |word: &&str| word.parse::<u64>().is_err() && !ROW_WORDS.contains(&word.to_ascii_lowercase());
    let word = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(must_be_stored)
        .max_by_key(|word| word.len())?;
    let sieve = regex::bytes::Regex::new(&format!("(?i){word}|{ESCAPED_LETTER}"));
    sieve.ok().filter(|_| word.len() >= MIN_WORD_BYTES)
}

/// What a row leaves out, or shows with escapes: most of a call's arguments, and the texts inside JSON.
fn unshown(payload: &Payload) -> Vec<String> {
    let whole = |json: &str| [vec![fields(json)], loose::strings(json)].concat();
    match payload {
        Payload::AssistantReply(reply) => reply.blocks.iter().flat_map(|block| whole(&block.input)).collect(),
        Payload::ToolCallDeclared(call) => whole(&call.input),
        Payload::ToolExecStart(call) => whole(&call.input),
        Payload::SourceRecord(record) => loose::strings(&record.raw),
        Payload::CallObserved(observed) => observed.changes.iter().map(|it| it.diff.clone()).collect(),
        Payload::Continuation(it) => {
            it.replacement.iter().flat_map(|json| loose::strings(json.as_str())).collect()
        }
        _ => Vec::new(),
    }
}

/// What comes before the match, the match, and what follows, together on one line.
fn excerpt(text: &str, found: regex::Match<'_>) -> [String; 3] {
    let start = text.floor_char_boundary(found.start().saturating_sub(BEFORE_BYTES));
    let (before, after) = (&text[start..found.start()], &text[found.end()..]);
    let gap = |c: Option<char>| if c.is_some_and(char::is_whitespace) { " " } else { "" };
    [
        [if start > 0 { "…" } else { "" }, &one_line(before, AFTER_COLUMNS), gap(before.chars().next_back())]
            .concat(),
        one_line(found.as_str(), AFTER_COLUMNS),
        [gap(after.chars().next()), &one_line(after, AFTER_COLUMNS)].concat(),
    ]
}
