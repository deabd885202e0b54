//! What the fuzz targets share.

use std::sync::LazyLock;

use serde_json::json;
use sessionlog::context::Context;
use sessionlog::permissions::Need;
use sessionlog::testkit::Sample;
use sessionlog::*;
use sessionlog_audit::import::{Importer, Input};
use sessionlog_tests::provider_rules::{check_anthropic, check_openai_chat, check_openai_responses};

/// Valid sessions to start from, since random bytes rarely get past a decoder.
static SAMPLES: LazyLock<Vec<Sample>> =
    LazyLock::new(|| (0..256).map(|index| Sample::from_seeds(index * 100..index * 100 + 50)).collect());

pub fn sample(index: u8) -> &'static [Event] {
    SAMPLES[usize::from(index)].events()
}

/// Where to change some bytes, how many to remove, and what to put in their place.
pub type Edit<'a> = (u16, u8, &'a [u8]);

pub fn edit(bytes: &mut Vec<u8>, &(place, removed, inserted): &Edit<'_>) {
    let start = usize::from(place) % (bytes.len() + 1);
    let end = if removed == u8::MAX { bytes.len() } else { bytes.len().min(start + usize::from(removed)) };
    bytes.splice(start..end, inserted.iter().copied());
}

pub fn fold<P: Projection>(events: &[Event]) -> P {
    let mut state = P::default();
    events.iter().for_each(|event| state.apply(event));
    state
}

/// Asks a state the questions that walk its structures.
pub fn query(state: &SessionState) {
    let needs = [
        Need::command("cargo test && rm x"),
        Need::path("/d/docs/k", permissions::Access::Read),
        Need::host("pkg.example"),
    ];
    needs.iter().for_each(|need| drop(state.check(need)));
    let machine = permissions::Machine::default();
    state.open_calls.iter().for_each(|call| drop(state.gate(&machine).check_call(call, &needs)));
    state
        .tasks
        .iter()
        .for_each(|task| drop(planning::TaskResults::default().task_context(state, &task.task_id)));
    let notice = state.goals.notice().map(|notice| notice.render(&Default::default()));
    let fill = state.usage.fill.as_ref().map(|fill| fill.basis_points());
    std::hint::black_box((state.summary(), state.history_start(), state.verification_next(), notice, fill));
}

pub fn assert_valid(context: &Context) {
    check_anthropic(&json!({"messages": context.to_anthropic()})).unwrap();
    check_openai_chat(&json!({"messages": context.to_openai_chat()})).unwrap();
    check_openai_responses(&json!({"input": context.to_openai_responses()})).unwrap();
}

/// Whatever is recognised imports, verifies, gives a valid context, and adds nothing the second time.
pub fn import(bytes: Vec<u8>) {
    let store = Store::options().durability(Durability::Written).in_memory();
    let import = || Importer::new(store.clone()).import(vec![Input::bytes("fuzzed", bytes.clone())], &mut ());
    let first = import();
    if first.is_err() && store.session_ids().unwrap().is_empty() {
        return;
    }
    first.unwrap();
    let again = import().unwrap();
    assert!(again.sessions.iter().all(|session| session.appended == 0));
    for id in store.session_ids().unwrap() {
        store.verify(&id, &[]).unwrap();
        assert_valid(&store.reader(&id).unwrap().context(None).unwrap());
    }
}
