//! A list that can be searched by id.

use std::borrow::Borrow;
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::hash::Hash;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Something that an [`Ordered`] can hold.
pub trait Keyed {
    /// What tells it from the others.
    type Key: Hash + Eq + Clone;

    /// Its key.
    fn key(&self) -> Self::Key;

    /// What it shares with the items that are often wanted together with it, such as their turn.
    #[doc(hidden)]
    fn group(&self) -> &str {
        ""
    }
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
pub struct Ordered<T: Keyed> {
    /// A removed item leaves a hole, so that the others need not move. There is none at either end.
    slots: VecDeque<Option<(T::Key, T)>>,
    /// Each item's slot, counted from `first_slot`. It is only ever searched, so its order does not matter.
    index: HashMap<T::Key, usize>,
    first_slot: usize,
    /// Made when a long list is first searched by group. Short lists, which are the rule, do without.
    groups: Option<Box<Groups<T::Key>>>,
}

/// The keys of each group. It may also hold keys that are gone, and a key more than once.
#[derive(Clone)]
struct Groups<K> {
    keys: HashMap<String, Vec<K>>,
    key_count: usize,
}

impl<K> Groups<K> {
    fn add(&mut self, item: &impl Keyed<Key = K>) {
        self.keys.entry(item.group().into()).or_default().push(item.key());
        self.key_count += 1;
    }
}

impl<T: Keyed> Ordered<T> {
    /// The item with this key.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&T>
    where
        T::Key: Borrow<Q>,
    {
        self.slots[self.position(key)?].as_ref().map(|(_, item)| item)
    }

    /// The items, oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        Counted { items: self.slots.iter().flatten().map(|(_, item)| item), left: self.len() }
    }

    /// The newest item.
    pub fn last(&self) -> Option<&T> {
        self.slots.back()?.as_ref().map(|(_, item)| item)
    }

    /// How many items there are.
    pub fn len(&self) -> usize {
        self.index.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    #[inline]
    fn position<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        T::Key: Borrow<Q>,
    {
        // Most events concern the newest item, which needs no hashing to find.
        if self.slots.back()?.as_ref().is_some_and(|(newest, _)| newest.borrow() == key) {
            return Some(self.slots.len() - 1);
        }
        Some(self.index.get(key)? - self.first_slot)
    }

    pub(crate) fn contains(&self, key: &T::Key) -> bool {
        self.position(key).is_some()
    }

    pub(crate) fn get_mut(&mut self, key: &T::Key) -> Option<&mut T> {
        let position = self.position(key)?;
        self.slots[position].as_mut().map(|(_, item)| item)
    }

    pub(crate) fn get_or_insert(&mut self, key: &T::Key, make: impl FnOnce() -> T) -> &mut T {
        let position = self.position(key).unwrap_or_else(|| {
            self.groups = None;
            self.add_slot(key)
        });
        &mut self.slots[position].get_or_insert_with(|| (key.clone(), make())).1
    }

    /// The caller fills it.
    fn add_slot(&mut self, key: &T::Key) -> usize {
        self.index.insert(key.clone(), self.first_slot + self.slots.len());
        self.slots.push_back(None);
        self.slots.len() - 1
    }

    pub(crate) fn iter_mut(&mut self) -> impl DoubleEndedIterator<Item = &mut T> {
        self.slots.iter_mut().flatten().map(|(_, item)| item)
    }

    /// Adds the item, or replaces the one with its key in place.
    pub(crate) fn upsert(&mut self, item: T) {
        if let Some(groups) = &mut self.groups {
            groups.add(&item);
        }
        let key = item.key();
        let position = self.position(&key).unwrap_or_else(|| self.add_slot(&key));
        self.slots[position] = Some((key, item));
    }

    pub(crate) fn remove(&mut self, key: &T::Key) -> Option<T> {
        let position = self.index.remove(key)? - self.first_slot;
        let removed = self.slots[position].take();
        self.close_holes();
        removed.map(|(_, item)| item)
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.extract(|item| !keep(item));
    }

    /// Takes out the chosen items, in order.
    pub(crate) fn extract(&mut self, mut is_chosen: impl FnMut(&T) -> bool) -> Vec<T> {
        let mut chosen = Vec::new();
        for (key, item) in self.slots.iter_mut().filter_map(|slot| slot.take_if(|(_, item)| is_chosen(item)))
        {
            self.index.remove(&key);
            chosen.push(item);
        }
        self.close_holes();
        chosen
    }

    /// The keys of one group's items, in order.
    pub(crate) fn keys_in(&mut self, group: &str) -> Vec<T::Key> {
        const SHORT: usize = 16;
        if self.len() <= SHORT {
            return self.iter().filter(|item| item.group() == group).map(T::key).collect();
        }
        let mut groups = self.groups.take().unwrap_or_else(|| {
            let mut groups = Groups { keys: HashMap::new(), key_count: 0 };
            self.iter().for_each(|item| groups.add(item));
            Box::new(groups)
        });
        let mut found = Vec::new();
        if let Some(keys) = groups.keys.get_mut(group) {
            keys.retain(|key| self.get(key).is_some_and(|item| item.group() == group));
            keys.sort_by_key(|key| self.position(key));
            keys.dedup();
            found.clone_from(keys);
        }
        self.groups = Some(groups);
        found
    }

    fn close_holes(&mut self) {
        let len = self.len();
        self.groups.take_if(|groups| groups.key_count > 4 * len);
        while self.slots.pop_back_if(|slot| slot.is_none()).is_some() {}
        while self.slots.pop_front_if(|slot| slot.is_none()).is_some() {
            self.first_slot += 1;
        }
        // Moving the items only once half the slots are holes keeps the cost of a removal constant on average.
        if self.slots.len() > 2 * self.len() {
            self.slots.retain(Option::is_some);
            self.first_slot = 0;
            self.index = self.slots.iter().flatten().map(|(key, _)| key.clone()).zip(0..).collect();
        }
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }
}

/// An iterator that passes over holes, and still knows its length.
#[derive(Clone)]
struct Counted<I> {
    items: I,
    left: usize,
}

impl<I: Iterator> Iterator for Counted<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.left = self.left.checked_sub(1)?;
        self.items.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for Counted<I> {
    fn next_back(&mut self) -> Option<I::Item> {
        self.left = self.left.checked_sub(1)?;
        self.items.next_back()
    }
}

impl<I: Iterator> ExactSizeIterator for Counted<I> {}

impl<T: Keyed> Default for Ordered<T> {
    fn default() -> Self {
        Self { slots: VecDeque::new(), index: HashMap::new(), first_slot: 0, groups: None }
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
        let mut ordered = Self::default();
        for item in Vec::<T>::deserialize(deserializer)? {
            ordered.upsert(item);
        }
        Ok(ordered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Clone, Copy, PartialEq)]
    struct Item {
        key: u32,
        step: u32,
    }

    impl Keyed for Item {
        type Key = u32;

        fn key(&self) -> u32 {
            self.key
        }

        fn group(&self) -> &str {
            ["a", "b", "c"][self.step as usize % 3]
        }
    }

    #[test]
    fn it_behaves_as_a_plain_list_does() {
        let (mut ordered, mut list) = (Ordered::default(), Vec::<Item>::new());
        for step in 0..5000_u32 {
            let draw = step.wrapping_mul(0x9e37_79b9) >> 12;
            let item = Item { key: draw % 41, step };
            let position = list.iter().position(|other| other.key == item.key);
            assert_eq!(ordered.get(&item.key), position.map(|position| &list[position]));
            match (draw / 41 % 50, position) {
                (0, _) => {
                    let is_chosen = |other: &Item| other.key % 3 != item.key % 3;
                    assert_eq!(
                        ordered.extract(is_chosen),
                        Vec::from_iter(list.extract_if(.., |it| is_chosen(it)))
                    );
                }
                (1..25, _) => {
                    assert_eq!(ordered.remove(&item.key), position.map(|position| list.remove(position)))
                }
                (25..45, None) => {
                    ordered.upsert(item);
                    list.push(item);
                }
                (_, Some(position)) => {
                    ordered.upsert(item);
                    list[position] = item;
                }
                (_, None) => assert_eq!(ordered.get_or_insert(&item.key, || item), list.push_mut(item)),
            }
            let in_group = list.iter().filter(|it| it.group() == "a").map(Item::key);
            assert_eq!(ordered.keys_in("a"), Vec::from_iter(in_group));
            assert!(ordered.iter().rev().eq(list.iter().rev()));
            assert_eq!((ordered.iter().len(), ordered.last()), (list.len(), list.last()));
        }
    }
}
