//! Forks.

use std::sync::atomic::{AtomicBool, Ordering};

use sessionlog::history::History;
use sessionlog::permissions::GrantAdded;
use sessionlog::session::{SessionArchiveSet, SessionTitleUpdated};
use sessionlog::usage::TurnProviderUsageReported;
use sessionlog::*;

use crate::support::*;

#[test]
fn a_fork_takes_the_first_free_title_and_no_tokens_of_its_own() {
    on_both(small_segments(), |store| {
        let titled = |id, root, title| {
            let mut session = store.open_or_create(id, root).unwrap();
            session.append(SessionTitleUpdated::new(title)).unwrap();
            session
        };
        titled("one", "/w", "Audit (fork 1)").append(SessionArchiveSet::new(true)).unwrap();
        titled("two", "/elsewhere", "Audit (fork 2)");
        titled("three", "/w", "Audit (fork 3)");
        let mut source = titled("source", "/w", "Audit");
        let usage = Draft::new(TurnProviderUsageReported::new(1, 1).output_tokens(70)).turn("t1");
        source.append_batch([message("hello"), usage]).unwrap();

        let mut fork = store.fork("source", &ForkOptions::new()).unwrap();
        let summary = fork.reader().summary().unwrap();
        assert_eq!(summary.catalog.title, "Audit (fork 2)");
        assert_eq!((summary.own.output_tokens, summary.inherited.output_tokens), (0, 70));
        assert_eq!(fork.view::<History>().unwrap(), source.view::<History>().unwrap());
        assert_eq!(fork.reader().digest(Seq(3)).unwrap(), source.reader().digest(None).unwrap());
    });
}

#[test]
fn a_fork_outlives_its_source() {
    on_both(small_segments(), |store| {
        let mut source = with_messages(store, "source", 30);
        source.save_blob("notes", "attached").unwrap();
        source.create_background_log("job").unwrap();
        source.append_background_log("job", "before").unwrap();
        let inherited = events(store, "source").unwrap();
        store.fork("source", &ForkOptions::new().id("fork")).unwrap();
        source.append_background_log("job", " after").unwrap();
        source.save_blob("notes", "changed").unwrap();
        drop(source);
        store.delete("source").unwrap();

        let fork = store.open_session("fork").unwrap();
        assert!(events(store, "fork").unwrap().starts_with(&inherited));
        assert_eq!(fork.reader().blob("notes").unwrap(), b"attached");
        assert_eq!(fork.reader().read_background_log("job", 0, 99).unwrap().bytes, b"before");
        let report = store.verify("fork", &[]).unwrap();
        assert!(report.is_ok() && report.warnings.is_empty(), "{report:?}");
    });
}

#[test]
fn what_the_source_has_since_purged_is_recorded_as_purged() {
    on_both(Store::options(), |store| {
        let mut source = with_messages(store, "source", 0);
        source.save_blob("secret", "text").unwrap();
        source.purge(Timestamp(i64::MAX)).unwrap();
        source.save_blob("same bytes", "text").unwrap();
        let fork = store.fork("source", &ForkOptions::new().at(Seq(1)).id("fork")).unwrap();
        assert_eq!(events(store, "fork").unwrap().pop().unwrap().kind(), Kind::ArtifactsPurged);
        assert_eq!(code(fork.reader().blob("secret")), RefusalCode::NotFound);
        assert!(store.verify("fork", &[]).unwrap().is_ok());
    });
}

#[test]
fn a_refused_fork_says_why_and_leaves_nothing() {
    on_both(Store::options(), |store| {
        with_messages(store, "source", 1).append_batch([message("a"), message("b"), message("c")]).unwrap();
        let fork = |options| store.fork("source", &options);
        assert!(fork(ForkOptions::new().at(Seq(3))).unwrap_err().to_string().contains("fork at 1 or at 4"));
        assert_eq!(code(fork(ForkOptions::new().at(Seq(5)))), RefusalCode::NotFound);
        assert_eq!(code(fork(ForkOptions::new().id("source"))), RefusalCode::Exists);
        assert_eq!(code(fork(ForkOptions::new().require_idle(true))), RefusalCode::Conflict);
        assert_eq!(store.session_ids().unwrap().len(), 1);
        assert!(!store.path().exists() || paths(&store.path().join("tmp")).is_empty());
        fork(ForkOptions::new().require_idle(true).at(Seq(0))).unwrap();
    });
}

#[test]
fn grants_are_kept_only_when_asked() {
    on_both(Store::options(), |store| {
        let mut source = with_messages(store, "source", 0);
        let without = source.state().permissions.clone();
        source.append(Draft::new(GrantAdded::new().argv_prefix(["make"])).actor(Actor::user())).unwrap();
        let grants = |keep| {
            store
                .fork("source", &ForkOptions::new().keep_grants(keep))
                .unwrap()
                .state()
                .permissions
                .grants
                .clone()
        };
        assert_ne!(without.grants, source.state().permissions.grants);
        assert_eq!(
            [grants(false), grants(true)],
            [without.grants, source.state().permissions.grants.clone()]
        );
    });
}

#[test]
fn a_fork_of_sixty_megabytes_adds_at_most_one_segment_while_the_source_is_written() {
    let (store, _folder) = on_disk(Store::options().durability(Durability::Written));
    let mut source = with_messages(&store, "source", 0);
    let text = "x".repeat(100_000);
    (0..630).for_each(|_| drop(source.append(message(&text)).unwrap()));
    assert!(disk_use(store.path()) > 60 << 20);

    let done = AtomicBool::new(false);
    let forks = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                source.append(message(&text[..20_000])).unwrap();
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let forks = [Some(Seq(300)), None, None].map(|at| store.fork("source", &ForkOptions::new().at(at)));
        done.store(true, Ordering::Relaxed);
        forks
    });
    for fork in forks.map(Result::unwrap) {
        let files = paths(fork.reader().path()).into_iter().map(|path| stored(&path).unwrap());
        let added: u64 = files.filter(|file| file.links == 1).map(|file| file.len).sum();
        assert!(added < (4 << 20) + 110_000, "{added}");
        let point = fork.state().catalog.forked_from.as_ref().unwrap().sequence;
        assert!(store.verify(fork.id(), &[source.reader().digest(point).unwrap()]).unwrap().is_ok());
    }
}
