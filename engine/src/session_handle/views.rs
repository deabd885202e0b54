//! Projections that a handle folds once and then keeps current.

use std::any::Any;

use super::{Session, held_dir};
use crate::context::ContextCache;
use crate::fold::{self, Checkpoint};
use crate::fs::Dir;
use crate::log::Writer;
use crate::turns::TurnState;
use crate::{Error, Event, Filter, Kind, Projection, Replay, Result, Seq, SessionState};

impl Session {
    /// Any projection of this session, ours or yours. The first call folds it; from then on each append keeps it
    /// current, so asking at every step costs nothing.
    ///
    /// A projection of your own is also checkpointed in snapshots from then on, unless it
    /// [declines](Projection::SNAPSHOT). So the next handle or [`Reader`](crate::Reader) folds only what came after.
    ///
    /// ```
    /// use sessionlog::tasks::TaskCreated;
    /// use sessionlog::{Event, Projection, Store};
    ///
    /// #[derive(Default, serde::Serialize, serde::Deserialize)]
    /// struct Count(u64);
    ///
    /// impl Projection for Count {
    ///     const NAME: &str = "count";
    ///     const VERSION: u32 = 1;
    ///
    ///     fn apply(&mut self, _: &Event) {
    ///         self.0 += 1;
    ///     }
    /// }
    ///
    /// let mut session = Store::in_memory().open_or_create("s", "/w")?;
    /// assert_eq!(session.view::<Count>()?.0, 1);
    /// session.append(TaskCreated::new("Build"))?;
    /// assert_eq!(session.view::<Count>()?.0, 2);
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of a [`Reader`](crate::Reader), and [`Error::Poisoned`](crate::Error::Poisoned).
    pub fn view<P: Projection>(&mut self) -> Result<&P> {
        self.views.get(held_dir(&self.writer, self.dormant)?)
    }

    /// One turn in full, if there is such a turn. Only its own stretch of the log is folded, and the turn that
    /// was asked for last is kept current.
    ///
    /// # Errors
    ///
    /// As for [`view`](Self::view).
    pub fn turn(&mut self, turn_id: impl AsRef<str>) -> Result<Option<&TurnState>> {
        let (state, dir, views) = self.parts()?;
        let Some(row) = state.turns.get(turn_id.as_ref()) else { return Ok(None) };
        views.get_or(|turn: &TurnState| turn.turn_id == row.turn_id, || fold::turn(dir, row)).map(Some)
    }

    /// The views together with what they are folded from, which a borrow of the whole handle would keep apart.
    pub(crate) fn parts(&mut self) -> Result<(&SessionState, &Dir, &mut Views)> {
        Ok((self.ledger.state(), held_dir(&self.writer, self.dormant)?, &mut self.views))
    }
}

#[derive(Default)]
pub(crate) struct Views {
    kept: Vec<Box<dyn View>>,
    /// The events that the loop has needed lately, the latest last: the reply with the calls, and the instructions.
    events: Vec<Event>,
    pub context: ContextCache,
}

impl Views {
    /// One event. Finding it in the log means reading its segment up to there, so the last few are kept.
    pub fn event(&mut self, dir: &Dir, sequence: Seq) -> Result<&Event> {
        let event = match self.events.iter().position(|event| event.sequence == sequence) {
            Some(index) => self.events.remove(index),
            None => {
                let filter = Filter::new().after(sequence.0.checked_sub(1).map(Seq)).through(sequence);
                Replay::open(dir, filter)?.next().unwrap_or_else(|| Err(Error::past_end(sequence.0)))?
            }
        };
        Ok(self.remember(event))
    }

    /// Keeps a reply that was just written, since its calls are about to be handed out.
    pub fn remember_calls(&mut self, written: Vec<Event>) {
        if let Some(reply) = written.into_iter().find(|event| event.kind() == Kind::AssistantReply) {
            self.remember(reply);
        }
    }

    fn remember(&mut self, event: Event) -> &Event {
        const CAPACITY: usize = 3;
        if self.events.len() >= CAPACITY {
            self.events.remove(0);
        }
        self.events.push_mut(event)
    }

    pub fn get<P: Projection>(&mut self, dir: &Dir) -> Result<&P> {
        if self.find::<P>().is_none() {
            let (value, checkpoint) = fold::resume::<P>(dir, None)?;
            self.kept.push(Box::new(Kept { value, checkpoint }));
        }
        Ok(self.find().expect("it was found or added just above"))
    }

    /// The view if it `fits`, or else one from `fold`, which knows better than a snapshot where to start.
    pub fn get_or<P: Projection>(
        &mut self,
        fits: impl Fn(&P) -> bool,
        fold: impl FnOnce() -> Result<P>,
    ) -> Result<&P> {
        let kept = self.take::<P>().filter(|kept| fits(&kept.value));
        self.kept.push(kept.map_or_else(|| fold().map(Kept::new), Ok)?);
        Ok(self.find().expect("it was added just above"))
    }

    /// Lends out one view together with all the others.
    pub fn with<P: Projection, T>(
        &mut self,
        fold: impl FnOnce() -> Result<P>,
        work: impl FnOnce(&P, &mut Self) -> Result<T>,
    ) -> Result<T> {
        let kept = self.take::<P>().map_or_else(|| fold().map(Kept::new), Ok)?;
        let outcome = work(&kept.value, self);
        self.kept.push(kept);
        outcome
    }

    fn take<P: Projection>(&mut self) -> Option<Box<Kept<P>>> {
        let index = self.kept.iter().position(|view| (&**view as &dyn Any).is::<Kept<P>>())?;
        (self.kept.swap_remove(index) as Box<dyn Any>).downcast().ok()
    }

    fn find<P: Projection>(&self) -> Option<&P> {
        self.kept
            .iter()
            .find_map(|view| (&**view as &dyn Any).downcast_ref::<Kept<P>>())
            .map(|kept| &kept.value)
    }

    #[inline]
    pub fn apply(&mut self, events: &[Event], bytes: u64) {
        for event in events {
            self.context.observe(event);
        }
        // If an embedder's fold panics, the views are dropped rather than kept half-updated.
        let mut views = std::mem::take(&mut self.kept);
        views.iter_mut().for_each(|view| view.apply(events, bytes));
        self.kept = views;
    }

    pub fn save_snapshots(&mut self, writer: &Writer) {
        self.kept.iter_mut().for_each(|view| view.save_snapshot(writer));
    }
}

trait View: Any + Send {
    fn apply(&mut self, events: &[Event], bytes: u64);
    fn save_snapshot(&mut self, writer: &Writer);
}

struct Kept<P> {
    value: P,
    checkpoint: Checkpoint,
}

impl<P> Kept<P> {
    fn new(value: P) -> Box<Self> {
        Box::new(Self { value, checkpoint: Checkpoint::default() })
    }
}

impl<P: Projection> View for Kept<P> {
    fn apply(&mut self, events: &[Event], bytes: u64) {
        events.iter().filter(|event| P::wants(event.kind())).for_each(|event| self.value.apply(event));
        self.checkpoint.grow(bytes);
    }

    fn save_snapshot(&mut self, writer: &Writer) {
        if P::SNAPSHOT {
            self.checkpoint.save_if_due(writer, &self.value);
        }
    }
}
