//! The names that go with recent ids.

use std::collections::HashMap;
use std::hash::Hash;

const REMEMBERED: usize = 2048;

/// Remembers at least the last [`REMEMBERED`] names and at most twice as many, so that reading a long session
/// takes no more memory than reading a short one.
#[derive(Default)]
pub(super) struct Names<Id> {
    newer: HashMap<Id, String>,
    older: HashMap<Id, String>,
}

impl<Id: Clone + Eq + Hash> Names<Id> {
    pub(super) fn set(&mut self, id: &Id, name: &str) {
        if self.newer.len() == REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(id.clone(), name.into());
    }

    pub(super) fn get(&self, id: &Id) -> Option<&str> {
        self.newer.get(id).or_else(|| self.older.get(id)).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn recent_names_are_kept_and_old_ones_go() {
        let mut names = Names::default();
        for id in 0..3 * REMEMBERED {
            names.set(&id, "name");
            assert_eq!(names.get(&id.saturating_sub(REMEMBERED)), Some("name"));
        }
        assert_eq!(names.get(&0), None);
    }
}
