//! A list that can be searched by id.

use std::borrow::Borrow;
use std::fmt;
use std::hash::Hash;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Something that an [`Ordered`] can hold.
pub trait Keyed {
    /// What tells it from the others.
    type Key: Hash + Eq + Clone;

    /// Its key.
    fn key(&self) -> Self::Key;
}

/// Keys a struct by one of its fields.
macro_rules! keyed {
    ($type:ty, $field:ident: $key:ty) => {
        impl $crate::Keyed for $type {
            type Key = $key;

            fn key(&self) -> $key {
                self.$field.clone()
            }
        }
    };
}
pub(crate) use keyed;

/// Items in the order in which they first appeared, found by key in constant time. In JSON it is a list.
#[derive(Clone)]
pub struct Ordered<T: Keyed>(IndexMap<T::Key, T>);

impl<T: Keyed> Ordered<T> {
    /// The item with this key.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&T>
    where
        T::Key: Borrow<Q>,
    {
        self.0.get(key)
    }

    /// The items, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        self.0.values()
    }

    /// The newest item.
    pub fn last(&self) -> Option<&T> {
        self.0.values().next_back()
    }

    /// How many items there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, key: &T::Key) -> bool {
        self.0.contains_key(key)
    }

    pub(crate) fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        self.0.partition_point(|_, item| is_before(item))
    }

    pub(crate) fn get_mut(&mut self, key: &T::Key) -> Option<&mut T> {
        // Most events concern the newest item, which needs no hashing to find.
        if self.0.last().is_some_and(|(newest, _)| newest == key) {
            return self.0.values_mut().next_back();
        }
        self.0.get_mut(key)
    }

    pub(crate) fn get_or_insert(&mut self, key: &T::Key, make: impl FnOnce() -> T) -> &mut T {
        match self.0.last() {
            Some((newest, _)) if newest == key => {
                let index = self.0.len() - 1;
                &mut self.0[index]
            }
            _ => self.0.entry(key.clone()).or_insert_with(make),
        }
    }

    pub(crate) fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut T> {
        self.0.values_mut()
    }

    /// Adds the item, or replaces the one with its key in place.
    pub(crate) fn upsert(&mut self, item: T) {
        self.0.insert(item.key(), item);
    }

    pub(crate) fn remove(&mut self, key: &T::Key) -> Option<T> {
        self.0.shift_remove(key)
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.0.retain(|_, item| keep(item));
    }

    /// Takes out the chosen items, in order.
    pub(crate) fn extract(&mut self, is_chosen: impl Fn(&T) -> bool) -> Vec<T> {
        self.0.extract_if(.., |_, item| is_chosen(item)).map(|(_, item)| item).collect()
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

impl<T: Keyed> Default for Ordered<T> {
    fn default() -> Self {
        Self(IndexMap::default())
    }
}

impl<T: Keyed + PartialEq> PartialEq for Ordered<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<T: Keyed + Eq> Eq for Ordered<T> {}

impl<T: Keyed + fmt::Debug> fmt::Debug for Ordered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl<T: Keyed + Serialize> Serialize for Ordered<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, T: Keyed + Deserialize<'de>> Deserialize<'de> for Ordered<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Vec::<T>::deserialize(deserializer)?.into_iter().map(|item| (item.key(), item)).collect()))
    }
}
