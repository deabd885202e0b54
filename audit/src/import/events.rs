//! Appends events in the store's own JSON form, one batch to a line.

use std::io::{self, BufRead};

use sessionlog::{Draft, Seq, Session, SessionId, Store};

use crate::error::is_not_found;
use crate::lines::{Line, Lines, is_filler};
use crate::view::torn_tail;
use crate::{Error, Observer, Result};

const MAX_LINE_BYTES: u64 = 64 << 20;

/// Appends each line of `input` to a session: an object is one event, and an array one atomic batch.
///
/// A first event of `session_configured` creates the session. `acknowledge` gets the last sequence of each line
/// once the store has it.
///
/// # Errors
///
/// At the first line that is refused. The lines before it stay.
pub fn append_events(
    store: &Store,
    id: &SessionId,
    input: impl BufRead,
    observer: &mut dyn Observer,
    acknowledge: impl FnMut(Seq) -> io::Result<()>,
) -> Result<()> {
    let mut target = Target { store, id, observer, session: None };
    target.open()?;
    let appended = target.append_all(input, acknowledge);
    let closed = target.session.map_or(Ok(()), Session::close);
    appended?;
    Ok(closed?)
}

struct Target<'a> {
    store: &'a Store,
    id: &'a SessionId,
    observer: &'a mut dyn Observer,
    /// `None` until it exists.
    session: Option<Session>,
}

impl Target<'_> {
    fn open(&mut self) -> Result<()> {
        let session = match self.store.open_session(self.id) {
            Err(error) if is_not_found(&error) => return Ok(()),
            session => session?,
        };
        if let Some(warning) = torn_tail(&session) {
            self.observer.warning(&warning);
        }
        self.session = Some(session);
        Ok(())
    }

    fn append_all(
        &mut self,
        input: impl BufRead,
        mut acknowledge: impl FnMut(Seq) -> io::Result<()>,
    ) -> Result<()> {
        let mut lines = Lines::new(input, MAX_LINE_BYTES);
        while let Some(line) = lines.next()? {
            let appended = self
                .append(&line)
                .map_err(|error| with_advice(error).at(format_args!("line {}", line.number)));
            if let Some(sequence) = appended? {
                acknowledge(sequence).map_err(Error::Write)?;
            }
        }
        Ok(())
    }

    fn append(&mut self, line: &Line<'_>) -> Result<Option<Seq>> {
        let Some(drafts) = drafts(line)? else { return Ok(None) };
        if self.session.is_none() {
            // Someone else may have created it while we waited for input.
            self.open()?;
        }
        let session = match &mut self.session {
            Some(session) => session.append_batch(drafts).map(|_| session)?,
            None => self.session.insert(self.store.create(self.id, drafts)?),
        };
        Ok(session.state().last_sequence)
    }
}

/// An event that only the engine writes can only have come from another session's log.
fn with_advice(error: Error) -> Error {
    if !error.to_string().contains("only the engine writes it") {
        return error;
    }
    Error::invalid(format_args!("{error}. To copy such a session, copy the session's folder instead"))
}

/// `None` for a blank line.
fn drafts(line: &Line<'_>) -> Result<Option<Vec<Draft>>> {
    let text = line.text.trim_matches(is_filler);
    if line.is_too_long || text.len() as u64 > MAX_LINE_BYTES {
        return Err(Error::invalid(format!("longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)));
    } else if line.is_lossy {
        return Err(Error::invalid("not valid UTF-8 or UTF-16"));
    } else if text.is_empty() {
        return Ok(None);
    }
    match Draft::batch_from_json(text)? {
        drafts if drafts.is_empty() => Err(Error::invalid("a batch needs at least one event")),
        drafts => Ok(Some(drafts)),
    }
}
