//! From the history to the context: pairing calls with results, and loading what is stored elsewhere.

use std::sync::Arc;

use super::{Content, Context, Exchange, Item, Object, Outcome, Step};
use crate::AttachmentId;
use crate::artifacts::{self, BlobRef};
use crate::attachments::AttachmentStaged;
use crate::goals::{Goals, NoticeTemplates, escape};
use crate::history::{Body, History, Message, Piece, Reply, ToolResult};
use crate::replies::{BlockKind, Ending};
use crate::schema::marks::is_blank;
use crate::tasks::{TaskStatus, Tasks};
use crate::turns::{Part, PartKind, UserMessage};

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
    /// The context of a history, without the goal and tasks. A session's `context()` calls this for you.
    ///
    /// # Errors
    ///
    /// Those of `sources`.
    #[doc(hidden)]
    pub fn of_history<S: Sources>(history: &History, sources: &mut S) -> Result<Self, S::Error> {
        let mut builder = Builder { history, sources };
        let mut items = Vec::new();
        for message in history.messages().filter(|message| !message.excluded) {
            items.extend(match &message.body {
                Body::System(text) => Some(Item::System(text.clone())).filter(|_| !is_blank(text)),
                Body::Summary(summary) => Some(Item::Summary(summary.clone())),
                Body::User(message) => {
                    Some(builder.user(message)?).filter(|it| !it.is_empty()).map(Item::User)
                }
                Body::Assistant(reply) => Some(Item::Assistant(builder.exchange(message, reply)?)),
                // A result travels with its call, or not at all.
                Body::Tool(_) => None,
            });
        }
        Ok(Self { items, ..Self::default() })
    }

    /// Adds the goal's notice and the open tasks, which compaction therefore cannot lose. They go last, so that
    /// the provider's prompt cache keeps its prefix.
    #[must_use]
    #[doc(hidden)]
    pub fn with_notices(mut self, goals: &Goals, tasks: &Tasks, templates: &NoticeTemplates) -> Self {
        let open = tasks.iter().filter(|task| task.status != TaskStatus::Completed);
        let list: String = open
            .map(|task| escape(&format!("- [{}] {}: {}\n", task.status, task.task_id, task.title)))
            .collect();
        let tasks = (!list.is_empty()).then(|| format!("These tasks are open:\n<tasks>\n{list}</tasks>"));
        let notices = goals.notice().map(|notice| notice.render(templates)).into_iter().chain(tasks);
        let notices: Vec<_> = notices.filter_map(Content::text).collect();
        self.items.extend((!notices.is_empty()).then_some(Item::Notice(notices)));
        self
    }
}

struct Builder<'a, S> {
    history: &'a History,
    sources: &'a mut S,
}

impl<S: Sources> Builder<'_, S> {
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
                None => Content::notice(format_args!("the attachment {id} is lost")),
            });
        }
        self.add_parts(&message.parts, &mut content)?;
        Ok(content)
    }

    fn file(&mut self, blob: &BlobRef, name: &str, media_type: &str) -> Result<Content, S::Error> {
        Ok(self
            .sources
            .blob(blob)?
            .map_or_else(|| purged(blob), |bytes| Content::of_file(name, media_type, &bytes)))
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
            steps,
        })
    }

    fn outcome(&mut self, call: &Piece) -> Result<Outcome, S::Error> {
        let stand_in = match call.result_id.and_then(|id| self.history.message(id)) {
            Some(Message { body: Body::Tool(result), excluded: false, .. }) => return self.result(result),
            _ if call.result_id.is_some() => "The result of this call was left out of the conversation.",
            _ => call.stand_in(crate::Seq(u64::MAX)),
        };
        Ok(Outcome { is_error: true, content: vec![Content::Text(stand_in.into())] })
    }

    fn result(&mut self, result: &ToolResult) -> Result<Outcome, S::Error> {
        let mut content = Vec::new();
        for (inline, blob) in [(&result.output, &result.output_blob), (&result.error, &result.error_blob)] {
            match blob.as_ref().map(|blob| Ok((blob, self.sources.blob(blob)?))).transpose()? {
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

fn purged(blob: &BlobRef) -> Content {
    Content::notice(format_args!("{} bytes of content were purged", blob.bytes))
}
