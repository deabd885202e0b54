//! A session as one file to share, or many as a site.

mod atif;
pub(crate) mod file;
mod html;
mod markdown;
mod streamed;

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use sessionlog::{Event, Filter, Reader, Seq, SessionState, Store};

use self::html::Family;
pub use self::html::site::{Site, save_site};
use crate::risks::Risks;
use crate::stats::Prices;
use crate::view::row::Row;
use crate::view::with_whole_output;
use crate::{Error, Redactor, Result, secrets, sessions};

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

/// How sessions are exported.
#[derive(Debug, Clone, Default)]
pub struct Options {
    redactor: Option<Redactor>,
    prices: Prices,
    risks: Risks,
}

impl Options {
    /// Nothing is masked, and the prices and categories of risk are the bundled ones.
    pub fn new() -> Self {
        Self::default()
    }

    /// Masks secrets in the exported copy.
    pub fn redact(self, redactor: impl Into<Option<Redactor>>) -> Self {
        Self { redactor: redactor.into(), ..self }
    }

    /// Estimates with these prices.
    pub fn prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// Uses these categories.
    pub fn risks(self, risks: Risks) -> Self {
        Self { risks, ..self }
    }

    /// These options, also masking what the detector finds in these sessions wherever it is repeated.
    fn for_sessions(&self, sessions: impl IntoIterator<Item = Reader>) -> Result<Cow<'_, Self>> {
        let Some(redactor) = &self.redactor else { return Ok(Cow::Borrowed(self)) };
        // A session that cannot be read is not exported either, and the export says why.
        let found = sessions.into_iter().flat_map(|session| secrets::distinctive(&session)).flatten();
        Ok(Cow::Owned(self.clone().redact(redactor.knowing(found.collect())?)))
    }

    fn masked(&self, mut text: String) -> String {
        if let Some(redactor) = &self.redactor {
            redactor.string(&mut text);
        }
        text
    }

    fn masked_json(&self, value: &impl Serialize) -> Result<serde_json::Value> {
        let mut json = serde_json::to_value(value).map_err(Error::invalid)?;
        if let Some(redactor) = &self.redactor {
            redactor.json(&mut json);
        }
        Ok(json)
    }
}

/// A session as it stood when this was made, so that all of an export agrees though a writer goes on.
pub struct Export<'a> {
    store: Store,
    reader: Reader,
    state: SessionState,
    through: Seq,
    options: Cow<'a, Options>,
}

impl<'a> Export<'a> {
    /// Opens a session, named as for [`sessions::find`].
    ///
    /// # Errors
    ///
    /// If it is not there, or cannot be read.
    pub fn new(store: &Store, session: &str, options: &'a Options) -> Result<Self> {
        let reader = sessions::find(store, session)?;
        let options = options.for_sessions([reader.clone()])?;
        Self::of(store, reader, options)
    }

    fn of(store: &Store, reader: Reader, options: Cow<'a, Options>) -> Result<Self> {
        let state = reader.state()?;
        let through = state.last_sequence.unwrap_or_default();
        Ok(Self { store: store.clone(), reader, state, through, options })
    }

    /// Writes the document to `out`.
    ///
    /// # Errors
    ///
    /// If the session is damaged, or `out` fails.
    pub fn write(&self, format: Format, out: &mut dyn Write) -> Result<()> {
        let mut document = file::made_whole(|out| self.document(format, None, out))?;
        io::copy(&mut document, out).map(drop).map_err(Error::Write)
    }

    /// Writes the document to a file. A report links to the relatives whose `ID.html` lies beside it.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write). An earlier file at `path` then stays as it was.
    pub fn save(&self, format: Format, path: &Path) -> Result<()> {
        file::replace_with(path, |out| self.document(format, Some(path), out))
    }

    fn document(&self, format: Format, path: Option<&Path>, out: &mut dyn Write) -> Result<()> {
        match format {
            Format::Html => {
                let is_exported =
                    |id: &_| path.is_some_and(|path| path.with_file_name(format!("{id}.html")).is_file());
                html::report(self, &Family::read(&self.store, &is_exported)?, out)
            }
            Format::Markdown => markdown::write(self, &self.state, out),
            Format::Atif => atif::write(self, out),
        }
    }

    fn events(&self) -> Result<impl Iterator<Item = Result<Event>>> {
        let events = self.reader.replay(Filter::new().through(self.through))?;
        Ok(events.map(|event| Ok(with_whole_output(event?, &self.reader)?)))
    }

    fn digest(&self) -> Result<String> {
        Ok(self.reader.digest(self.through)?.digest.to_string())
    }

    fn masked_row(&self, mut row: Row) -> Row {
        let texts = row.parts.iter_mut().flat_map(|part| [&mut part.label, &mut part.text]);
        for text in texts.chain([&mut row.title, &mut row.note]) {
            *text = self.options.masked(std::mem::take(text));
        }
        row
    }
}
