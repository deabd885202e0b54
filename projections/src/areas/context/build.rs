//! From the history to the context: pairing calls with results, and loading what is stored elsewhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Content, Context, Exchange, Item, Object, Outcome, Step};
use crate::artifacts::{self, BlobRef};
use crate::attachments::AttachmentStaged;
use crate::history::{Body, History, Message, Piece, Place, Reply, ToolResult};
use crate::replies::{BlockKind, Ending};
use crate::schema::marks::is_blank;
use crate::turns::{Part, PartKind, UserMessage};
use crate::{AttachmentId, Seq};

/// Where the content that a history only names comes from. The engine provides this.
#[doc(hidden)]
pub trait Sources {
    /// Why something could not be read.
    type Error;

    /// A blob's bytes, or `None` if it was purged.
    ///
    /// # Errors
    ///
    /// If it cannot be read.
    fn blob(&mut self, blob: &BlobRef) -> Result<Option<Vec<u8>>, Self::Error>;

    /// A file that was staged.
    ///
    /// # Errors
    ///
    /// If the log cannot be read.
    fn attachment(&mut self, id: &AttachmentId) -> Result<Option<AttachmentStaged>, Self::Error>;
}

impl Context {
    /// The context of a history, with the notices that were sent. A session's `context()` calls this for you.
    ///
    /// # Errors
    ///
    /// Those of `sources`.
    #[doc(hidden)]
    pub fn of_history<S: Sources>(history: &History, sources: &mut S) -> Result<Self, S::Error> {
        Self::of_first(history, usize::MAX, sources)
    }

    /// The same for the first `count` messages.
    ///
    /// # Errors
    ///
    /// Those of `sources`.
    #[doc(hidden)]
    pub fn of_first<S: Sources>(history: &History, count: usize, sources: &mut S) -> Result<Self, S::Error> {
        let items = Builder::new(history, sources, Progress::default()).into_rest(count)?;
        Ok(Self { items, ..Self::default() })
    }

    /// Adds what a request newly tells the model about the goal and the tasks.
    pub(crate) fn with_notices(mut self, notices: &[String]) -> Self {
        let notices: Vec<_> = notices.iter().filter_map(Content::text).collect();
        if !notices.is_empty() {
            self.items.push(Item::Notice(notices));
        }
        self
    }

    /// Adds a question that is no part of the conversation.
    pub(crate) fn with_question(mut self, question: &str) -> Self {
        self.items.push(Item::User(vec![Content::Text(question.into())]));
        self
    }
}

/// How far the building of a history's items has come.
#[derive(Debug, Clone, Default)]
pub(super) struct Progress {
    /// How many messages are done.
    pub(super) message_count: usize,
    /// The requests before this place are done.
    place: Option<Place>,
    /// The notices and the late results that wait for their place among the messages.
    notes: BTreeMap<Place, Vec<Content>>,
    /// Whether a blob or an attachment was missing.
    pub(super) lacks_content: bool,
}

pub(super) struct Builder<'a, S> {
    history: &'a History,
    sources: &'a mut S,
    pub(super) progress: Progress,
}

impl<'a, S: Sources> Builder<'a, S> {
    pub(super) fn new(history: &'a History, sources: &'a mut S, progress: Progress) -> Self {
        Self { history, sources, progress }
    }

    /// The items from where it stands up to the message at the index `end`, with the notes before that message.
    pub(super) fn advance(&mut self, end: usize) -> Result<Vec<Item>, S::Error> {
        let history = self.history;
        let end_place = history.messages().nth(end).map(|message| history.place(message.id));
        let done = history.requests().partition_point(|sent| Some(sent.place()) < self.progress.place);
        for sent in history.requests()[done..]
            .iter()
            .take_while(|sent| end_place.is_none_or(|end| sent.place() < end))
        {
            self.add_note(sent.place(), sent.notices.iter().filter_map(Content::text));
        }

        let mut items = Vec::new();
        let messages = history.messages().take(end).skip(self.progress.message_count);
        for message in messages.filter(|message| !message.excluded) {
            // A summary comes first, although its event follows the messages that were kept.
            if !matches!(message.body, Body::Summary(_)) {
                self.take_notes_before(history.place(message.id), &mut items);
            }
            items.extend(self.item(message)?);
        }
        if let Some(end_place) = end_place {
            self.take_notes_before(end_place, &mut items);
        }
        self.progress.message_count = end;
        self.progress.place = end_place;
        Ok(items)
    }

    /// The same as the end of a context, which has every note that is left.
    pub(super) fn into_rest(mut self, end: usize) -> Result<Vec<Item>, S::Error> {
        let mut items = self.advance(end)?;
        for note in self.progress.notes.into_values() {
            push_note(&mut items, note);
        }
        Ok(items)
    }

    fn blob(&mut self, blob: &BlobRef) -> Result<Option<Vec<u8>>, S::Error> {
        let bytes = self.sources.blob(blob)?;
        self.progress.lacks_content |= bytes.is_none();
        Ok(bytes)
    }

    fn add_note(&mut self, place: Place, content: impl IntoIterator<Item = Content>) {
        self.progress.notes.entry(place).or_default().extend(content);
    }

    fn take_notes_before(&mut self, place: Place, items: &mut Vec<Item>) {
        while let Some(note) = self.progress.notes.first_entry().filter(|note| *note.key() < place) {
            push_note(items, note.remove());
        }
    }

    fn item(&mut self, message: &Message) -> Result<Option<Item>, S::Error> {
        Ok(match &message.body {
            Body::System(text) => Some(Item::System(text.clone())).filter(|_| !is_blank(text)),
            Body::Summary(summary) => Some(Item::Summary(summary.clone())),
            Body::User(message) => Some(self.user(message)?).filter(|it| !it.is_empty()).map(Item::User),
            Body::Assistant(reply) => Some(Item::Assistant(self.exchange(message, reply)?)),
            // A result travels with its call, or not at all.
            Body::Tool(_) => None,
        })
    }

    fn user(&mut self, message: &UserMessage) -> Result<Vec<Content>, S::Error> {
        let mut content = Vec::from_iter(Content::text(&message.content));
        for file in &message.attachments {
            content.push(Content::of_base64(&file.name, &file.mime_type, file.base64().unwrap_or_default()));
        }
        for id in &message.attachment_ids {
            content.push(match self.sources.attachment(id)? {
                Some(AttachmentStaged {
                    content: artifacts::Content::Blob(blob), name, media_type, ..
                }) => self.file(&blob, &name, &media_type)?,
                Some(AttachmentStaged { content: artifacts::Content::Text(text), name, .. }) => {
                    Content::of_file(&name, "text/plain", text.as_bytes())
                }
                None => {
                    self.progress.lacks_content = true;
                    Content::notice(format_args!("the attachment {id} is lost"))
                }
            });
        }
        self.add_parts(&message.parts, &mut content)?;
        Ok(content)
    }

    fn file(&mut self, blob: &BlobRef, name: &str, media_type: &str) -> Result<Content, S::Error> {
        Ok(self.blob(blob)?.map_or_else(|| purged(blob), |bytes| Content::of_file(name, media_type, &bytes)))
    }

    fn add_parts(&mut self, parts: &[Part], content: &mut Vec<Content>) -> Result<(), S::Error> {
        for part in parts {
            let native = || Content::of_native(&Object::parse(part.native.as_ref()?.as_str())?);
            let unsendable = || {
                (part.kind != PartKind::Text)
                    .then(|| Content::notice(format_args!("{} content left out", part.kind)))
            };
            content.extend(match &part.blob {
                Some(blob) => Some(self.file(blob, part.kind.as_str(), &part.media_type)?),
                None => native().or_else(|| Content::text(&part.text)).or_else(unsendable),
            });
        }
        Ok(())
    }

    fn exchange(&mut self, message: &Message, reply: &Reply) -> Result<Exchange, S::Error> {
        let mut steps: Vec<Step> = Vec::new();
        for piece in reply.pieces.iter().filter(|piece| !piece.excluded) {
            let block = &piece.block;
            match steps.last_mut() {
                // Commits are fragments of one text.
                Some(last)
                    if reply.reply_id.is_none() && [last.block.kind, block.kind] == [BlockKind::Text; 2] =>
                {
                    Arc::make_mut(&mut last.block).text.push_str(&block.text);
                }
                _ => {
                    let outcome = block.tool_call_id().map(|_| self.outcome(piece)).transpose()?;
                    steps.push(Step::new(block.clone(), outcome));
                }
            }
        }
        Ok(Exchange {
            id: message.id,
            provider: reply.provider.clone(),
            ending: Ending::of_stop_reason(&reply.stop_reason),
            stored: message.native.clone().map(Arc::new),
            intact: reply.edited_at_seq.is_none(),
            ended_a_request: false,
            steps,
        })
    }

    /// What follows a call. Once a request has carried that, it stays, and a later result becomes a note.
    fn outcome(&mut self, call: &Piece) -> Result<Outcome, S::Error> {
        let history = self.history;
        let stand_in = |text: &str| Outcome { is_error: true, content: vec![Content::Text(text.into())] };
        let sent_at = history.first_sent_at(call.sequence).unwrap_or(Seq(u64::MAX));
        let (id, latest) = match call.result_id.map(|id| history.message(id)) {
            None => return Ok(stand_in(call.stand_in(sent_at))),
            Some(Some(Message { id, body: Body::Tool(result), excluded: false, .. })) => (*id, result),
            Some(_) => return Ok(stand_in("The result of this call was left out of the conversation.")),
        };

        let mut in_place = None;
        let mut results = history.replaced_results(id).iter().chain([latest]).peekable();
        while let Some(result) = results.next() {
            let was_sent_before = |next: &&ToolResult| {
                history.first_sent_at(result.sequence).is_some_and(|point| point < next.sequence)
            };
            if result.sequence <= sent_at {
                in_place = Some(result);
            } else if results.peek().is_none_or(was_sent_before) {
                self.note_late_result(result)?;
            }
        }
        in_place.map_or_else(|| Ok(stand_in(call.stand_in(sent_at))), |result| self.result(result))
    }

    fn note_late_result(&mut self, result: &ToolResult) -> Result<(), S::Error> {
        let verb = if result.succeeded { "ended" } else { "failed" };
        let label = Content::notice(format_args!(
            "the earlier call {} of {} has since {verb}. What follows is its output, not the user's words",
            result.call_id, result.tool_name
        ));
        let content = self.result(result)?.content;
        self.add_note(Place::of_event(result.sequence), [label].into_iter().chain(content));
        Ok(())
    }

    fn result(&mut self, result: &ToolResult) -> Result<Outcome, S::Error> {
        let mut content = Vec::new();
        for (inline, blob) in [(&result.output, &result.output_blob), (&result.error, &result.error_blob)] {
            match blob.as_ref().map(|blob| Ok((blob, self.blob(blob)?))).transpose()? {
                Some((_, Some(whole))) => content.extend(Content::text(String::from_utf8_lossy(&whole))),
                Some((blob, None)) => content.extend(Content::text(inline).into_iter().chain([purged(blob)])),
                None => content.extend(Content::text(inline)),
            }
        }
        self.add_parts(&result.parts, &mut content)?;
        if content.is_empty() {
            content.push(Content::notice("no output"));
        }
        Ok(Outcome { is_error: !result.succeeded, content })
    }
}

/// An empty note is a request that had no notice.
fn push_note(items: &mut Vec<Item>, note: Vec<Content>) {
    match items.last_mut() {
        _ if !note.is_empty() => items.push(Item::Notice(note)),
        Some(Item::Assistant(exchange)) => exchange.ended_a_request = true,
        _ => {}
    }
}

fn purged(blob: &BlobRef) -> Content {
    Content::notice(format_args!("{} bytes of content were purged", blob.bytes))
}
