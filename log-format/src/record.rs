//! Records: what a frame holds, one per sequence.

use crate::Fault;
use crate::block::Fields;

const IGNORABLE: u8 = 1;
const ERASED: u8 = 2;
const HEADER_BYTES: usize = 16;

/// How to interpret a record's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RecordHeader {
    /// The number of the record's kind.
    pub kind: u16,
    /// The version of that kind's body.
    pub version: u8,
    /// Whether a program that does not know the kind may still write to the log.
    pub ignorable: bool,
}

impl RecordHeader {
    /// A header with these fields.
    pub fn new(kind: u16, version: u8, ignorable: bool) -> Self {
        Self { kind, version, ignorable }
    }
}

/// A stored record. Its sequence is not in it: that follows from its place in the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// Its kind, version and flags.
    pub header: RecordHeader,
    /// Nanoseconds since 1970 began in UTC. It never orders records.
    pub time: i64,
    /// The bytes that the log does not look into.
    pub body: &'a [u8],
    /// If text was erased from it, the hash that it had as it was written.
    pub original_hash: Option<&'a [u8; 32]>,
    /// The whole record as it is stored.
    pub bytes: &'a [u8],
}

impl<'a> Record<'a> {
    /// Reads the record at the start of `bytes`.
    ///
    /// # Errors
    ///
    /// The record is cut short, or has a flag that this release does not know.
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Fault> {
        let mut fields = Fields(bytes);
        let (kind, [version, flags]) = (fields.u16()?, fields.array()?);
        let time = i64::from_le_bytes(fields.array()?);
        let body = fields.sized()?;
        if flags & !(IGNORABLE | ERASED) != 0 {
            return Err(Fault::Newer);
        }
        let header = RecordHeader { kind, version, ignorable: flags & IGNORABLE != 0 };
        let record =
            Self { header, time, body, original_hash: None, bytes: &bytes[..HEADER_BYTES + body.len()] };
        if flags & ERASED == 0 {
            return Ok(record);
        }
        let (hash, body) = body.split_first_chunk().ok_or(Fault::Malformed)?;
        Ok(Self { body, original_hash: Some(hash), ..record })
    }

    /// This record as it is stored after an erasure, with another body and the hash that it was written with.
    pub fn erased(&self, original_hash: &[u8; 32], body: &[u8]) -> Vec<u8> {
        let mut stored = Vec::new();
        encode(&mut stored, self.time, |out| {
            out.extend_from_slice(original_hash);
            out.extend_from_slice(body);
            self.header
        });
        stored[3] |= ERASED;
        stored
    }
}

/// Adds a record to `out`, letting `write` put the body straight in place.
pub(crate) fn encode(out: &mut Vec<u8>, time: i64, write: impl FnOnce(&mut Vec<u8>) -> RecordHeader) {
    let start = out.len();
    out.extend_from_slice(&[0; HEADER_BYTES]);
    let header = write(out);
    let (slot, body) = out[start..].split_at_mut(HEADER_BYTES);
    slot[..2].copy_from_slice(&header.kind.to_le_bytes());
    slot[2] = header.version;
    slot[3] = if header.ignorable { IGNORABLE } else { 0 };
    slot[4..12].copy_from_slice(&time.to_le_bytes());
    // A body too long for the field is far past the limit on a batch, which the caller checks next.
    slot[12..].copy_from_slice(&(body.len() as u32).to_le_bytes());
}

/// Counts the records that fill `bytes` exactly.
#[inline]
pub(crate) fn count(mut bytes: &[u8]) -> Result<u32, Fault> {
    let mut count = 0;
    while !bytes.is_empty() {
        match Record::decode(bytes) {
            Ok(record) => bytes = &bytes[record.bytes.len()..],
            Err(Fault::Newer) => return Err(Fault::Newer),
            Err(_) => return Err(Fault::Malformed),
        }
        count += 1;
    }
    Ok(count)
}

/// The records of one checked batch, in order.
#[derive(Clone, Debug)]
pub struct Records<'a>(pub(crate) &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let record = Record::decode(self.0).ok()?;
        self.0 = &self.0[record.bytes.len()..];
        Some(record)
    }
}
