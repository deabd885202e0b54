//! Gives a sealed segment other records, without disturbing the segments around it.

use crate::{Fault, FrameBuf, SegmentHeader};

/// A segment that holds these batches, and both starts and ends on the same checksums as the one that it replaces.
///
/// So one rename swaps the two, and the log is whole at every moment. `old` is that segment's header, and
/// `end_chain` the checksum of its last frame.
///
/// # Errors
///
/// If there is no batch, or one is too large or not a run of records.
pub fn refit_segment(old: SegmentHeader, batches: &[Vec<u8>], end_chain: u32) -> Result<Vec<u8>, Fault> {
    let mut frames = vec![FrameBuf::new(); batches.len()];
    frames.iter_mut().zip(batches).try_for_each(|(frame, batch)| frame.set_body(batch))?;
    let mut seal = |salt: u32, out: &mut dyn FnMut(&[u8])| {
        let header = SegmentHeader::new(old.first_sequence, salt, old.chain);
        let mut end = header.start();
        out(&header.encode());
        for frame in &mut frames {
            // The whole file is synced before anybody sees it, so each frame can vouch for those before.
            let (sealed, after) = frame.seal(salt, end, end.offset)?;
            out(sealed);
            end = after;
        }
        Ok::<_, Fault>(end.chain)
    };
    // CRCs are linear: each bit of the salt flips a fixed set of bits in the last checksum. CRC-32's polynomial
    // is primitive, so for fewer than 2^32 - 1 frames exactly one salt gives any wanted checksum.
    let unsalted = seal(0, &mut |_| ())?;
    let mut flips = [0; 32];
    for (bit, flipped) in flips.iter_mut().enumerate() {
        *flipped = seal(1 << bit, &mut |_| ())? ^ unsalted;
    }
    let salt = solve(flips, unsalted ^ end_chain).ok_or(Fault::Malformed)?;
    let mut bytes = Vec::new();
    let chain = seal(salt, &mut |piece| bytes.extend_from_slice(piece))?;
    assert_eq!(chain, end_chain, "the salt was solved for this");
    Ok(bytes)
}

/// Which of `vectors` add up to `target` under XOR, as a bit for each. This is Gaussian elimination.
fn solve(vectors: [u32; 32], target: u32) -> Option<u32> {
    // Each entry is a sum and the vectors in it. No two sums have the same highest bit.
    let mut basis: Vec<(u32, u32)> = Vec::new();
    let reduce = |basis: &[(u32, u32)], start: (u32, u32)| {
        basis.iter().fold(start, |rest, entry| rest.min((rest.0 ^ entry.0, rest.1 ^ entry.1)))
    };
    for (index, vector) in vectors.into_iter().enumerate() {
        basis.extend(Some(reduce(&basis, (vector, 1 << index))).filter(|entry| entry.0 != 0));
    }
    Some(reduce(&basis, (target, 0))).filter(|rest| rest.0 == 0).map(|rest| rest.1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Frame, Record, RecordHeader};

    #[test]
    fn a_segment_of_any_length_can_end_on_any_checksum() {
        let mut frame = FrameBuf::new();
        frame.push(0, |_| RecordHeader::new(1, 1, true)).unwrap();
        let erased = Record::decode(frame.body()).unwrap().erased(&[7; 32], b"***");
        for (count, end_chain) in (1..70).zip((0..).map(|n: u32| n.wrapping_mul(0x9e37_79b9))) {
            let bytes =
                refit_segment(SegmentHeader::new(5, 1, 2), &vec![erased.clone(); count], end_chain).unwrap();
            let header = SegmentHeader::decode(&bytes).unwrap();
            let mut end = header.start();
            while end.offset < bytes.len() as u64 {
                let frame = Frame::decode(&bytes[end.offset as usize..], header.salt, end).unwrap();
                let record = frame.records().next().unwrap();
                assert_eq!(
                    (record.body, record.original_hash, record.header.ignorable),
                    (&b"***"[..], Some(&[7; 32]), true)
                );
                end = frame.header.end(5, end.offset);
            }
            assert_eq!((header.chain, end.chain, end.next_sequence), (2, end_chain, 5 + count as u64));
        }
    }
}
