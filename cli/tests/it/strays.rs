//! What a store comes to hold besides its sessions, and what copies of it do.

use std::fs;

use crate::support::*;

const MESSAGE: &str = r#"{"type":"user_message","turn_id":"t9","payload":{"content":"Later"}}"#;

#[test]
fn every_store_wide_command_passes_over_strays_and_names_those_that_may_be_data() {
    let scratch = Scratch::gated();
    scratch.write("store/sessions/thumbs.db", "x");
    scratch.write("store/sessions/Old copy/head", "x");
    fs::create_dir(scratch.path("store/sessions/lost+found")).unwrap();
    let commands: [&[&str]; 7] = [
        &["ls"],
        &["verify"],
        &["stats"],
        &["search", "c"],
        &["audit"],
        &["inbox"],
        &["purge", "--before", "2000-01-01"],
    ];
    for command in commands {
        let warnings = scratch.run(command).expect(0).stderr;
        assert!(
            warnings.contains("Old copy") && !warnings.contains("thumbs") && !warnings.contains("lost+"),
            "{warnings}"
        );
    }
}

#[test]
fn a_copy_made_with_hard_links_is_not_written_through() {
    let scratch = Scratch::gated();
    fs::create_dir(scratch.path("store/sessions/copy")).unwrap();
    for file in fs::read_dir(scratch.path("store/sessions/s")).unwrap().map(Result::unwrap) {
        fs::hard_link(file.path(), scratch.path("store/sessions/copy").join(file.file_name())).unwrap();
    }
    let before = scratch.lines(&["log", "s"]).len();
    scratch.append("copy", MESSAGE).expect(0);
    assert_eq!(
        [scratch.lines(&["log", "s"]).len(), scratch.lines(&["log", "copy"]).len()],
        [before, before + 1]
    );
}

#[test]
fn the_damage_of_a_live_copy_names_its_likely_cause() {
    let (scratch, segment) = (Scratch::gated(), format!("store/sessions/s/{:020}.seg", 0));
    let copied_early = fs::read(scratch.path(&segment)).unwrap();
    scratch.append("s", MESSAGE).expect(0);
    for zeros_ahead in [0, 4096] {
        scratch.write(&segment, [&copied_early[..], &vec![0; zeros_ahead]].concat());
        assert_contains(&scratch.run(&["verify"]).expect(3).stderr, &["copied while it was being written"]);
    }
}
