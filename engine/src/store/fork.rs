//! Forking a session.

use crate::ledger::{Author, Ledger};

use super::Store;
use crate::artifacts::{Artifacts, ArtifactsPurged};
use crate::fs::Dir;
use crate::log::{Cursor, Writer};
use crate::session::SessionForked;
use crate::{
    Batch, Draft, Durability, Error, Filter, Kind, Payload, Reader, Result, Seq, Session, SessionId,
    artifact_files,
};

/// How to fork a session. At first: at its end, under a word id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForkOptions {
    at: Option<Seq>,
    id: Option<String>,
    require_idle: bool,
    keep_grants: bool,
}

impl ForkOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Forks just after this event, which must end a batch. This is how a session is rewound.
    #[must_use]
    pub fn at(self, sequence: impl Into<Option<Seq>>) -> Self {
        Self { at: sequence.into(), ..self }
    }

    /// Sets the fork's id.
    #[must_use]
    pub fn id(self, id: impl AsRef<str>) -> Self {
        Self { id: Some(id.as_ref().to_owned()), ..self }
    }

    /// Refuses as `conflict`, rather than cancel in the fork, a running turn, an unfinished run or a pending request.
    #[must_use]
    pub fn require_idle(self, require_idle: bool) -> Self {
        Self { require_idle, ..self }
    }

    /// Keeps the grants that allow something. Deny rules are always kept.
    #[must_use]
    pub fn keep_grants(self, keep_grants: bool) -> Self {
        Self { keep_grants, ..self }
    }
}

impl Store {
    /// Makes a new session with another's events up to a point, and opens it. The source may be being written.
    ///
    /// The two share sealed segments and blobs by hard links, so a fork adds at most one segment to the disk, and
    /// nothing that later happens to the source affects it. [`SessionForked`] says what it does not inherit.
    /// A fork to an earlier point keeps the source's present deny rules, and the stricter of the two modes.
    ///
    /// ```
    /// # use sessionlog::{ForkOptions, Seq, Store, tasks::TaskCreated};
    /// # let store = Store::in_memory();
    /// let mut session = store.open_or_create("plan", "/w")?;
    /// session.append(TaskCreated::new("A bad idea"))?;
    /// let rewound = store.fork("plan", &ForkOptions::new().at(Seq(0)).id("plan-b"))?;
    /// assert_eq!(rewound.state().tasks.iter().count(), 0);
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `invalid` for a point inside a batch, naming the boundaries on both sides; `not_found` for one past the
    /// end; [`Error::Exists`]; and those of a [`Reader`].
    ///
    /// # Durability
    ///
    /// The fork appears by one rename, and on return it and what it inherits survive a power cut.
    pub fn fork(&self, source: impl AsRef<str>, options: &ForkOptions) -> Result<Session> {
        let source = self.reader(source)?;
        let Some(id) = &options.id else {
            return self.claim_word_id(&mut |id| self.fork_as(id, &source, options));
        };
        let id = SessionId::new(id)?;
        self.ensure_absent(&id)?;
        self.fork_as(id, &source, options)
    }

    fn fork_as(&self, id: SessionId, source: &Reader, options: &ForkOptions) -> Result<Session> {
        let (writer, point) = Writer::stage_fork(&self.staging()?, &source.dir, options.at.map(|at| at.0))?;
        let at = Seq(point.next_sequence - 1);
        let state = source.state_at(at)?;
        if options.require_idle {
            state.ensure_idle()?;
        }
        let forked =
            SessionForked::new(source.id(), at, self.free_title(&state)?).keep_grants(options.keep_grants);
        let mut drafts = vec![Draft::new(forked)];
        drafts.extend(state.restrictions_from(&source.state()?));
        let purged = inherit_artifacts(writer.dir()?, source, at)?;
        if !purged.is_empty() {
            drafts.push(ArtifactsPurged::new(purged).into());
        }
        // We held no lock. If the source still has the fork point, all that we read came from one session.
        if Cursor::open_at(&source.dir, point)?.is_none() {
            return Err(Error::Replaced { path: source.path().to_owned() });
        }
        let mut fork = Session::staged(self, Ledger::new(id.clone(), state), id, writer);
        fork.write(Batch::new(drafts), Author::Engine, Durability::Written)?;
        let mut fork = fork.appear()?;
        fork.save_snapshots();
        Ok(fork)
    }
}

/// Gives the fork the artifacts that the source had at `at`. Returns the refs of those that it has since lost.
fn inherit_artifacts(fork: &Dir, source: &Reader, at: Seq) -> Result<Vec<String>> {
    let mut artifacts = source.project_at::<Artifacts>(at)?.by_ref;
    let mut purged = Vec::new();
    if !artifacts.is_empty() {
        for event in source.replay(Filter::new().after(at).only([Kind::ArtifactsPurged]))? {
            if let Payload::ArtifactsPurged(event) = event?.payload {
                purged.extend(event.refs.into_iter().filter(|r#ref| artifacts.remove(r#ref).is_some()));
            }
        }
    }
    let missing = artifact_files::inherit(fork, &source.dir, artifacts.values())?;
    if !missing.is_empty() {
        // One that the source still names was not purged just now. It is damage, which the fork must not hide.
        let live = source.project::<Artifacts>()?.by_ref;
        for artifact in
            missing.iter().filter_map(|r#ref| live.get(r#ref).filter(|it| artifacts.get(r#ref) == Some(it)))
        {
            artifact_files::check(&source.dir, artifact)?;
        }
    }
    purged.extend(missing);
    Ok(purged)
}
