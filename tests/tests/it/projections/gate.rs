use proptest::prelude::*;
use proptest::sample::select;
use sessionlog_projections::permissions::*;
use sessionlog_projections::testkit::{given, sessions};
use sessionlog_projections::*;

use super::{at_every_cut, cases, fold};

fn joined(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 1..=most).prop_map(|pieces| pieces.concat())
}

fn paths() -> impl Strategy<Value = String> {
    joined(&["/w", "/d", "/docs", "/docs2", "/k", "/", "/..", "/.", "x", " "], 4)
}

fn needs() -> impl Strategy<Value = Need> {
    const WORDS: &[&str] = &[
        "cargo ", "test ", "git ", "push ", "rm ", "-q ", "&& ", "; ", "| ", "$x ", "'a b' ", "\n", "\u{a0}",
    ];
    let hosts = || {
        joined(
            &["pkg.", "cdn.", "example", "example", ":8443", "/a", "*.", "https://", "git remotes", "."],
            3,
        )
    };
    let access = select(&[Access::Read, Access::Write, Access::List, Access::Exec, Access::Workdir][..]);
    prop_oneof![
        joined(WORDS, 6).prop_map(Need::command),
        (joined(WORDS, 3), paths(), prop::collection::vec(hosts(), 0..2)).prop_map(
            |(text, directory, targets)| Need::Command(
                CommandNeed::new(text).directory(directory).targets(targets)
            )
        ),
        (paths(), access).prop_map(|(path, access)| Need::path(path, access)),
        hosts().prop_map(Need::host),
        joined(&["bash", "read", " "], 2).prop_map(Need::tool),
    ]
}

/// The state after the user has added these on top of it.
fn after(state: &SessionState, payloads: impl IntoIterator<Item: Into<Payload>>) -> SessionState {
    let mut ledger = ledger::Ledger::new(SessionId::new("s").unwrap(), state.clone());
    let batch = Batch::new(payloads.into_iter().map(|payload| Draft::new(payload).actor(Actor::user())));
    let staged = ledger.stage::<Refusal>(batch, ledger::Author::Host, Timestamp(0), || unreachable!());
    let ledger::Staged::Events(events) = staged.unwrap() else { panic!("a repeat without a key") };
    ledger.commit(&events);
    ledger.state().clone()
}

/// Whether approving `approved` can be taken to cover `other`, worked out without the gate's matching.
fn is_within(approved: &Need, other: &Need) -> bool {
    let parts =
        |path: &str| path.split('/').filter(|it| !it.is_empty()).map(String::from).collect::<Vec<_>>();
    let name = |host: &str| {
        host.trim_start_matches("https://").split(':').next().unwrap().trim_end_matches('.').to_owned()
    };
    match (approved, other) {
        (Need::Path(a), Need::Path(b)) => {
            let rank =
                |access| [Access::List, Access::Read, Access::Write].iter().position(|it| *it == access);
            parts(&a.path) == parts(&b.path)
                && (a.access == b.access || rank(b.access).is_some() && rank(b.access) < rank(a.access))
        }
        (Need::Host(a), Need::Host(b)) => name(a) == name(b) && (!a.contains(":8443") || b.contains(":8443")),
        (Need::Command(a), Need::Command(b)) => {
            let same_action = |words: &Vec<String>| {
                parse_command(&a.command).is_ok_and(|it| {
                    it.iter().any(|it| it == words || it.len() > 1 && words.starts_with(&it[..2]))
                })
            };
            let same_text = a.command.trim_matches([' ', '\n']) == b.command.trim_matches([' ', '\n']);
            (same_text || parse_command(&b.command).is_ok_and(|commands| commands.iter().all(same_action)))
                && (b.directory.is_empty() || a.directory == b.directory)
                && b.targets.iter().all(|target| a.targets.contains(target))
        }
        _ => approved == other,
    }
}

proptest! {
    #![proptest_config(cases(128))]

    #[test]
    fn granting_the_suggested_rules_makes_the_request_pass(session in sessions(), needs in prop::collection::vec(needs(), 30)) {
        let state: SessionState = fold(session.events());
        for need in needs {
            let rules = state.check(&need).suggested_rules;
            if !rules.is_empty() {
                let check = after(&state, rules.into_iter().map(GrantAdded::allow)).check(&need);
                prop_assert_eq!(check.verdict, Verdict::Allow, "{:?}: {}", need, check.reason);
            }
        }
    }

    #[test]
    fn a_suggested_rule_covers_no_more_than_was_asked(needs in prop::collection::vec(needs(), 40)) {
        let rootless = after(&SessionState::default(), [session::SessionConfigured::new("")]);
        for approved in &needs {
            let state = after(&rootless, rootless.check(approved).suggested_rules.into_iter().map(GrantAdded::allow));
            for other in needs.iter().filter(|other| state.check(other).verdict == Verdict::Allow) {
                prop_assert!(is_within(approved, other), "approving {:?} allows {:?}", approved, other);
            }
        }
    }

    #[test]
    fn a_deny_rule_beats_the_same_grant_and_full_access(need in needs()) {
        let state = after(&SessionState::default(), [session::SessionConfigured::new("")]);
        let rules = state.check(&need).suggested_rules;
        let state = after(&state, rules.iter().flat_map(|rule| [GrantAdded::allow(rule.clone()), GrantAdded::deny(rule.clone())]));
        let state = after(&state, [SessionPermissionModeUpdated::new(PermissionMode::FullAccess)]);
        prop_assert_eq!(state.check(&need).verdict, if rules.is_empty() { Verdict::Allow } else { Verdict::Deny });
    }

    #[test]
    fn only_a_user_or_the_system_widens_grants_or_changes_the_mode(session in sessions()) {
        let mut before = Permissions::default();
        at_every_cut(session.events(), |state: &SessionState, event| {
            let now = &state.permissions;
            let gained = now.grants.iter().any(|it| it.effect == Effect::Allow && before.grants.get(&it.grant_id).is_none());
            let lifted = before.grants.iter().any(|it| it.effect != Effect::Allow && now.grants.get(&it.grant_id).is_none());
            if gained || lifted || now.mode != before.mode {
                assert!(event.actor.as_ref().is_some_and(|actor| actor.kind != ActorKind::Agent), "{event:?}");
            }
            before = now.clone();
        });
    }
}

fn verdicts(rule: GrantAdded, mode: PermissionMode, table: &[(Need, Verdict)]) {
    let drafts = [Draft::new(rule), Draft::new(SessionPermissionModeUpdated::new(mode))];
    given(drafts.map(|draft| draft.actor(Actor::user()))).then(|state: &SessionState| {
        for (need, verdict) in table {
            assert_eq!(state.check(need).verdict, *verdict, "{need}");
        }
    });
}

#[test]
fn nothing_hides_a_denied_path_in_full_access() {
    verdicts(
        GrantAdded::deny(Rule::tree("/w/secret", Access::Read)),
        PermissionMode::FullAccess,
        &[
            (Need::path("/w/secret/key", Access::Write), Verdict::Deny),
            (Need::path("/w//a/../secret/", Access::List), Verdict::Deny),
            (Need::path("secret/key", Access::Read), Verdict::Deny),
            (Need::path("../elsewhere", Access::Read), Verdict::Ask),
            (Need::path("/w/secrets", Access::Read), Verdict::Allow),
        ],
    );
}

#[test]
fn denying_writes_leaves_reading_alone() {
    verdicts(
        GrantAdded::deny(Rule::tree("/w/.git", Access::Write)),
        PermissionMode::Auto,
        &[
            (Need::path("/w/.git/config", Access::Write), Verdict::Deny),
            (Need::path("/w/.git/config", Access::Read), Verdict::Allow),
        ],
    );
}

#[test]
fn nothing_hides_a_denied_host_in_full_access() {
    verdicts(
        GrantAdded::deny(Rule::host("*.evil.test")),
        PermissionMode::FullAccess,
        &[
            (Need::host("https://good.test@A.Evil.test.:8443/x?y"), Verdict::Deny),
            (Need::Command(CommandNeed::new("curl").targets(["evil.test"])), Verdict::Deny),
            (Need::host("external network"), Verdict::Ask),
            (Need::host("évil.test"), Verdict::Ask),
            (Need::host("notevil.test"), Verdict::Allow),
        ],
    );
}

#[test]
fn an_argv_is_one_command_whatever_its_words_hold() {
    verdicts(
        GrantAdded::allow(Rule::command(["git", "commit"])),
        PermissionMode::Auto,
        &[
            (Need::argv(["git", "commit", "-m", "it's $(done); ok", ""]), Verdict::Allow),
            (Need::argv(["git commit"]), Verdict::Ask),
        ],
    );
}

#[test]
fn only_a_mode_set_after_the_repair_ends_the_suspension() {
    let set_mode =
        || Draft::new(SessionPermissionModeUpdated::new(PermissionMode::FullAccess)).actor(Actor::user());
    let is = |verdict| move |state: &SessionState| assert_eq!(state.check(&Need::tool("x")).verdict, verdict);
    given([
        session::Lost::new().into(),
        set_mode(),
        session::LogRepaired::new(Seq(1), Seq(1), "kept").into(),
    ])
    .then(is(Verdict::Ask))
    .when(set_mode().actor(Actor::system()))
    .then(is(Verdict::Ask))
    .when(set_mode())
    .then(is(Verdict::Allow));
}
