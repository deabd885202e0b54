//! `push` and `pull`.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::support::{GATED, Scratch, assert_contains};

fn url(scratch: &Scratch) -> String {
    format!("file://{}", scratch.path("remote").display())
}

fn title(text: &str) -> String {
    format!("{}\n", json!({"type": "session_title_updated", "payload": {"title": text}}))
}

#[test]
fn a_pulled_store_has_the_same_digests_and_a_push_changes_no_byte() {
    let (here, there) = (Scratch::gated(), Scratch::new());
    let (url, files, events) = (url(&here), here.stored_files(), here.lines(&["log", "s"]).len());
    assert_contains(&there.run(&["pull", &url]).expect(1).stderr, &["there is nothing at"]);
    assert_eq!(here.json(&["push", &url])["pushed"], events);
    assert_eq!(here.text(&["push", &url, "s"]), "s: nothing new\n");
    assert_eq!(here.stored_files(), files);

    assert_eq!(there.text(&["pull", &url]), format!("s: pulled {events} events\n"));
    assert_eq!(there.json(&["verify"]), here.json(&["verify"]));
    there.run(&["pull", &url, "unknown"]).expect(1);
    there.run(&["push", &url, "unknown"]).expect(1);
}

#[test]
fn the_second_of_two_continuations_is_refused_with_the_way_out() {
    let (first, second) = (Scratch::gated(), Scratch::new());
    let (url, parting) = (url(&first), first.lines(&["log", "s"]).len());
    first.text(&["push", &url]);
    second.text(&["pull", &url, "s"]);
    first.append("s", title("first")).expect(0);
    second.append("s", title("second")).expect(0);
    first.text(&["push", &url]);

    let files = second.stored_files();
    for command in ["push", "pull"] {
        let refusal = second.run(&[command, &url]).expect(1).stderr;
        assert_contains(&refusal, &[&format!("from event {parting} on"), "`sessionlog pull --resolve"]);
    }
    assert_eq!(second.stored_files(), files);
    let kept = second.run(&["pull", "--resolve", &url, "s"]).expect(0).stderr;
    let fork = kept.trim_end().trim_end_matches('.').rsplit(' ').next().unwrap();
    assert_contains(&second.text(&["log", fork]), &["second"]);
    assert_eq!(second.json(&["verify", "s"]), first.json(&["verify", "s"]));
}

#[test]
fn a_damaged_object_is_named_and_exits_as_damage() {
    let (here, object) = (Scratch::gated(), "remote/sessions/s/events/18446744073709551615");
    here.text(&["push", &url(&here)]);
    here.write(object, "garbled");
    assert_contains(&Scratch::new().run(&["pull", &url(&here)]).expect(3).stderr, &[object]);
}

#[test]
fn follow_pushes_what_a_live_writer_has_acknowledged() {
    let (here, there) = (Scratch::new(), Scratch::new());
    let mut follower = here.spawn(&["push", &url(&here), "s", "--follow", "--json"]);
    let mut writer = here.spawn(&["append", "s"]);
    let mut pushes = BufReader::new(follower.stdout.take().unwrap()).lines();
    for (sequence, line) in [format!("{}\n", GATED.lines().next().unwrap()), title("live")].iter().enumerate()
    {
        writer.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        assert_contains(&pushes.next().unwrap().unwrap(), &[&format!("\"last_sequence\":{sequence}")]);
    }
    for child in [&mut follower, &mut writer] {
        child.kill().unwrap();
        child.wait().unwrap();
    }
    assert_eq!(there.json(&["pull", &url(&here)])["pulled"], 2);
}

#[test]
#[ignore = "needs the server of .ci/s3"]
fn s3_is_set_up_by_the_usual_variables() {
    let (here, there) = (Scratch::gated(), Scratch::new());
    let url = format!("s3://tests/command-{}", std::process::id());
    let run = |scratch: &Scratch, command: &str, secret: &str| {
        let output = std::process::Command::new(env!("CARGO_BIN_EXE_sessionlog"))
            .args([command, &url])
            .env_clear()
            .env("SESSIONLOG_STORE", scratch.path("store"))
            .env("AWS_ENDPOINT_URL", std::env::var("SESSIONLOG_TEST_S3").expect("run this under .ci/s3"))
            .envs([("AWS_ACCESS_KEY_ID", "test-key-id"), ("AWS_SECRET_ACCESS_KEY", secret)])
            .output();
        output.unwrap().status.code().unwrap()
    };
    assert_eq!([run(&here, "push", "wrong"), run(&here, "push", "test-secret-key")], [5, 0]);
    assert_eq!(run(&there, "pull", "test-secret-key"), 0);
    assert_eq!(there.json(&["verify"]), here.json(&["verify"]));
}

#[test]
fn a_diverged_route_is_named_by_its_key_saved_and_resolved() {
    use sessionlog::routes::RouteModelOverridden;
    let (first, second) = (Scratch::new(), Scratch::new());
    let route =
        |scratch: &Scratch| sessionlog::Store::open(scratch.path("store")).unwrap().route("chat:7").unwrap();
    for (scratch, model) in [(&first, "large"), (&second, "small")] {
        route(scratch).append([RouteModelOverridden::new(model)]).unwrap();
    }
    first.text(&["push", &url(&first)]);
    assert_contains(&second.run(&["pull", &url(&first)]).expect(1).stderr, &["chat:7"]);
    assert_contains(&second.run(&["pull", "--resolve", &url(&first)]).expect(0).stderr, &["diverged"]);
    assert_eq!(route(&second).state().unwrap(), route(&first).state().unwrap());
    assert_eq!(std::fs::read_dir(second.path("store/diverged")).unwrap().count(), 1);
}

#[test]
fn a_purge_warns_only_on_a_store_that_pulled() {
    let (here, replica) = (Scratch::gated(), Scratch::new());
    sessionlog::Store::open(here.path("store"))
        .unwrap()
        .open_session("s")
        .unwrap()
        .save_blob("b", "Bytes")
        .unwrap();
    here.text(&["push", &url(&here)]);
    replica.text(&["pull", &url(&here)]);
    let purge = ["purge", "--before", "2100-01-01"];
    assert_contains(&replica.run(&purge).expect(0).stderr, &["s was pulled"]);
    assert_eq!(here.run(&purge).expect(0).stderr, "");
}
