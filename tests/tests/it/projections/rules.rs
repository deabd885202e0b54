//! Rules mean what their authors meant, for the commands that agents really write.

use sessionlog::permissions::Verdict::{Allow, Ask, Deny};
use sessionlog::permissions::*;
use sessionlog::session::SessionConfigured;
use sessionlog::{Actor, Draft, ForkOptions, RefusalCode, Session, Store};

fn session_in(root: &str, mode: PermissionMode, rules: impl IntoIterator<Item = GrantAdded>) -> Session {
    let mut session =
        Store::in_memory().create("s", [SessionConfigured::new(root).permission_mode(mode)]).unwrap();
    add(&mut session, rules);
    session
}

fn add(session: &mut Session, rules: impl IntoIterator<Item = GrantAdded>) {
    for rule in rules {
        session.append(Draft::new(rule).actor(Actor::user())).unwrap();
    }
}

fn full_access(rules: impl IntoIterator<Item = GrantAdded>) -> Session {
    session_in("/w", PermissionMode::FullAccess, rules)
}

fn deny(words: &[&str]) -> GrantAdded {
    GrantAdded::deny(Rule::command(Vec::from_iter(words.iter().map(|word| word.to_string()))))
}

fn glob(path: &str, access: Access) -> Rule {
    Rule::PathGlob(PathRule::new(path, access))
}

#[track_caller]
fn assert_lines(session: &Session, table: &[(Verdict, &[&str])]) {
    for (verdict, lines) in table {
        for line in *lines {
            let check = session.state().check(&Need::command(*line));
            assert_eq!(check.verdict, *verdict, "{line:?}: {}", check.reason);
        }
    }
}

#[track_caller]
fn assert_reads(session: &Session, table: &[(Verdict, &[&str])]) {
    for (verdict, paths) in table {
        for path in *paths {
            assert_eq!(session.state().check(&Need::path(*path, Access::Read)).verdict, *verdict, "{path}");
        }
    }
}

#[test]
fn a_grant_covers_its_command_in_a_real_line_and_a_redirection_is_a_path() {
    let grants = [&["cargo", "test"][..], &["git", "commit"], &["tail"], &["cd"]];
    let mut session = session_in("/w", PermissionMode::Auto, grants.map(|it| deny(it).effect(Effect::Allow)));
    assert_lines(
        &session,
        &[
            (
                Allow,
                &[
                    "cargo test 2>&1 | tail -5",
                    "timeout 60 cargo test >out 2>/dev/null # slow",
                    "sh -c 'cargo test'",
                ],
            ),
            (
                Allow,
                &["git commit -m \"$(cat <<'EOF'\nDon't `rm`\nEOF\n)\"", "(cd a && tail *.log ~/x >../out)"],
            ),
            (
                Ask,
                &[
                    "cargo test >/etc/x",
                    "cd /etc && cargo test >x",
                    "cargo test >../x",
                    "tail </etc/x",
                    "tail >~/x",
                ],
            ),
            (
                Ask,
                &["cargo t*", "sh -c 'cargo test; make'", "sudo cargo test", "X=1 cargo test", "tail f | sh"],
            ),
        ],
    );
    session
        .append(Draft::new(SessionPermissionModeUpdated::new(PermissionMode::ReadOnly)).actor(Actor::user()))
        .unwrap();
    assert_lines(&session, &[(Allow, &["cargo test >/dev/null <in"]), (Ask, &["cargo test >out"])]);
}

#[test]
fn one_answer_covers_the_same_command_again_and_no_other() {
    let cases: &[(&str, &[&str], &[&str])] = &[
        ("timeout 60 make all", &["timeout 90 make all", "make all 2>&1"], &["make clean"]),
        ("timeout 60 pytest -x 2>&1", &["timeout 90 pytest -x"], &["pytest", "pytest -x y", "pytest -x <f"]),
        ("go vet | tail -5", &["go vet ./... | tail -5"], &["tail -5 /etc/x"]),
        ("make backup && rm data", &[], &["rm data"]),
        ("python3", &[], &["python3 <<E\nx\nE", "python3 <f"]),
        ("python3 <<E\nx\nE", &[], &["python3 <<E\ny\nE"]),
        ("make all >/out/a", &["make all >>/out/a"], &["make all >/out/b"]),
        ("make all >~/a", &[], &["make all >~/b"]),
    ];
    for (asked, again, others) in cases {
        let mut session = session_in("/w", PermissionMode::Auto, []);
        let rules = session.state().check(&Need::command(*asked)).suggested_rules;
        add(&mut session, rules.into_iter().map(GrantAdded::allow));
        assert_lines(&session, &[(Allow, &[asked]), (Allow, again), (Ask, others)]);
    }
}

#[test]
fn an_exact_grant_does_not_follow_a_cd() {
    let exact = GrantAdded::allow(Rule::Command(CommandRule::new(["rm -r build"]).exact(true)));
    let session = session_in("/w", PermissionMode::Auto, [exact, GrantAdded::allow(Rule::command(["cd"]))]);
    assert_lines(&session, &[(Allow, &["rm -r build && cd src"]), (Ask, &["cd src && rm -r build"])]);
}

#[test]
fn wrappers_and_syntax_do_not_hide_a_denied_command() {
    assert_lines(
        &full_access([deny(&["rm", "-rf"])]),
        &[
            (
                Deny,
                &["rm -rf x", "cd a && timeout 5 /bin/rm '-rf' x", "sh -c 'rm -rf x'", "echo $(rm -rf x)"],
            ),
            (
                Deny,
                &[
                    r#"sudo /bin/bash -lc "cd a; sh -c 'r\m -rf x'""#,
                    "X=1 r''m -rf *",
                    "r\\\nm -rf ~",
                    "{rm,-rf,x}",
                ],
            ),
            (Deny, &["rm -rf 'x", "(rm.exe -rf x) 2>&1", "bash <<E\nrm -rf x\nE", "rm >/dev/null -rf x"]),
            (
                Ask,
                &[
                    "rm -fr x",
                    "rm -r -f x",
                    "rm x -rf",
                    "rm -Rvf x",
                    "rm --force --recursive x",
                    "rm *",
                    "ls | xargs rm",
                ],
            ),
            (
                Allow,
                &[
                    "rm -r x",
                    "rm; ls -rf",
                    "farm -rf",
                    "rm a/-rf",
                    "rm *.o",
                    "ls *",
                    "git commit -m 'rm -rf x'",
                ],
            ),
            (Allow, &["cat >notes <<E\nrm -rf x\nE"]),
        ],
    );
    assert_lines(&full_access([deny(&["/bin/rm"])]), &[(Deny, &["rm x"])]);
    assert_lines(&full_access([deny(&["rm", "-rf", "$HOME"])]), &[(Deny, &["rm -rf $HOME"])]);
}

#[test]
fn words_in_order_with_others_between_are_at_most_asked_about() {
    let session = full_access([deny(&["git", "push", "--force"]), GrantAdded::allow(Rule::command(["git"]))]);
    assert_lines(
        &session,
        &[
            (Deny, &["git push --force >log"]),
            (
                Ask,
                &[
                    "git -C . push --force",
                    "git push origin main --force",
                    "git push -uf",
                    "git push --force-with-lease",
                ],
            ),
            (Ask, &["git pus? --force", "parallel git push ::: --force"]),
            (Allow, &["git push origin", "git add -f x; git push", "ls | xargs git add"]),
        ],
    );
    assert_eq!(session.state().check(&Need::command("git push -f")).suggested_rules, []);
}

#[test]
fn a_deny_rule_in_another_agents_spelling_matches() {
    let cases: &[(&[&str], &str, &str)] = &[
        (&["git push"], "git push origin", "git pull"),
        (&["rm:*"], "rm notes", "rmdir notes"),
        (&["git push:*"], "git push", "git pushy"),
        (&["terraform", "*"], "terraform destroy", "tofu destroy"),
        (&["git * main"], "git push origin main", "git push"),
        (&["mkfs*"], "mkfs.ext4 /dev/x", "make"),
        (&["curl", "|", "sudo"], "curl x | sudo tee f", "curl x"),
        (&["/opt/my tools/x"], "'/opt/my tools/x' a", "x a"),
    ];
    for (words, denied, allowed) in cases {
        assert_lines(&full_access([deny(words)]), &[(Deny, &[denied]), (Allow, &[allowed])]);
    }
    let mut session =
        full_access(["mcp__db__*", "mcp__mail", "webfetch"].map(|it| GrantAdded::deny(Rule::tool(it))));
    for (tool, verdict) in
        [("mcp__db__drop", Deny), ("mcp__mail__send", Deny), ("WebFetch", Deny), ("mcp__mailer__x", Allow)]
    {
        assert_eq!(session.state().check(&Need::tool(tool)).verdict, verdict, "{tool}");
    }
    let refused = session.append(GrantAdded::deny(Rule::tool("Bash(rm:*)"))).unwrap_err();
    assert_eq!(refused.code(), Some(RefusalCode::Invalid));
}

#[test]
fn an_exact_deny_rule_is_tried_on_each_command() {
    assert_lines(
        &full_access([deny(&["git push"]).exact(true)]),
        &[
            (Deny, &["git push", "ls && git  'push' 2>&1", "timeout 5 git push"]),
            (Ask, &["git -C . push"]),
            (Allow, &["git push origin"]),
        ],
    );
}

#[test]
fn a_denied_path_is_denied_in_a_redirection_and_asked_about_in_an_argument() {
    let rules = [
        Rule::tree("/w/.env", Access::Read),
        Rule::tree("/home/u/.ssh", Access::Read),
        Rule::tree("/w/gen/api", Access::Write),
        glob("/w/keys/**/*.pem", Access::Read),
    ];
    assert_lines(
        &full_access(rules.map(GrantAdded::deny)),
        &[
            (Deny, &["echo >>.env", "wc <a/../.env", "cd gen && make >api/x", "echo >~/.ssh/config"]),
            (
                Ask,
                &[
                    "cat .env",
                    "cd a && cat ../.e*",
                    "cat .en[v]",
                    "app --env-file=.env",
                    "git show HEAD:.env",
                ],
            ),
            (
                Ask,
                &[
                    "cat ~/.ssh/id",
                    "cat keys/a/*",
                    "python3 -c 'open(\".env\")'",
                    "touch gen/api/x",
                    "rm -r gen",
                ],
            ),
            (
                Allow,
                &[
                    "cat .env.example *",
                    "cat gen/api/x",
                    "git commit -m 'ignore .env'",
                    "ls keys/*.txt",
                    "mv a .",
                ],
            ),
        ],
    );
}

#[test]
fn a_denied_host_in_an_argument_is_asked_about() {
    assert_lines(
        &full_access([GrantAdded::deny(Rule::host("*.bad.test"))]),
        &[
            (Ask, &["git clone https://a.bad.test/x", "curl bad.test/x"]),
            (Allow, &["curl https://good.test/bad.test", "cat bad.test"]),
        ],
    );
}

#[test]
fn a_star_is_a_glob_in_a_deny_rule_and_in_a_grant_only_if_it_says_so() {
    let starred = |path| Rule::Path(PathRule::new(path, Access::Read));
    assert_reads(
        &full_access(["/w/*.env", "/w/private/**", "/w/[id]/*"].map(starred).map(GrantAdded::deny)),
        &[
            (Deny, &["/w/prod.env", "/w/.env", "/w/*.env", "/w/private/a/b", "/w/[id]/x"]),
            (Allow, &["/w/a/prod.env", "/w/privateer"]),
        ],
    );
    let grants =
        [starred("/a/*"), glob("/b/**/*.rs", Access::Read), Rule::tool("x*"), Rule::ToolGlob("y*".into())];
    let session = session_in("/w", PermissionMode::Auto, grants.map(GrantAdded::allow));
    assert_reads(
        &session,
        &[(Allow, &["/a/*", "/b/x.rs", "/b/c/d/x.rs"]), (Ask, &["/a/x", "/b/x.rs/y", "/b/../x.rs"])],
    );
    assert_eq!(["x1", "y1"].map(|tool| session.state().check(&Need::tool(tool)).verdict), [Ask, Allow]);
}

#[test]
fn windows_paths_work_on_any_system() {
    let rules = [r"C:\app\.env", r"\\nas\keys"].map(|path| GrantAdded::deny(Rule::tree(path, Access::Read)));
    let session = session_in(r"C:\app", PermissionMode::Auto, rules);
    assert_reads(
        &session,
        &[
            (Deny, &[r"c:/APP/.Env", r"src\..\.env", r"\\?\C:\app\.env.", "/c/app/.env", r"\\NAS\keys\k"]),
            (Allow, &[r"c:\App\src\a.rs"]),
            (Ask, &[r"D:\app\a.rs", "/app/a.rs"]),
        ],
    );
    assert!(session.state().check(&Need::command(r"type C:\app\.env")).is_restriction());
}

#[test]
fn an_ask_rule_outranks_grants_and_the_mode_and_stays_with_a_fork() {
    let rule = || Rule::command(["git", "push"]);
    let mut session = full_access([GrantAdded::allow(rule()), GrantAdded::ask(rule()).grant_id("ask")]);
    add(&mut session, [GrantAdded::ask(Rule::tool("Bash")), deny(&["git", "push", "-f"])]);
    let fork = session.store().fork("s", &ForkOptions::new()).unwrap();
    for session in [&session, &fork] {
        assert_lines(session, &[(Ask, &["git push"]), (Deny, &["git push -f"]), (Allow, &["git pull"])]);
        let (need, check) =
            session.state().gate(&Machine::default()).check_needs("Bash", &[Need::command("ls")]);
        assert_eq!((need, check.verdict), (Need::tool("Bash"), Ask));
    }
    assert_eq!(session.append(GrantRevoked::new("ask")).unwrap_err().code(), Some(RefusalCode::Forbidden));
}

#[test]
fn no_rule_or_mode_lets_an_agent_answer_for_its_user_or_write_the_store() {
    let grants = [Rule::command(["sessionlog"]), Rule::tree("/w", Access::Write)];
    let (session, machine) =
        (full_access(grants.map(GrantAdded::allow)), Machine::default().protect("/w/.agent"));
    let guarded = [
        "sessionlog approve s r",
        "ls; ~/bin/sessionlog --json --store x append s <e",
        "for r in a; do sessionlog approve s $r; done",
        "watch 'sessionlog erase'",
        "echo >.agent/sessions/s/0.seg",
        "cd .agent && rm -r sessions",
        "rm -r .",
        "cp x $PWD/.agent/y",
    ];
    for line in guarded {
        let check = session.state().gate(&machine).check(&Need::command(line));
        assert_eq!(
            (check.verdict, check.is_restriction(), check.suggested_rules),
            (Ask, true, vec![]),
            "{line}"
        );
    }
    for line in [
        "sessionlog search approve",
        "sessionlog --store rm ls",
        "ls .agent",
        "git add .",
        "grep sessionlog *",
    ] {
        assert_eq!(session.state().gate(&machine).check(&Need::command(line)).verdict, Allow, "{line}");
    }
}

#[test]
fn another_directory_or_language_does_not_hide_what_is_denied() {
    let rules = [deny(&["git", "push"]), GrantAdded::deny(Rule::tree("/home/u/.ssh", Access::Read))];
    assert_lines(
        &full_access(rules),
        &[
            (Ask, &["cd && cat .ssh/id", "pushd ~ && cat .ssh/id", "cd -P /home && cat u/.ssh/id"]),
            (Ask, &["python3 -c 'os.system(\"git push\")'", "python3 <<E\nrun(['git', 'push'])\nE"]),
            (Ask, &["node <<E\nread('/home/u/.ssh/id')\nE", &"ls; ".repeat(5000)]),
            (
                Allow,
                &["python3 <<E\nprint('git', 'will', 'push')\nE", "python3 x.py && git commit -m 'git push'"],
            ),
        ],
    );
}

#[test]
fn a_star_in_a_deny_rule_spans_words_and_a_redirection_is_part_of_the_rule() {
    let cases = [
        ("git push*--force*", "ls; git push a --force", "git push a"),
        ("rm*-rf*", "rm -rf x", "rm x"),
        ("*DROP TABLE*", "psql -c 'DROP TABLE x'", "psql -l"),
        ("git push:* --force", "git push a --force", "git pull --force"),
        ("*&&*", "ls && ls", "ls"),
        ("* > .env", "echo a >.env", "ls"),
        ("echo * > /etc/*", "ls && echo a > /etc/x", "echo hi"),
    ];
    for (rule, denied, allowed) in cases {
        assert_lines(&full_access([deny(&[rule])]), &[(Deny, &[denied]), (Allow, &[allowed])]);
    }
    let rules =
        [&["*rm -rf*"][..], &["dd", "if="], &["mkfs"], &["npm", "run", "deploy"], &["git", "push"], &["su"]];
    assert_lines(
        &full_access(rules.map(deny)),
        &[
            (
                Ask,
                &["rm -fr x", "dd if=/dev/zero", "mkfs.ext4 x", "npm run deploy:prod", "git *", "grep su f"],
            ),
            (Deny, &["su", "sudo -u x su", "find . -exec su {} +"]),
            (Allow, &["git add *", "npm run deployer", "cat mkfs.md"]),
        ],
    );
}

#[test]
fn a_denied_path_is_found_behind_an_expansion_and_through_its_folder() {
    let rules =
        [Rule::tree("/w/.env", Access::Read), Rule::tree("/w/c/x", Access::Write), Rule::host("bad.test")];
    let session = session_in("/w", PermissionMode::Auto, rules.map(GrantAdded::deny));
    let is_held_back = |line: &str| session.state().check(&Need::command(line)).is_restriction();
    for line in
        ["cat \"$(pwd)/.env\"", "cat $d/.env", "cp /t/x c/", "cp -r /t/c .", "git clone git@bad.test:a/b"]
    {
        assert!(is_held_back(line), "{line}");
    }
    for line in ["cat $d/a", "cp /t/y c/", "git diff c/x", "rg a c/x"] {
        assert!(!is_held_back(line), "{line}");
    }
}
