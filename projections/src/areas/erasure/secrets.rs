//! What is to be erased.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;

use super::Patch;
use super::layers::{self, Mark};
use crate::refusal::refusal;
use crate::{Refusal, Seq};

/// Anything shorter is part of too much else.
const MIN_BYTES: usize = 4;
/// What a finder found is sought everywhere only from this length on.
const MIN_DISTINCTIVE_BYTES: usize = 8;

type Finder = dyn Fn(&str) -> Vec<Range<usize>> + Send + Sync;

/// What to overwrite, by an event and the number of a text among those that [`visit_texts`](super::visit_texts) shows.
#[doc(hidden)]
pub type Places = BTreeMap<(Seq, usize), Vec<Patch>>;

/// The text that an erasure looks for.
#[derive(Clone)]
pub struct Secrets {
    texts: Option<AhoCorasick>,
    finder: Option<Arc<Finder>>,
    pub(super) places: Arc<Places>,
}

impl Secrets {
    /// This very text. Where it has several lines, also with the other kind of line ending.
    ///
    /// # Errors
    ///
    /// `invalid` if it has fewer than four bytes apart from white space and `*`.
    pub fn text(text: &str) -> Result<Self, Refusal> {
        if text.bytes().filter(|byte| *byte != b'*' && !byte.is_ascii_whitespace()).count() < MIN_BYTES {
            return Err(refusal!(
                Invalid,
                "the text to erase needs at least {MIN_BYTES} bytes besides spaces and `*`"
            ));
        }
        let unix = text.replace("\r\n", "\n");
        let forms = BTreeSet::from([text.to_owned(), unix.replace('\n', "\r\n"), unix]);
        Ok(Self { texts: Some(automaton(&forms)?), finder: None, places: Arc::default() })
    }

    /// Whatever stands in these places of one log, and each of these texts wherever it stands.
    #[doc(hidden)]
    pub fn at_places(places: Places, texts: BTreeSet<String>) -> Result<Self, Refusal> {
        Ok(Self { texts: Some(automaton(&texts)?), finder: None, places: Arc::new(places) })
    }

    /// Whether it names places, which hold something to erase though no text is found.
    #[doc(hidden)]
    pub fn has_places(&self) -> bool {
        !self.places.is_empty()
    }

    /// Whether a find is unusual enough to be taken for the same secret wherever else it stands.
    #[doc(hidden)]
    pub fn is_distinctive(text: &str) -> bool {
        let is_word = text.chars().skip(1).all(|c| c.is_lowercase() || "_-. ".contains(c));
        text.len() >= MIN_DISTINCTIVE_BYTES && !is_word
    }

    /// Whatever `find` points out in a text, by ranges of bytes.
    ///
    /// A find of eight bytes or more that is no plain word is then erased wherever else it stands.
    pub fn matching(find: impl Fn(&str) -> Vec<Range<usize>> + Send + Sync + 'static) -> Self {
        Self { texts: None, finder: Some(Arc::new(find)), places: Arc::default() }
    }

    /// Whether a first look at the store is needed to learn the texts.
    #[doc(hidden)]
    pub fn needs_survey(&self) -> bool {
        self.texts.is_none()
    }

    /// Adds the distinctive ones of the texts that such a look found.
    #[doc(hidden)]
    pub fn with_found(&self, mut found: BTreeSet<String>) -> Result<Self, Refusal> {
        found.retain(|text| Self::is_distinctive(text));
        Ok(Self { texts: Some(automaton(&found)?), ..self.clone() })
    }

    pub(super) fn without_finder(&self) -> Self {
        Self { finder: None, ..self.clone() }
    }

    /// Whether one of the known texts stands in these bytes as it is.
    #[doc(hidden)]
    pub fn occur_in(&self, bytes: &[u8]) -> bool {
        self.texts.as_ref().is_some_and(|texts| texts.is_match(bytes))
    }

    /// What to overwrite in bytes that may be only partly text. Each find is added to `found`.
    pub(super) fn marks(&self, bytes: &[u8], found: &mut BTreeSet<String>) -> Vec<Mark> {
        let mut find = |text: &str| {
            let known =
                self.texts.iter().flat_map(|texts| texts.find_overlapping_iter(text)).map(|it| it.range());
            let mut ranges: Vec<_> = known.chain(self.finder.iter().flat_map(|find| find(text))).collect();
            ranges.retain(|range| text.get(range.clone()).is_some_and(|it| it.contains(|c| c != '*')));
            found.extend(ranges.iter().map(|range| text[range.clone()].to_owned()));
            ranges
        };
        let (mut marks, mut start) = (Vec::new(), 0);
        for chunk in bytes.utf8_chunks() {
            if chunk.valid().len() >= MIN_BYTES {
                let moved =
                    |mark: Mark| Mark { range: start + mark.range.start..start + mark.range.end, ..mark };
                marks.extend(layers::marks(chunk.valid(), &mut find).into_iter().map(moved));
            }
            start += chunk.valid().len() + chunk.invalid().len();
        }
        marks
    }
}

fn automaton(texts: &BTreeSet<String>) -> Result<AhoCorasick, Refusal> {
    AhoCorasick::new(texts).map_err(|_| refusal!(Invalid, "there is too much text to erase at once"))
}

/// It never shows the text.
impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}
