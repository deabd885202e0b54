//! What an import met that its importers were not written for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::Format;
use crate::view::join;
use crate::view::text::one_line;

/// A file can name any number of fields.
const MAX_SHAPES: usize = 200;
const SHOWN_SHAPES: usize = 6;
const NAME_COLUMNS: usize = 60;

/// What was new in the files of one format. All of it was kept, but the audit cannot interpret it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Novelty {
    /// The format.
    pub format: Format,
    /// The newest version of the agent that was met, if the importer was written for older ones.
    pub version: Option<String>,
    /// The types of record and the fields that the importer does not know.
    pub shapes: BTreeSet<String>,
}

#[derive(Default)]
pub(super) struct Novelties {
    by_format: BTreeMap<Format, Novelty>,
    /// Nearly every record repeats the version of the one before it.
    last_version: String,
}

impl Novelties {
    fn of(&mut self, format: Format) -> &mut Novelty {
        self.by_format.entry(format).or_insert(Novelty { format, version: None, shapes: BTreeSet::new() })
    }

    pub(super) fn note_shape(&mut self, format: Format, shape: &str) {
        let fits =
            |known: &&str| known.strip_suffix('*').map_or(shape == *known, |start| shape.starts_with(start));
        if format.profile().known_shapes.iter().any(fits) {
            return;
        }
        let shapes = &mut self.of(format).shapes;
        if shapes.len() < MAX_SHAPES {
            shapes.insert(if shape.is_empty() { "(no type)".into() } else { one_line(shape, NAME_COLUMNS) });
        }
    }

    pub(super) fn note_version(&mut self, format: Format, version: &str) {
        if version == self.last_version {
            return;
        }
        version.clone_into(&mut self.last_version);
        let met = self.by_format.get(&format).and_then(|novelty| novelty.version.as_deref());
        if numbers(version) > numbers(met.unwrap_or(format.profile().newest_version)) {
            self.of(format).version = Some(one_line(version, NAME_COLUMNS));
        }
    }

    pub(super) fn into_list(self) -> Vec<Novelty> {
        self.by_format.into_values().collect()
    }
}

/// A version in a form that sorts: `ATIF-v1.8` and `1.8-beta.2` are both `[1, 8]`.
pub(super) fn numbers(version: &str) -> Vec<u64> {
    let dotted = version.trim_start_matches(|c: char| !c.is_ascii_digit()).split('-').next();
    dotted.unwrap_or_default().split('.').map_while(|number| number.parse().ok()).collect()
}

impl fmt::Display for Novelty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let newest = self.format.profile().newest_version;
        let version =
            self.version.as_ref().map(|version| format!("met version {version}, and knows up to {newest}"));
        let mut shapes = join(self.shapes.iter().take(SHOWN_SHAPES), ", ");
        if self.shapes.len() > SHOWN_SHAPES {
            shapes += &format!(" and {} more", self.shapes.len() - SHOWN_SHAPES);
        }
        let shapes = (!shapes.is_empty()).then(|| format!("kept what it cannot interpret: {shapes}"));
        write!(f, "the {} importer {}", self.format, join(version.into_iter().chain(shapes), "; it "))
    }
}
