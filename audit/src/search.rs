//! Finds text in messages, tool calls and their results, and in whatever else an event holds.

use std::io;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use serde::Serialize;
use sessionlog::session::TitleSource;
use sessionlog::{Filter, Kind, Payload, Seq, SessionId, Timestamp};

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
const BEFORE_BYTES: usize = 30;
const AFTER_COLUMNS: usize = 60;

/// What to look for, in any letter case.
#[derive(Debug, Clone)]
pub struct Query {
    pattern: Regex,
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
        Self::regex(&regex::escape(text))
    }

    /// Looks for a regular expression.
    ///
    /// # Errors
    ///
    /// If it is not valid.
    pub fn regex(pattern: &str) -> Result<Self> {
        let pattern = RegexBuilder::new(pattern).case_insensitive(true).build();
        Ok(Self { pattern: pattern.map_err(|error| Error::InvalidPattern(error.to_string()))? })
    }

    /// Gives each hit to `take` as it is found, session by session.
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
        scope.for_each_counted(observer, |session, _| {
            let mut rows = Rows::new(session.id());
            let mut title = None;
            for event in session.replay(Filter::new())? {
                let event = with_whole_output(event?, session)?;
                let repeats_prompt = matches!(&event.payload, Payload::SessionTitleUpdated(it) if it.source == TitleSource::Fallback);
                if repeats_prompt || UNSEARCHED.contains(&event.kind()) {
                    continue;
                }
                let row = rows.describe(&event);
                let mut texts = row
                    .parts
                    .into_iter()
                    .flat_map(|part| [part.text, part.label])
                    .chain([row.note])
                    .chain(unshown(&event.payload));
                let Some([before, found, after]) =
                    texts.find_map(|text| Some(excerpt(&text, self.pattern.find(&text)?)))
                else {
                    continue;
                };
                // Damage further on is reported when the search gets there, after the hits before it.
                let title = title.get_or_insert_with(|| {
                    session.summary().map(|it| it.display_title().to_owned()).unwrap_or_default()
                });
                take(Hit {
                    session_id: session.id().clone(),
                    session_title: title.clone(),
                    sequence: event.sequence,
                    time: event.time,
                    r#type: event.kind().name(),
                    event_title: row.title,
                    inherited: event.inherited,
                    found: before.len()..before.len() + found.len(),
                    excerpt: [before, found, after].concat(),
                })
                .map_err(Error::Write)?;
            }
            Ok(())
        })
    }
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
