//! Taking text out of a log for good: where it is, and the event that says so.
//!
//! Each byte of the text becomes `*`. Since no length changes, offsets and sizes stay true, and an erasure is a
//! list of patches that anyone can apply, any number of times, without knowing the text.

mod layers;
mod scan;
mod secrets;

#[doc(hidden)]
pub use self::layers::visit_layers;
#[doc(hidden)]
pub use self::scan::{Scan, visit_texts};
#[doc(hidden)]
pub use self::secrets::Places;
pub use self::secrets::Secrets;
use crate::rules::Rules;
use crate::schema::records;
use crate::{Bytes, GrantId, Seq, Sha256};

records! {
    /// Says which bytes of earlier records and of blobs were overwritten, and not what they were. It is synced
    /// before any of them changes, so an interrupted erasure, and a replica, can finish the work from it.
    pub struct TextErased {
        ..
        /// The records.
        events: Vec<ErasedEvent>,
        /// The blobs.
        blobs: Vec<ErasedBlob>,
        /// The background logs, each by the event that created it. Offsets count the log's own bytes.
        logs: Vec<ErasedEvent>,
        /// The background logs, set-aside files and caches, by their paths in the log's folder.
        files: Vec<String>,
        /// The deny rules whose text changed, and which may no longer match what they were meant to.
        deny_rules: Vec<GrantId>,
    }

    /// A record that an erasure changes, or the background log that it created.
    pub struct ErasedEvent {
        /// The event.
        sequence: Seq,
        /// The changes.
        patches: Vec<Patch>,
        ..
    }

    /// A blob that an erasure replaces.
    pub struct ErasedBlob {
        /// Its hash before.
        old: Sha256,
        /// Its hash after.
        new_hash: Sha256,
        /// The changes.
        patches: Vec<Patch>,
        ..
    }

    /// Bytes that take the place of as many others.
    pub struct Patch {
        /// Where they start.
        offset: u64,
        /// The new bytes.
        bytes: Bytes,
        ..
    }
}

impl Rules for TextErased {}

impl Patch {
    /// The patches that turn `old` into `new`, which is as long.
    #[doc(hidden)]
    pub fn between(old: &[u8], new: &[u8]) -> Vec<Self> {
        let mut patches: Vec<Self> = Vec::new();
        for (offset, (_, &byte)) in (0..).zip(old.iter().zip(new)).filter(|(_, (old, new))| old != new) {
            // A patch runs on over a `*` that the text had itself. A gap would tell where that was.
            let end = |last: &Self| last.offset as usize + last.bytes.0.len();
            match patches
                .last_mut()
                .filter(|last| new[end(last)..offset as usize].iter().all(|&it| it == b'*'))
            {
                Some(last) => last.bytes.0.extend_from_slice(&new[end(last)..=offset as usize]),
                None => patches.push(Self::new(offset, Bytes(vec![byte]))),
            }
        }
        patches
    }

    /// Applies each patch. `None` if one lies outside `target`.
    #[doc(hidden)]
    pub fn apply_all<'a>(patches: impl IntoIterator<Item = &'a Self>, target: &mut [u8]) -> Option<()> {
        for Self { offset, bytes } in patches {
            target
                .get_mut(usize::try_from(*offset).ok()?..)?
                .get_mut(..bytes.0.len())?
                .copy_from_slice(&bytes.0);
        }
        Some(())
    }
}
