//! Keeping the start of a context, so that a step builds and renders only what is new.
//!
//! All that comes before the latest reply is *settled*: it changes only if the host changes the history, or a result
//! comes late. The history says when that happens, and the cache then starts again.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use super::build::{Builder, Progress};
use super::renderer::Renderer;
use super::{Api, Context, Item, RequestBody, Sources};
use crate::history::{History, Message};
use crate::{Event, Kind, Seq};

/// What a session's handle keeps of its last context.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct ContextCache {
    settled: Settled,
    progress: Progress,
    /// The last event that the history had when `settled` was last extended.
    as_of: Seq,
}

impl ContextCache {
    /// The same as [`Context::of_history`]. Each call must be given the same history, kept current.
    ///
    /// # Errors
    ///
    /// Those of `sources`.
    pub fn context<S: Sources>(&mut self, history: &History, sources: &mut S) -> Result<Context, S::Error> {
        // After an error nothing is kept, since the builder may have stopped anywhere.
        let mut kept = std::mem::take(self);
        if history.changes.first_since(kept.as_of).is_some_and(|index| index < kept.progress.message_count) {
            kept = Self::default();
        }
        let mut builder = Builder::new(history, sources, kept.progress);
        let latest_reply = history.messages().rev().position(can_start_a_stretch);
        let settled_count = latest_reply.map_or(0, |from_end| history.messages().count() - 1 - from_end);
        if settled_count > builder.progress.message_count {
            kept.settled.stretches.push(builder.advance(settled_count)?.into());
        }
        *self =
            Self { settled: kept.settled, progress: builder.progress.clone(), as_of: history.changes.now };
        let items = builder.into_rest(usize::MAX)?;
        Ok(Context { settled: self.settled.clone(), items, ..Context::default() })
    }

    /// Takes note of an event. The history does not show what happens to the blobs and attachments that it names.
    #[inline]
    pub fn observe(&mut self, event: &Event) {
        let is_outdated = match event.kind() {
            Kind::ArtifactsPurged | Kind::TextErased => true,
            Kind::ArtifactSaved | Kind::AttachmentStaged => self.progress.lacks_content,
            _ => false,
        };
        if is_outdated {
            *self = Self::default();
        }
    }
}

impl Context {
    /// The same as [`of_history`](Self::of_history), but it frees the history as it goes.
    ///
    /// # Errors
    ///
    /// Those of `sources`.
    #[doc(hidden)]
    pub fn of_owned_history<S: Sources>(mut history: History, sources: &mut S) -> Result<Self, S::Error> {
        const REPLIES_AT_ONCE: usize = 64;
        let replies = history.messages().enumerate().filter(|(_, message)| can_start_a_stretch(message));
        let ends: Vec<_> = replies.map(|(index, _)| index).step_by(REPLIES_AT_ONCE).collect();
        let (mut settled, mut progress) = (Settled::default(), Progress::default());
        for end in ends {
            let (start, mut builder) = (progress.message_count, Builder::new(&history, sources, progress));
            settled.stretches.push(builder.advance(end)?.into());
            progress = builder.progress;
            // A result comes after its call, so no later message needs these.
            history.discard_bodies(start..end);
        }
        let items = Builder::new(&history, sources, progress).into_rest(usize::MAX)?;
        Ok(Self { settled, items, ..Self::default() })
    }

    /// The same as [`render`](Self::render), but it frees the context as it goes. For a single request of a long
    /// conversation, that takes half the memory.
    pub fn into_request(mut self, api: impl Into<Api>) -> RequestBody {
        let mut renderer = Renderer::new(api.into());
        for stretch in std::mem::take(&mut self.settled.stretches) {
            renderer.add(&stretch);
        }
        renderer.add(&self.items);
        renderer.finish(&self)
    }
}

/// A reply always makes an item, so a note that follows it never has to change the stretch before.
fn can_start_a_stretch(message: &Message) -> bool {
    message.reply().is_some() && !message.excluded
}

/// The settled items of a context. Clones share them, and what has been rendered of them.
#[derive(Clone, Default)]
pub(super) struct Settled {
    stretches: Vec<Arc<[Item]>>,
    /// The renderer that was used last, and how many of the stretches it has had.
    rendered: Arc<Mutex<Option<(Renderer, usize)>>>,
}

impl Settled {
    /// A renderer that has had all of these items.
    pub(super) fn renderer(&self, api: Api) -> Renderer {
        let mut slot = self.rendered.lock().unwrap_or_else(PoisonError::into_inner);
        // It may be for another API, or a later context may have taken it further than this one goes.
        let fits =
            |(renderer, done): &(Renderer, usize)| *renderer.api() == api && *done <= self.stretches.len();
        let (mut renderer, done) = slot.take().filter(fits).unwrap_or_else(|| (Renderer::new(api), 0));
        for stretch in &self.stretches[done..] {
            renderer.add(stretch);
        }
        *slot = Some((renderer.clone(), self.stretches.len()));
        renderer
    }
}

impl fmt::Debug for Settled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.stretches.iter().flat_map(|stretch| stretch.iter())).finish()
    }
}
