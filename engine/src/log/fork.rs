//! Starting a log from part of another.

use sessionlog_format::{FrameBuf, Position};

use super::files::{list_segments, segment_name};
use super::{Cursor, Durability, Error, Result, Staging, Writer};
use crate::fs::Dir;

impl Writer {
    /// Stages a log with the records of `source` up to the sequence `through`, which must end a batch. Without
    /// `through`, it takes them all.
    ///
    /// The source may be written meanwhile. Its sealed segments are shared without being read. Also returns
    /// the fork point as a position in the source.
    pub fn stage_fork(staging: &Staging<'_>, source: &Dir, through: Option<u64>) -> Result<(Self, Position)> {
        let through = match through {
            Some(through) => through,
            None => last_sequence(source)?,
        };
        let mut cursor = Cursor::open(source, through)?;
        let Some(header) = cursor.next_batch()?.map(|batch| batch.header) else {
            return Err(Error::PastEnd { next_sequence: cursor.position().next_sequence });
        };
        if header.next_sequence() - 1 != through {
            return Err(Error::InsideBatch {
                first: header.first_sequence,
                last: header.next_sequence() - 1,
            });
        }
        // Sync the source first. Otherwise a power cut could take from it what the fork says that it inherited.
        cursor.sync()?;

        // The segment that holds the fork point becomes the fork's last. Those before it are taken as they are.
        let last = cursor.segment().header;
        let fork_point = cursor.position();
        let mut writer = Self::stage_at(staging, last.first_sequence, last.chain)?;
        let mut cursor = Cursor::open(source, last.first_sequence)?;
        for first in list_segments(source)?.into_iter().filter(|&first| first < last.first_sequence) {
            if first < cursor.head().segment {
                writer.dir()?.share(source, &segment_name(first))?;
            } else {
                // The head still names this segment, so after a power cut the source could append to it again.
                writer.dir()?.copy(source, &segment_name(first))?;
            }
        }
        // The last segment is written afresh, with a new salt. With the old one, frames that the source writes after
        // the fork point would be valid in the fork too, should the disk ever mix up their blocks.
        let mut frame = FrameBuf::new();
        while cursor.position().next_sequence <= through {
            let Some(batch) = cursor.next_batch()? else { break };
            frame.set_body(batch.body()).map_err(Error::Unframeable)?;
            writer.append(&mut frame, Durability::Written)?;
        }
        // We hold no lock on the source. If the second reading ended elsewhere, it was repaired or replaced meanwhile.
        if cursor.position() != fork_point {
            return Err(Error::Replaced(source.path().to_owned()));
        }
        Ok((writer, fork_point))
    }
}

fn last_sequence(dir: &Dir) -> Result<u64> {
    // No batch reaches this sequence, so asking for one moves the cursor to the end.
    let mut cursor = Cursor::open(dir, u64::MAX)?;
    cursor.next_batch()?;
    cursor.position().next_sequence.checked_sub(1).ok_or(Error::PastEnd { next_sequence: 0 })
}
