//! The last few of something, by id.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// How many idempotency keys, usage ids and request ids are remembered.
const CAPACITY: usize = 256;

/// The last 256 ids, each with a value.
///
/// Nearly every search is for a new id and so passes all of them. Comparing small hashes first makes that cheap.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Recent<T> {
    hashes: VecDeque<u32>,
    entries: VecDeque<(CompactString, T)>,
}

impl<T> Recent<T> {
    pub(crate) fn get(&self, id: &str) -> Option<&T> {
        self.position(id).map(|index| &self.entries[index].1)
    }

    pub(crate) fn remove(&mut self, id: &str) -> Option<T> {
        let index = self.position(id)?;
        self.hashes.remove(index);
        self.entries.remove(index).map(|(_, value)| value)
    }

    /// Adds an id that is not there, forgetting the oldest.
    pub(crate) fn push(&mut self, id: &str, value: T) {
        if self.entries.len() >= CAPACITY {
            self.hashes.pop_front();
            self.entries.pop_front();
        }
        self.hashes.push_back(hash(id));
        self.entries.push_back((id.into(), value));
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().map(|(_, value)| value)
    }

    fn position(&self, id: &str) -> Option<usize> {
        let wanted = hash(id);
        if !self.hashes.contains(&wanted) {
            return None;
        }
        self.hashes.iter().zip(&self.entries).rposition(|(hash, (known, _))| *hash == wanted && known == id)
    }
}

fn hash(id: &str) -> u32 {
    let mut hasher = std::hash::DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish() as u32
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self { hashes: VecDeque::new(), entries: VecDeque::new() }
    }
}

impl<T: Serialize> Serialize for Recent<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entries.serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Recent<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = VecDeque::<(CompactString, T)>::deserialize(deserializer)?;
        Ok(Self { hashes: entries.iter().map(|(id, _)| hash(id)).collect(), entries })
    }
}
