//! The loop under seeded interleavings and kills, against a plain model of its promises.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};
use sessionlog::agent::ModelRequest;
use sessionlog::context::{Context, Format};
use sessionlog::testkit::{Counterexample, Explored, Schedules, World};
use sessionlog::*;

use super::hosts::{Fault, Host, StepByStep, any_call};

fn run(seeds: Range<u64>, fault: Option<Fault>) -> Result<Explored, Counterexample> {
    Schedules::new(seeds).calls(any_call).check(|| {
        let mut host = Host { fault, ..Host::default() };
        move |session: &mut Session, world: &mut World| host.step(session, world)
    })
}

fn run_step_by_step(seeds: Range<u64>) -> Result<Explored, Counterexample> {
    Schedules::new(seeds).check(|| {
        let mut host = StepByStep::default();
        move |session: &mut Session, world: &mut World| host.step(session, world)
    })
}

#[test]
fn the_loop_keeps_its_promises() {
    let explored = run(0..300, None).unwrap();
    assert!(explored.tool_runs > 300 && explored.sub_agents > 30 && explored.kills > 200, "{explored:?}");
}

#[test]
fn the_step_by_step_methods_keep_them_too() {
    let explored = run_step_by_step(0..200).unwrap();
    assert!(explored.tool_runs > 200 && explored.kills > 100, "{explored:?}");
}

#[test]
#[ignore = "takes minutes"]
fn twenty_thousand_schedules_break_no_promise() {
    std::thread::scope(|scope| {
        scope.spawn(|| println!("{:?}", run(1_000..11_000, None).unwrap()));
        println!("{:?}", run(11_000..18_000, None).unwrap());
        println!("{:?}", run_step_by_step(18_000..21_000).unwrap());
    });
}

#[test]
fn each_planted_fault_is_caught() {
    let faults: [(Fault, &[&str]); 5] = [
        (Fault::ForgetsTheRequest, &["ran, although the person canceled its turn", "was never answered"]),
        (Fault::TrustsIds, &["out of order", "was charged 0 times"]),
        (Fault::OrphansSubAgents, &["of a budget of"]),
        (Fault::CompactsTheQuestion, &["was never answered"]),
        (Fault::IgnoresTheGate, &["it had run before"]),
    ];
    let mut missed = Vec::new();
    for (fault, symptoms) in faults {
        let (mut unseen, mut seen) = (symptoms.to_vec(), Vec::new());
        for found in (0..400).filter_map(|seed| run(seed..seed + 1, Some(fault)).err()) {
            unseen.retain(|symptom| !found.message.contains(symptom));
            seen.push(found.message);
            if unseen.is_empty() {
                break;
            }
        }
        missed.extend(
            unseen.iter().map(|symptom| format!("{fault:?} never showed as {symptom:?}, but as {seen:?}")),
        );
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

/// A request as a flat list: each message's own fields, and then its blocks.
fn blocks(context: &Context, format: Format) -> Vec<Value> {
    let mut blocks = Vec::new();
    for message in context.render(format).messages() {
        let mut message: Value = message.decode().unwrap();
        let key = ["content", "parts"].into_iter().find(|key| message[key].is_array());
        let inner = key.map(|key| message[key].take());
        blocks.push(message);
        blocks.extend(inner.into_iter().flat_map(|inner| inner.as_array().unwrap().clone()));
    }
    blocks
}

struct Sent {
    point: Seq,
    blocks: Vec<Vec<Value>>,
}

#[test]
fn each_request_extends_the_one_before_it_in_every_format_and_can_be_rebuilt() {
    let (last_sent, compared) = (RefCell::new(BTreeMap::new()), Cell::new(0));
    let on_request = |world: &World, session: &Session, request: &ModelRequest| {
        if request.is_summary() {
            return Ok(());
        }
        let render = |context: &Context| Format::ALL.iter().map(|format| blocks(context, *format)).collect();
        let now = Sent { point: request.point(), blocks: render(request) };
        let rebuilt: Vec<_> = render(&session.reader().context(session.state().last_sequence)?);
        assert_eq!(rebuilt, now.blocks, "seed {}", world.seed());

        let key = (world.seed(), session.id().clone());
        if let Some(before) = last_sent.borrow().get(&key)
            && must_be_extended(session, before, &now)?
        {
            for ((before, now), format) in before.blocks.iter().zip(&now.blocks).zip(Format::ALL) {
                assert!(
                    now.starts_with(before),
                    "seed {}, {format}:\n{}\n{}",
                    world.seed(),
                    json!(before),
                    json!(now)
                );
            }
            compared.set(compared.get() + 1);
        }
        last_sent.borrow_mut().insert(key, now);
        Ok(())
    };
    let schedules = Schedules::new(0..150).calls(any_call);
    let new_agent = || {
        let mut host = Host { on_request: Some(&on_request), ..Host::default() };
        move |session: &mut Session, world: &mut World| host.step(session, world)
    };
    schedules.check(new_agent).unwrap();
    assert!(compared.get() > 400, "only {} pairs were compared", compared.get());
}

/// False if the host changed the history in between, or a power cut took the record of the earlier request.
fn must_be_extended(session: &Session, before: &Sent, now: &Sent) -> Result<bool> {
    let between = Filter::new().after(before.point).through(now.point);
    let events: Vec<Event> = session.reader().replay(between)?.collect::<Result<_>>()?;
    let is_recorded =
        |event: &Event| matches!(&event.payload, Payload::RequestSent(sent) if sent.point == before.point);
    let changes_history =
        |event: &Event| matches!(event.kind(), Kind::Continuation | Kind::HistoryRewoundBefore);
    Ok(events.iter().any(is_recorded) && !events.iter().any(changes_history))
}
