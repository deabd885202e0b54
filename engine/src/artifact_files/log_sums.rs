//! The checksums of background logs.
//!
//! A log's header has no room for one, so it is a small file beside the log, which covers the log's first so many
//! bytes. It is written after the bytes are durable and is not synced. So it may lag or be missing, but a good one is
//! never wrong.

use sessionlog_format::checksum;

use super::logs::FOLDER;
use crate::error::or_warn;
use crate::fs::{Dir, Syncs};
use crate::{Result, Seq};

/// The CRC-32 of the start of a log.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Sum {
    pub bytes: u64,
    pub crc: u32,
}

pub(super) fn file_name(sequence: Seq) -> String {
    format!("{:020}.sum", sequence.0)
}

impl Sum {
    /// The sum after some more bytes.
    pub fn and(self, more: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.crc);
        hasher.update(more);
        Self { bytes: self.bytes + more.len() as u64, crc: hasher.finalize() }
    }

    fn encode(self) -> Vec<u8> {
        let mut bytes = [&self.bytes.to_le_bytes()[..], &self.crc.to_le_bytes()].concat();
        bytes.extend(checksum(&bytes).to_le_bytes());
        bytes
    }

    /// The stored sum. One that is missing or torn covers nothing.
    pub(super) fn load(session: &Dir, sequence: Seq) -> Result<Self> {
        let stored = session.child(FOLDER).read(&file_name(sequence), 32)?.unwrap_or_default();
        let decode = || {
            let (bytes, rest) = stored.split_first_chunk()?;
            Some(Self { bytes: u64::from_le_bytes(*bytes), crc: u32::from_le_bytes(*rest.first_chunk()?) })
        };
        Ok(decode().filter(|sum| sum.encode() == stored).unwrap_or_default())
    }

    pub(super) fn save(self, session: &Dir, sequence: Seq) {
        let saved = session.child(FOLDER).replace(&file_name(sequence), &self.encode(), Syncs::None);
        or_warn(saved, "save the checksum of a background log");
    }
}
