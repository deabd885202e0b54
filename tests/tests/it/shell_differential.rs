//! Whatever command line we accept, a real `bash` runs only the commands that we parsed, and writes only where we said.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use sessionlog::permissions::{
    Access, GrantAdded, Need, Rule, Script, Verdict, absolute_path, parse_command,
};
use sessionlog::{Actor, Draft, Store};

const SEED: [u8; 32] = *b"a fixed seed for the shell lines";
const LINE_COUNT: usize = 1800;
const PROGRAMS: &[&str] = &["aa", "bb", "a'a'", "\"bb\"", "\\aa", "b\\\nb"];
const WRAPPERS: &[&str] = &["timeout 60 ", "env ", "nice -n 1 ", "command ", "time ", "! ", "> g ", "nohup "];
const SEPARATORS: &[&str] = &[" && ", "||", "; ", " | ", "\n", " &&\n", " |& ", " # cc; \\\n"];
const MOVES: &[&str] = &["cd d", "cd missing", "cd ~", "cd", "cd d > g", "command cd d", "! cd d"];

/// What agents really write. No path here leads out of a run's own folder.
const REAL: &[&str] = &[
    " 2>&1",
    " >&2",
    " >g ",
    " >> d/g ",
    ">'g h' ",
    " 2>/dev/null ",
    " &>g",
    " >|g ",
    " <f ",
    " <>g ",
    " >~/g ",
    " >../g ",
    " >/dev/stderr ",
    " *",
    " ?f",
    " [f]",
    " ~",
    " ~/x",
    "x~1",
    " {}",
    "@{1}",
    " \"x$\"",
    " <<<x",
    " 1",
    " <<'E'\n$(cc)\nE\naa",
    " <<E\ncc \\$v\nE\nbb",
    " <<-E\n\tcc\n\tE\naa",
    " \"$(cat <<'E'\nit's `cc` (1) \"$v\"\n\nE\n)\"",
    " \"$(cat <<E\n\\$(cc) \\x\nE\n)\"",
];
const PLAIN: &[&str] = &[
    " ",
    " ",
    " ",
    " ",
    "\t",
    "x",
    "-f",
    "é",
    "a=b",
    "''",
    "\"\"",
    "'$v; *'",
    "\"a; b\"",
    "\"\\$v\\n\"",
    "\\ ",
    "\\;",
    "\\\n",
    "'\n'",
    "\\\\",
    "!",
    "%",
    "^",
    "]",
    ",",
    ":",
    "@",
    "+",
];
const TRICKY: &[&str] = &[
    "$v",
    "$(cc)",
    "`cc`",
    "\"$v\"",
    "\"`cc`\"",
    "$'\\x41'",
    "*",
    "?",
    "[f]",
    "{x,y}",
    "~",
    "=~",
    ">f",
    "<f",
    "<(cc)",
    "&",
    "(",
    ")",
    "#",
    " #",
    "'",
    "\"",
    "\\",
    "\r",
    "\u{1}",
    "\u{a0}",
    ";",
    "|",
    "\n",
    "v=1 ",
    "time ",
    "! ",
    "if ",
    "coproc ",
    "cc",
    " >$v",
    " >&g",
    " 1<f",
    " >*",
    " <<E\n$(cc)\nE\naa",
    " <<E\nE\\\n\ncc\nE\naa",
    " \"$(cat <<'E'\nE)\"; cc\nE\n)\"",
    " | sh",
    ">",
    "<",
    "{ ",
    "}",
    "$",
    "[",
    "2",
];

/// Each line runs in a folder of its own, with its programs succeeding and then failing, to reach both sides of `&&`
/// and `||`. The handler reports any program that is missing, in the way that the stand-ins report themselves.
const HARNESS: &str = r#"
export v='expanded value' number=0 status run
command_not_found_handle() { printf '%s\0' "$@" > "$run/ran.$BASHPID"; return "$status"; }
export -f command_not_found_handle
while IFS= read -r -d '' line; do
  for status in 0 1; do
    run=$PWD/$number.$status
    (cd "$run/files/w" && HOME=$run/files/home/u && eval -- "$line") < /dev/null > /dev/null 2>&1
  done
  number=$((number + 1))
done < lines
"#;
const STAND_IN: &str = "#!/bin/sh\nprintf '%s\\0' \"${0##*/}\" \"$@\" > \"$run/ran.$$\"; exit $status\n";
const FILES: [&str; 3] = ["w/f", "w/-f", "w/d/f"];

fn simple_command() -> impl Strategy<Value = String> {
    let fragment = prop_oneof![12 => select(PLAIN), 5 => select(REAL), 1 => select(TRICKY)];
    let prefix = prop_oneof![20 => Just(""), 5 => select(WRAPPERS), 1 => select(TRICKY)];
    let command = (prefix, select(PROGRAMS), prop::collection::vec(fragment, 0..6))
        .prop_map(|(prefix, program, fragments)| format!("{prefix}{program} {}", fragments.concat()));
    prop_oneof![5 => command, 1 => select(MOVES).prop_map(String::from)]
}

fn list(command: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    prop::collection::vec((select(SEPARATORS), command), 1..4).prop_map(|commands| {
        let pieces = commands.iter().flat_map(|(separator, command)| [*separator, command]);
        pieces.skip(1).collect()
    })
}

fn command_line() -> impl Strategy<Value = String> {
    let nested = (list(simple_command()), 0..5).prop_map(|(inner, form)| match form {
        0 => format!("({inner})"),
        1 => format!("({inner}) > g"),
        2 => format!("{{ {inner}\n}}"),
        3 => format!("bash -c '{}'", inner.replace('\'', r"'\''")),
        _ => format!("timeout 60 bash -ec '{}'", inner.replace('\'', r"'\''")),
    });
    list(prop_oneof![5 => simple_command(), 1 => nested])
}

fn generated_lines() -> Vec<String> {
    let mut runner =
        TestRunner::new_with_rng(Default::default(), TestRng::from_seed(RngAlgorithm::ChaCha, &SEED));
    let strategy = command_line();
    (0..LINE_COUNT).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// What one run of a line did. Paths are as if it had run in `/w`, with the home folder `/home/u`.
#[derive(Debug, Default)]
struct Run {
    commands: Vec<Vec<String>>,
    written: BTreeSet<String>,
}

/// For each line, its run with the programs succeeding and its run with them failing.
fn run_in_bash(lines: &[&str]) -> Vec<[Run; 2]> {
    let folder = tempfile::tempdir().unwrap();
    let runs =
        (0..lines.len()).map(|number| [0, 1].map(|status| folder.path().join(format!("{number}.{status}"))));
    for files in runs.clone().flatten().map(|run| run.join("files")) {
        for inner in ["w/d", "home/u"] {
            fs::create_dir_all(files.join(inner)).unwrap();
        }
        FILES.iter().for_each(|name| fs::write(files.join(name), "cc").unwrap());
    }
    fs::write(folder.path().join("lines"), lines.iter().map(|line| format!("{line}\0")).collect::<String>())
        .unwrap();

    let output = Command::new(on_path("bash"))
        .args(["--norc", "--noprofile", "-c", HARNESS])
        .env_clear()
        .env("PATH", install_programs(folder.path()))
        .env("HOME", folder.path())
        .current_dir(&folder)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    runs.map(|pair| pair.map(|run| read_run(&run))).collect()
}

/// Makes a folder with the real wrappers and the stand-ins, and nothing else that could be run.
fn install_programs(folder: &Path) -> PathBuf {
    let bin = folder.join("bin");
    fs::create_dir(&bin).unwrap();
    let real = ["bash", "cat", "env", "nice", "nohup", "timeout"].map(on_path);
    assert!(Command::new("ln").arg("-s").args(real).arg(&bin).status().unwrap().success());
    // A file that this process had open for writing could not be run while another thread's child holds it too.
    let write = r#"for name in aa bb cc; do printf %s "$0" > $name; chmod +x $name; done"#;
    assert!(Command::new("sh").args(["-c", write, STAND_IN]).current_dir(&bin).status().unwrap().success());
    // After a pipe, `time` is a program, which not every system has. This one does as well.
    assert!(
        Command::new("ln").arg("-s").arg(on_path("env")).arg(bin.join("time")).status().unwrap().success()
    );
    bin
}

fn read_run(folder: &Path) -> Run {
    let (mut run, files) = (Run::default(), folder.join("files"));
    let mut unread = vec![folder.to_owned()];
    while let Some(path) = unread.pop() {
        if path.is_dir() {
            unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        match path.strip_prefix(&files).map(|name| name.to_str().unwrap()) {
            Ok(name) if FILES.contains(&name) && text == "cc" => {}
            Ok(name) => _ = run.written.insert(format!("/{name}")),
            Err(_) => run.commands.push(text.split_terminator('\0').map(String::from).collect()),
        }
    }
    run
}

fn on_path(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|dir| dir.join(program)).find(|it| it.is_file()).expect(program)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs bash 4 or later")]
fn bash_runs_only_what_we_parsed_and_writes_only_where_we_said() {
    let lines = generated_lines();
    let accepted: Vec<&str> =
        lines.iter().map(String::as_str).filter(|line| Script::parse(line).unknown().is_none()).collect();
    assert!(accepted.len() > lines.len() / 5 && accepted.len() < lines.len() * 4 / 5, "{}", accepted.len());

    let mut writes = 0;
    for (line, runs) in accepted.iter().zip(run_in_bash(&accepted)) {
        let script = Script::parse(line);
        let place = |path: &str| match path.strip_prefix('~') {
            Some(rest) => absolute_path(&format!("/home/u{rest}"), "").unwrap(),
            None => absolute_path(path, "/w").unwrap(),
        };
        let named = script.redirections().iter().filter(|it| it.access == Access::Write);
        let named: BTreeSet<_> = named.map(|it| place(&it.path)).collect();
        for run in &runs {
            assert!(run.written.is_subset(&named), "{line:?} wrote {:?}, but we said {named:?}", run.written);
            writes += run.written.len();
            for words in &run.commands {
                let is_parsed = script.commands().iter().any(|command| {
                    let literal: Vec<_> = command.literal_words().map(String::from).collect();
                    if literal.len() == command.words().len() {
                        *words == literal
                    } else {
                        words.starts_with(&literal)
                    }
                });
                assert!(is_parsed, "{line:?} ran {words:?}, but we parsed {:?}", script.commands());
            }
        }
        if let Ok(plain) = parse_command(line)
            && !["||", "cd", "bash", "timeout", "env", "nice", "command", "nohup"]
                .iter()
                .any(|it| line.contains(it))
        {
            let ran = BTreeSet::from_iter(&runs[0].commands);
            assert_eq!((runs[0].commands.len(), ran), (plain.len(), plain.iter().collect()), "{line:?}");
        }
    }
    assert!(writes > 200, "{writes}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs bash 4 or later")]
fn what_the_gate_allows_runs_only_what_was_granted_and_writes_only_where_it_may() {
    let mut session = Store::in_memory().open_or_create("s", "/w").unwrap();
    let rules = [
        GrantAdded::allow(Rule::command(["aa"])),
        GrantAdded::allow(Rule::command(["cd"])),
        GrantAdded::allow(Rule::command(["bb", "x"])),
        GrantAdded::deny(Rule::command(["aa", "-f"])),
        GrantAdded::deny(Rule::tree("/w/d/g", Access::Write)),
    ];
    session.append_batch(rules.map(|rule| Draft::new(rule).actor(Actor::user()))).unwrap();
    let lines = generated_lines();
    let with = |verdict| {
        lines
            .iter()
            .map(String::as_str)
            .filter(|line| session.state().check(&Need::command(*line)).verdict == verdict)
            .collect::<Vec<_>>()
    };
    let allowed = with(Verdict::Allow);
    assert!(allowed.len() > 100 && with(Verdict::Deny).len() > 10, "{} allowed", allowed.len());

    for (line, runs) in allowed.iter().zip(run_in_bash(&allowed)) {
        for run in runs {
            let may_write = |path: &String| path.starts_with("/w/") && path != "/w/d/g";
            assert!(run.written.iter().all(may_write), "{line:?} was allowed, and wrote {:?}", run.written);
            for words in run.commands {
                let is_granted = match (&*words[0], words.get(1).map(String::as_str)) {
                    ("aa", _) => !words.iter().any(|word| word == "-f"),
                    (program, second) => (program, second) == ("bb", Some("x")),
                };
                assert!(is_granted, "{line:?} was allowed, and ran {words:?}");
            }
        }
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs bash 4 or later")]
fn the_harness_sees_expansions_hidden_commands_and_writes() {
    let [mut run, _] = run_in_bash(&["timeout 60 aa $v ?f $(zz) > d/f; cd && : > g"]).remove(0);
    run.commands.sort();
    assert_eq!(run.commands, [vec!["aa", "expanded", "value", "-f"], vec!["zz"]]);
    assert_eq!(Vec::from_iter(run.written), ["/home/u/g", "/w/d/f"]);
}
