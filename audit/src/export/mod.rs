//! A session as one file to share, or many as a site.

mod atif;
pub(crate) mod file;
mod html;
mod markdown;

use std::io::Write;
use std::path::Path;

use serde::Serialize;
use sessionlog::{Event, Filter, Reader, Seq, SessionState, Store};

use self::html::Family;
pub use self::html::site::{Site, save_site};
use crate::risks::Risks;
use crate::stats::Prices;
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
    options: &'a Options,
}

impl<'a> Export<'a> {
    /// Opens a session, named as for [`sessions::find`].
    ///
    /// # Errors
    ///
    /// If it is not there, or cannot be read.
    pub fn new(store: &Store, session: &str, options: &'a Options) -> Result<Self> {
        let reader = sessions::find(store, session)?;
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
        out.write_all(&self.document(format, None)?).map_err(Error::Write)
    }

    /// Writes the document to a file. A report links to the relatives whose `ID.html` lies beside it.
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write). An earlier file at `path` then stays as it was.
    pub fn save(&self, format: Format, path: &Path) -> Result<()> {
        file::replace(path, &self.document(format, Some(path))?)
    }

    /// Made whole first, so that damage halfway through leaves no output that looks complete.
    fn document(&self, format: Format, path: Option<&Path>) -> Result<Vec<u8>> {
        let mut document = Vec::new();
        match format {
            Format::Html => {
                let is_exported =
                    |id: &_| path.is_some_and(|path| path.with_file_name(format!("{id}.html")).is_file());
                document = html::report(self, &Family::read(&self.store, is_exported)?)?.into();
            }
            Format::Markdown => markdown::write(self, &self.state, &mut document)?,
            Format::Atif => atif::write(self, &mut document)?,
        }
        Ok(document)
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
