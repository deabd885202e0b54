//! Finding secrets, erasing them, and deleting sessions with their relatives.

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, assert_contains, claude, column, jsonl};

const SECRET: &str = "wren-Q7x2Lk9Zp4Vb8Nm";

/// A session whose title, prompt, call and long output hold the secret, and a fork of it.
fn leaky() -> Scratch {
    let scratch = Scratch::new();
    let call = json!([{"type": "tool_use", "id": "c", "name": "Bash", "input": {"command": format!("API_TOKEN={SECRET} make")}}]);
    let notice = "<persisted-output>\nFull output saved to: /x/out.txt\n";
    scratch.write("input/tool-results/out.txt", format!("it was {SECRET}"));
    scratch.import(jsonl([
        claude("user", "p", "", json!({"content": format!("{SECRET} opens the door")})),
        claude("assistant", "a", "p", json!({"content": call})),
        claude(
            "user",
            "r",
            "a",
            json!({"content": [{"type": "tool_result", "tool_use_id": "c", "content": notice}]}),
        ),
    ]));
    scratch.text(&["fork", "s", "--as", "fork"]);
    scratch
}

/// How many files under a folder hold the secret's end, which a title keeps as it is.
fn holders(scratch: &Scratch, folder: &str) -> usize {
    let files = walkdir::WalkDir::new(scratch.path(folder))
        .into_iter()
        .flatten()
        .flat_map(|it| std::fs::read(it.path()));
    files.filter(|bytes| String::from_utf8_lossy(bytes).contains(&SECRET[1..])).count()
}

fn erase(scratch: &Scratch, args: &[&str]) -> Ran {
    scratch.run_with_input(&[&["erase"], args].concat(), format!("{SECRET}\r\n").as_bytes())
}

#[test]
fn erased_text_is_in_no_file_and_does_not_come_back() {
    let scratch = leaky();
    let (before, verified) = (scratch.stored_files(), scratch.json(&["verify", "s"]));
    assert_contains(&erase(&scratch, &[]).expect(0).stdout, &["Would erase", "--remote", "--apply"]);
    assert_eq!(scratch.stored_files(), before);

    let report = erase(&scratch, &["s", "--apply", "--by", "ann", "--json"]).expect(0).lines().remove(0);
    assert_eq!([&report["sessions"], &report["events"], &report["blobs"]], [2, 9, 2]);
    assert_eq!(holders(&scratch, "store"), 0);
    assert_eq!(scratch.lines(&["log", "s", "--type", "text_erased"])[0]["actor"]["name"], "ann");
    assert_eq!(scratch.lines(&["search", "it was ****"]).len(), 2);

    let anchor = format!("{}:{}", verified["last_sequence"], verified["digest"].as_str().unwrap());
    assert_contains(
        &scratch.run(&["verify", "s", "--anchor", &anchor]).expect(0).stderr,
        &["no anchor vouches"],
    );
    scratch.text(&["import", "input.jsonl", "--refresh"]);
    assert_contains(&erase(&scratch, &["--apply"]).expect(0).stdout, &["not found"]);

    let rewritten = jsonl([
        claude("user", "o", "", json!({"content": "A new beginning"})),
        claude("user", "p", "o", json!({"content": format!("{SECRET} opens the door")})),
        claude("user", "q", "p", json!({"content": format!("So {SECRET} it is, wren")})),
    ]);
    assert_contains(&scratch.import(rewritten).stderr, &["erase again"]);
    assert_eq!((holders(&scratch, "store"), scratch.lines(&["search", "* it is, wren"]).len()), (0, 1));
}

#[test]
fn what_the_detector_finds_is_listed_masked_and_erased_everywhere() {
    for selection in [&["--secrets"][..], &["--pattern", r"TOKEN=(?<secret>\S+)"]] {
        let scratch = leaky();
        let hit = scratch.json(&["secrets", "s"]);
        assert_eq!((&hit["kind"], &hit["masked"]), (&json!("assignment"), &json!("wren-… (20 characters)")));
        scratch.text(&[&["erase", "--apply"], selection].concat());
        assert_eq!((holders(&scratch, "store"), scratch.lines(&["secrets"])), (0, Vec::<Value>::new()));
        assert_eq!(
            scratch.json(&["audit"])["calls"][0]["subject"],
            format!("API_TOKEN={} make", "*".repeat(20))
        );
    }
}

#[test]
fn a_redacted_export_masks_a_secret_also_where_nothing_names_it() {
    let scratch = leaky();
    for format in ["html", "markdown", "atif"] {
        assert!(scratch.text(&["export", "s", "--format", format]).contains(&SECRET[1..]));
        assert!(!scratch.text(&["export", "s", "--format", format, "--redact"]).contains(&SECRET[1..]));
    }
    scratch.text(&["export", "--all", "--format", "html", "--redact", "-o", "site"]);
    assert_eq!(holders(&scratch, "site"), 0);
}

#[test]
#[cfg(feature = "remote")]
fn a_replica_erases_from_the_forks_that_only_it_has() {
    let scratch = leaky();
    let url = format!("file://{}", scratch.path("bucket").display());
    scratch.text(&["push", &url]);
    scratch.text(&["pull", &url, "--store", "replica"]);
    scratch.text(&["fork", "s", "--as", "own", "--store", "replica"]);
    scratch.text(&["send", "fork", "This makes it diverge", "--store", "replica"]);
    erase(&scratch, &["--apply", "--remote", &url]).expect(0);

    scratch.text(&["pull", &url, "--resolve", "--store", "replica"]);
    scratch.text(&["push", &url, "--store", "replica"]);
    assert_eq!([holders(&scratch, "replica"), holders(&scratch, "bucket")], [0, 0]);
    assert_eq!(scratch.lines(&["verify", "--store", "replica"]).len(), 4);

    scratch.text(&["pull", &url, "--store", "busy"]);
    let held = sessionlog::Store::open(scratch.path("busy")).unwrap().fork("s", &Default::default()).unwrap();
    scratch.run_with_input(&["erase", "--apply"], b"opens the door").expect(0);
    scratch.text(&["push", &url, "s"]);
    let pulled = scratch.run(&["pull", &url, "s", "--store", "busy"]).expect(0);
    assert_contains(&pulled.stderr, &[&format!("{} may still hold text", held.id())]);

    let unsearched = erase(&scratch, &["--apply", "--remote", &url]).expect(1).stderr;
    assert_contains(&unsearched, &["events of own that were not searched"]);
}

#[test]
#[cfg(feature = "remote")]
fn a_replica_s_fork_loses_what_its_source_lost_and_nothing_else() {
    let (scratch, mut lines) =
        (Scratch::new(), vec![json!({"type": "session_configured", "payload": {"workspace_root": "/w"}})]);
    let said = [
        "hunter22",
        "continue",
        "correct the horse",
        "Tr0ub4dor99 ok",
        "Tr0ub4dor99-prod",
        r#"{"p":"ab\"cd9XYZ"}"#,
    ];
    let deltas = ["correct", "-x9", "horse", "-Q7"];
    for (kind, content) in
        said.map(|it| ("user_message", it)).into_iter().chain(deltas.map(|it| ("reasoning_delta", it)))
    {
        lines.push(json!({"type": kind, "turn_id": "t", "time": "2026-01-01T00:00:00Z", "payload": {"content": content}}));
    }
    scratch.append("s", jsonl(lines)).expect(0);
    let url = format!("file://{}", scratch.path("bucket").display());
    scratch.text(&["push", &url]);
    scratch.text(&["pull", &url, "--store", "replica"]);
    scratch.text(&["fork", "s", "--as", "own", "--store", "replica"]);
    scratch.text(&["send", "own", r#"Use ab"cd9XYZ, and continue"#, "--store", "replica"]);
    for secret in ["hunter22", "correct-x9horse-Q7", "Tr0ub4dor99-prod", "Tr0ub4dor99", r#"ab"cd9XYZ"#] {
        scratch.run_with_input(&["erase", "--apply", "--remote", &url], secret.as_bytes()).expect(0);
    }
    assert_contains(
        &scratch.run(&["pull", &url, "--store", "replica"]).expect(0).stderr,
        &["erase here too"],
    );

    let contents = |id| {
        let events = scratch.lines(&["log", id, "--store", "replica"]);
        Vec::from_iter(
            events.iter().filter_map(|event| event["payload"]["content"].as_str().map(str::to_owned)),
        )
    };
    assert_eq!(contents("s")[..3], ["********", "continue", "correct the horse"]);
    assert_eq!(contents("own"), [contents("s"), vec!["Use *********, and continue".into()]].concat());
}

#[test]
fn what_could_not_be_erased_is_named() {
    let scratch = leaky();
    let held = sessionlog::Store::open(scratch.path("store")).unwrap().open_session("fork").unwrap();
    assert_contains(&erase(&scratch, &["--apply"]).expect(4).stderr, &["fork may still hold the text"]);
    drop(held);
    scratch
        .append(
            "s",
            json!({"type": "task_created", "payload": {"title": "x", "task_id": SECRET}}).to_string(),
        )
        .expect(0);
    assert_contains(
        &erase(&scratch, &["--apply"]).expect(1).stderr,
        &["the session s: the text stays in an id"],
    );
    assert_eq!(holders(&scratch, "store/sessions/fork"), 0);
    std::fs::rename(scratch.path("store/sessions/s"), scratch.path("store/sessions/Backup")).unwrap();
    assert_contains(&erase(&scratch, &["--apply"]).expect(1).stderr, &["Backup was not searched"]);
    assert_contains(&scratch.run_with_input(&["erase"], b"ab\n").expect(1).stderr, &["at least 4 bytes"]);
}

#[test]
#[cfg(feature = "remote")]
fn replicas_apply_an_erasure_and_the_bucket_is_changed_on_request() {
    let scratch = leaky();
    let url = format!("file://{}", scratch.path("bucket").display());
    scratch.text(&["push", &url]);
    scratch.text(&["pull", &url, "--store", "early"]);
    erase(&scratch, &["--apply"]).expect(0);
    scratch.text(&["push", &url]);
    scratch.text(&["pull", &url, "--store", "late"]);
    assert!(holders(&scratch, "bucket") > 0);

    assert_eq!(
        erase(&scratch, &["--apply", "--remote", &url, "--json"]).expect(0).lines()[0]["remote_objects"],
        4
    );
    assert_eq!(holders(&scratch, "bucket"), 0);
    for store in ["early", "late", "last"] {
        scratch.text(&["pull", &url, "--store", store]);
        assert_eq!(
            (holders(&scratch, store), scratch.lines(&["verify", "--store", store])),
            (0, scratch.lines(&["verify"]))
        );
    }
}

#[test]
fn rm_names_the_relatives_and_can_take_them_later() {
    let scratch = leaky();
    scratch.text(&["fork", "fork", "--as", "further"]);
    assert_contains(&scratch.text(&["rm", "s", "--apply"]), &["stay", "fork, further"]);
    assert_eq!(column(&scratch.lines(&["ls", "--parent", "s"]), "session_id"), json!(["fork"]));

    // What a kill just after the rename leaves.
    std::fs::rename(
        scratch.path("store/sessions/further"),
        scratch.path("store/tmp/sessionlog-00000000000000ff"),
    )
    .unwrap();
    scratch.run(&["rm", "further", "--apply"]).expect(1);
    assert_eq!(holders(&scratch, "store/tmp"), 0);
    scratch.text(&["rm", "s", "--with-relatives", "--apply"]);
    assert_eq!(holders(&scratch, "store"), 0);
}
