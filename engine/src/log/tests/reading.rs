use super::*;

#[test]
fn a_cursor_starts_at_any_sequence() {
    let (log, mut writer) = Fixture::new(Durability::Synced, 3);
    for first in (0..20).step_by(4) {
        writer.append(&mut frame(&bodies(first..first + 4)), Durability::Synced).unwrap();
    }
    for from in 0..23 {
        assert_eq!(drain(&mut log.cursor(from).unwrap()).unwrap(), bodies(from..20));
    }
}

#[test]
fn a_follower_waits_out_a_frame_that_is_half_written() {
    let log = Fixture::killed(Durability::Synced, 3, 100);
    let whole = log.get(&segment_name(0));
    log.put(&segment_name(0), &whole[..offset_of(1) as usize + 50]);
    let mut cursor = log.cursor(0).unwrap();
    assert_eq!(drain(&mut cursor).unwrap(), bodies(0..1));
    log.overwrite(0, 0, &whole);
    cursor.refresh().unwrap();
    assert_eq!(drain(&mut cursor).unwrap(), bodies(1..3));
}

#[test]
fn a_frame_that_is_bad_in_one_pass_only_is_not_damage() {
    let log = Fixture::closed(3, 100);
    let whole = log.get(&segment_name(0));
    log.overwrite(0, offset_of(1) + 45, b"?");
    let mut cursor = log.cursor(0).unwrap();
    // This reads ahead, so the cursor now holds the bad byte.
    cursor.next_record().unwrap();
    log.overwrite(0, 0, &whole);
    assert_eq!(drain(&mut cursor).unwrap(), bodies(1..3));
}

#[test]
fn a_follower_keeps_up_with_a_rotating_writer() {
    let (log, mut writer) = Fixture::new(Durability::Synced, 5);
    let mut cursor = log.cursor(0).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| log.append(&mut writer, 900));
        let mut seen = Vec::new();
        while seen.len() < 900 {
            seen.extend(drain(&mut cursor).unwrap());
            cursor.refresh().unwrap();
        }
        assert_eq!(seen, bodies(0..900));
    });
}

#[test]
fn a_follower_whose_chain_breaks_is_told() {
    let log = Fixture::killed(Durability::Written, 2, 100);
    let mut cursor = log.cursor(0).unwrap();
    assert_eq!(drain(&mut cursor).unwrap(), bodies(0..2));
    // The second frame never reached the disk, and another takes its place.
    log.overwrite(0, offset_of(1), &[0; FRAME_BYTES as usize]);
    let (mut writer, _) = log.open().unwrap();
    writer.append(&mut frame(&[body(777)]), Durability::Written).unwrap();
    log.append(&mut writer, 1);
    assert!(matches!(drain(&mut cursor), Err(Error::Replaced(_))));
}

#[test]
fn a_follower_of_a_deleted_log_is_told() {
    let log = Fixture::closed(2, 100);
    let mut cursor = log.cursor(0).unwrap();
    drain(&mut cursor).unwrap();
    log.staging().delete(log.lock().unwrap()).unwrap();
    assert!(matches!(cursor.refresh(), Err(Error::Missing(_))));
    log.append(&mut log.create(), 3);
    assert!(matches!(cursor.refresh(), Err(Error::Replaced(_))));
}

#[test]
fn a_position_is_found_only_in_the_log_that_it_came_from() {
    let (log, mut writer) = Fixture::new(Durability::Synced, 3);
    log.append(&mut writer, 4);
    let position = writer.position();
    log.append(&mut writer, 3);
    drop(writer);
    let at = || Cursor::open_at(&log.dir, position).unwrap();
    assert_eq!(drain(&mut at().unwrap()).unwrap(), bodies(4..7));
    log.staging().delete(log.lock().unwrap()).unwrap();
    log.append(&mut log.create(), 7);
    assert!(at().is_none());
}

#[test]
fn a_digest_reads_back_from_its_text() {
    let mut digest = Digest::EMPTY;
    digest.push(0, &sessionlog_format::Record::decode(&[0; 16]).unwrap());
    assert_eq!(digest.to_string().parse(), Ok(digest));
    for bad in ["", "é", &"g".repeat(64), &"0".repeat(65)] {
        assert_eq!(bad.parse::<Digest>(), Err(ParseDigestError));
    }
}
