//! A JSON list that is written while its items are being made, so that it is never in memory.

use std::cell::{Cell, RefCell};

use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};

use crate::{Error, Result};

/// Keeps the error that ended a list, since serde carries only its text.
#[derive(Default)]
pub(super) struct Failure(Cell<Option<Error>>);

pub(super) struct Streamed<'a, T> {
    items: RefCell<Box<dyn Iterator<Item = Result<T>> + 'a>>,
    failure: &'a Failure,
}

impl Failure {
    /// A list that can be serialised once.
    pub(super) fn list<'a, T>(&'a self, items: impl Iterator<Item = Result<T>> + 'a) -> Streamed<'a, T> {
        Streamed { items: RefCell::new(Box::new(items)), failure: self }
    }

    /// The outcome of writing a document that holds such lists.
    pub(super) fn explain(&self, written: serde_json::Result<()>) -> Result<()> {
        written.map_err(|error| self.0.take().unwrap_or(Error::Write(error.into())))
    }
}

impl<T: Serialize> Serialize for Streamed<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for item in &mut *self.items.borrow_mut() {
            match item {
                Ok(item) => list.serialize_element(&item)?,
                Err(error) => {
                    self.failure.0.set(Some(error));
                    return Err(S::Error::custom("an item could not be made"));
                }
            }
        }
        list.end()
    }
}
