//! The library's long work, as its caller sees it.

use std::ops::ControlFlow;

use sessionlog::Store;
use sessionlog_audit::import::{Importer, Input};
use sessionlog_audit::{Error, Observer, Progress, Result};

fn transcript(id: &str) -> Input {
    let record = format!(r#"{{"type":"user","uuid":"u","sessionId":"{id}","message":{{"content":"hi"}}}}"#);
    Input::bytes(id, record.into_bytes())
}

#[derive(Default)]
struct Log {
    last: Option<Progress>,
    failures: Vec<&'static str>,
    stops: bool,
}

impl Observer for Log {
    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        self.last = Some(progress);
        if self.stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn failure(&mut self, error: Error) -> Result<()> {
        self.failures.push(error.kind());
        Ok(())
    }
}

#[test]
fn a_failure_ends_the_work_unless_the_observer_takes_it() {
    let inputs = || vec![Input::bytes("notes", b"hello".into()), transcript("a")];
    let error = Importer::new(Store::in_memory()).import(inputs(), &mut ()).unwrap_err();
    assert_eq!(error.kind(), "unknown_format");
    assert!(std::error::Error::source(&error).is_some() && error.to_string().starts_with("notes: "));

    let mut log = Log::default();
    let report = Importer::new(Store::in_memory()).import(inputs(), &mut log).unwrap();
    assert_eq!((report.sessions.len(), log.failures), (1, vec!["unknown_format"]));
    assert!(log.last.is_some_and(|last| last.done == last.total && last.total > 0));
}

#[test]
fn an_observer_can_stop_an_import() {
    let (store, mut log) = (Store::in_memory(), Log { stops: true, ..Log::default() });
    let error =
        Importer::new(store.clone()).import(vec![transcript("a"), transcript("b")], &mut log).unwrap_err();
    assert_eq!((error.kind(), log.failures.len()), ("stopped", 0));
    assert!(store.reader("b").is_err());
}
