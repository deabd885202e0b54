//! The check can fail: each way to break a small crate is reported, and harmless changes are not.

use std::path::Path;
use std::process::Command;

use crate::facts::{self, Facts};
use crate::{parse, print};

const RELEASE: &str = "
    #[derive(Clone, Debug)] pub struct Handle { id: u32 }
    impl Handle { pub fn read(&self, length: u32) -> u32 { self.id + length } }
    pub struct Point { pub x: u32 }
    pub enum Side { Left }
    #[non_exhaustive] pub enum Open { First }
    pub trait Fold { fn apply(&self); }
    pub mod area { pub struct Moved; pub fn make() -> Moved { Moved } }";

fn facts_of(source: &str, folder: &Path) -> Facts {
    std::fs::write(folder.join("sample.rs"), source).unwrap();
    let mut rustdoc = Command::new("rustdoc");
    rustdoc.env("RUSTC_BOOTSTRAP", "sample").args([
        "--crate-name",
        "sample",
        "--edition",
        "2024",
        "-Awarnings",
    ]);
    rustdoc.args(["-Zunstable-options", "--output-format", "json", "-o"]).arg(folder);
    assert!(rustdoc.arg(folder.join("sample.rs")).status().unwrap().success());
    facts::of_crates(&[folder.join("sample.json").display().to_string()]).unwrap()
}

#[test]
#[ignore = "needs the toolchain whose rustdoc JSON `public-api` reads"]
fn every_kind_of_break_is_reported_and_no_addition_is() {
    let folder = tempfile::tempdir().unwrap();
    let released = parse(&print(&facts_of(RELEASE, folder.path())));
    let lost = |old: &str, new: &str| -> Vec<String> {
        assert!(RELEASE.contains(old));
        let today = facts_of(&RELEASE.replace(old, new), folder.path());
        released.difference(&today).map(|fact| format!("{}: {}", fact.item, fact.text)).collect()
    };
    for (old, new, fact) in [
        ("Clone, Debug", "Debug", "Handle: implements Clone"),
        ("{ id: u32 }", "{ id: u32, shared: std::rc::Rc<u8> }", "Handle: implements Send"),
        ("pub fn read", "fn read", "Handle: fn Handle::read(&self, u32) -> u32"),
        ("read(&self", "read(&mut self", "Handle: fn Handle::read(&self, u32) -> u32"),
        ("pub fn read", "#[doc(hidden)] pub fn read", "Handle: fn Handle::read(&self, u32) -> u32"),
        ("pub x: u32", "pub x: u64", "Point: Point::x: u32"),
        ("pub x: u32", "pub x: u32, y: u32", "Point: Point takes exactly {x}"),
        ("{ Left }", "{ Left, Right }", "Side: Side takes exactly {Left}"),
        ("pub enum Side", "#[non_exhaustive] pub enum Side", "Side: Side takes exactly {Left}"),
        ("{ First }", "{ Renamed }", "Open: Open::First"),
        ("fn apply(&self);", "fn apply(&self); fn undo(&self);", "Fold: Fold takes exactly {apply}"),
        ("pub mod area", "pub mod room", "area::make: fn make() -> Moved"),
    ] {
        let lost = lost(old, new);
        assert!(lost.iter().any(|it| it == fact), "{new}: {lost:#?}");
    }
    for (old, new) in [
        ("Clone, Debug", "Clone, Debug, Default"),
        ("length", "count"),
        ("{ First }", "{ First, Second }"),
        ("fn apply(&self);", "fn apply(&self); fn undo(&self) {}"),
        (
            "pub mod area { pub struct Moved;",
            "pub mod new { pub struct Moved; } pub mod area { pub use crate::new::Moved;",
        ),
    ] {
        assert_eq!(lost(old, new), [""; 0], "{new}");
    }
}
