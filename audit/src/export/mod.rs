//! A session as one file to share.

mod atif;
mod file;
mod html;
mod markdown;

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use sessionlog::{Event, Filter, Reader, Seq, SessionState, Store};

use self::html::SessionLink;
use crate::view::row::Row;
use crate::view::with_whole_output;
use crate::{Error, Redactor, Result, sessions};

/// The kinds of file that a session can be written as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// An interactive report that works offline.
    Html,
    /// The state and the timeline as text.
    Markdown,
    /// A trajectory for other tools.
    Atif,
}

/// A session as it stood when this was made, so that all of an export agrees though a writer goes on.
pub struct Export {
    store: Store,
    reader: Reader,
    state: SessionState,
    through: Seq,
    redactor: Option<Redactor>,
}

impl Export {
    /// Opens a session, named as for [`sessions::find`].
    ///
    /// # Errors
    ///
    /// If it is not there, or cannot be read.
    pub fn new(store: &Store, session: &str) -> Result<Self> {
        let reader = sessions::find(store, session)?;
        let state = reader.state()?;
        let through = state.last_sequence.unwrap_or_default();
        Ok(Self { store: store.clone(), reader, state, through, redactor: None })
    }

    /// Masks secrets in the exported copy.
    pub fn redact(mut self, redactor: impl Into<Option<Redactor>>) -> Self {
        self.redactor = redactor.into();
        self
    }

    /// Writes the document to `out`.
    ///
    /// # Errors
    ///
    /// If the session is damaged, or `out` fails.
    pub fn write(&self, format: Format, out: &mut dyn Write) -> Result<()> {
        out.write_all(&self.document(format)?).map_err(Error::Write)
    }

    /// Writes the document to a file.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write). An earlier file at `path` then stays as it was.
    pub fn save(&self, format: Format, path: &Path) -> Result<()> {
        file::replace(path, &self.document(format)?)
    }

    /// Made whole first, so that damage halfway through leaves no output that looks complete.
    fn document(&self, format: Format) -> Result<Vec<u8>> {
        let mut document = Vec::new();
        match format {
            Format::Html => html::write(self, &self.relatives()?, &mut document)?,
            Format::Markdown => markdown::write(self, &self.state, &mut document)?,
            Format::Atif => atif::write(self, &mut document)?,
        }
        Ok(document)
    }

    /// The session's parent and its sub-agents, as far as the store has them.
    fn relatives(&self) -> Result<Vec<SessionLink>> {
        let (id, own) = (self.reader.id(), self.state.summary());
        let mut rows: Vec<_> = sessions::summaries(&self.store)?;
        rows.retain(|(other, it)| {
            Some(other) == sessions::parent_id(&own)
                || it.parent.as_ref().is_some_and(|it| it.session_id == *id)
        });
        rows.sort_by_key(|(_, summary)| summary.catalog.created_at);
        Ok(rows.into_iter().map(|(id, summary)| SessionLink { id, title: summary.catalog.title }).collect())
    }

    fn events(&self) -> Result<impl Iterator<Item = Result<Event>>> {
        let events = self.reader.replay(Filter::new().through(self.through))?;
        Ok(events.map(|event| Ok(with_whole_output(event?, &self.reader)?)))
    }

    fn digest(&self) -> Result<String> {
        Ok(self.reader.digest(self.through)?.digest.to_string())
    }

    fn masked(&self, mut text: String) -> String {
        if let Some(redactor) = &self.redactor {
            redactor.string(&mut text);
        }
        text
    }

    fn masked_row(&self, mut row: Row) -> Row {
        let texts = row.parts.iter_mut().flat_map(|part| [&mut part.label, &mut part.text]);
        for text in texts.chain([&mut row.title, &mut row.note]) {
            *text = self.masked(std::mem::take(text));
        }
        row
    }

    fn masked_json(&self, value: &impl Serialize) -> Result<serde_json::Value> {
        let mut json = serde_json::to_value(value).map_err(Error::invalid)?;
        if let Some(redactor) = &self.redactor {
            redactor.json(&mut json);
        }
        Ok(json)
    }
}
