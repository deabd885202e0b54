//! `SPEC.md` against the bytes that are really written.

use sessionlog::session::SessionConfigured;
use sessionlog::{Store, Timestamp};

use crate::support::*;

#[test]
fn the_example_shows_the_real_bytes_and_digest() {
    let spec = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../SPEC.md")).unwrap();
    let example = spec.split("### An example").nth(1).unwrap().split("```").nth(1).unwrap();
    // Each line has its bytes first, and after two spaces what they mean.
    let columns = example.lines().filter_map(|line| line.strip_prefix("  ")?.split("  ").next());
    let shown: Vec<_> =
        columns.flat_map(str::split_whitespace).map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect();

    let (store, _folder) = on_disk(Store::options().clock(|| Timestamp(1)).rng(|| 0x1122_3344));
    let digest = store.create("s", [SessionConfigured::new("/w")]).unwrap().reader().digest(None).unwrap();
    let read = |name: &str| std::fs::read(store.path().join("sessions/s").join(name)).unwrap();
    assert_eq!(shown, [read("00000000000000000000.seg"), read("head")].concat());
    assert!(example.contains(&digest.to_string()), "{digest}");
}
