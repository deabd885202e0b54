//! What parses means the same when quoted again, a suggested rule allows it, and denying its program denies it.
#![no_main]

use sessionlog::permissions::{GrantAdded, Need, Rule, Verdict, parse_command};
use sessionlog::{Actor, Draft, Projection, Seq, SessionState, Timestamp};

fn verdict(rules: impl IntoIterator<Item = GrantAdded>, need: &Need) -> Verdict {
    let mut state = SessionState::default();
    for (sequence, rule) in (0..).zip(rules) {
        state.apply(&Draft::new(rule).actor(Actor::user()).into_event(Seq(sequence), Timestamp(0)));
    }
    state.check(need).verdict
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let need = Need::command(text);
    let check = SessionState::default().check(&need);
    let (is_guarded, suggested) = (check.is_restriction(), check.suggested_rules);
    assert!(
        text.trim().is_empty()
            || is_guarded
            || verdict(suggested.into_iter().map(GrantAdded::allow), &need) == Verdict::Allow
    );
    assert_ne!(verdict([GrantAdded::deny(Rule::command(["rm", "-rf"]))], &need), Verdict::Allow);
    for words in parse_command(text).into_iter().flatten() {
        if let Need::Command(quoted) = Need::argv(&words)
            && let Ok(again) = parse_command(&quoted.command)
        {
            assert_eq!(again, std::slice::from_ref(&words));
        }
        let rule = GrantAdded::deny(Rule::command(words));
        assert!(rule.rule().is_err() || verdict([rule], &need) == Verdict::Deny);
    }
});
