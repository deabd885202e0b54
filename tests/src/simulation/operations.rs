//! The operations: how each is chosen, what the model expects of it, how it is done, and what it then promises.

use std::path::PathBuf;

use fastrand::Rng;
use sessionlog::routes::RouteModelOverridden;
use sessionlog::session::SessionConfigured;
use sessionlog::turns::UserMessage;
use sessionlog::{ApplyMode, Draft, Durability, Error, ForkOptions, Seq, Session, Timestamp};

use super::check::erase;
use super::model::{self, Item, ROUTE, SECRET, Secret, Track, blob_bytes, live_refs, planted, session_id};
use super::run::Run;

const MAX_LIVE_SESSIONS: usize = 2;

/// Something done to one session.
#[derive(Clone, Debug)]
pub enum Operation {
    Create,
    Open,
    Append(Vec<String>),
    Sync,
    Close,
    SaveBlob(String),
    CreateLog(String),
    AppendLog(String, String),
    Purge,
    /// Creates the session from this many batches of another.
    Fork {
        source: usize,
        batches: usize,
    },
    Delete,
    /// Damages this batch first, unless that was done for an earlier try.
    Repair {
        batch: Option<usize>,
    },
    /// Reads the session, so that reads meet faults too.
    Verify,
    /// Concerns no session.
    SetRoute(String),
    /// Erases the secret from the whole store. No session is open meanwhile.
    Erase,
}

impl Operation {
    fn writes_secret(&self) -> bool {
        match self {
            Self::Append(texts) => texts.iter().any(|text| text.contains(SECRET)),
            Self::SaveBlob(r#ref) => planted(r#ref).contains(SECRET),
            Self::AppendLog(_, chunk) => chunk.contains(SECRET),
            _ => false,
        }
    }
}

impl Run {
    /// Picks a session, and something that can be done to it.
    pub(super) fn choose(&mut self) -> (usize, Operation) {
        let sessions = &self.model.sessions;
        if let Some(index) = sessions.iter().position(|session| session.damaged.is_some()) {
            return (index, Operation::Repair { batch: None });
        }
        if self.model.secret == Secret::BeingErased || self.wants_erasure {
            return self.towards_erasure();
        }
        let live: Vec<_> = (0..sessions.len()).filter(|&index| sessions[index].exists()).collect();
        let rng = &mut self.rng;
        if let Some(index) = self.just_failed.take().filter(|index| live.contains(index) && rng.u8(..4) > 0) {
            return (index, Operation::Open);
        }
        let room = live.len() < MAX_LIVE_SESSIONS;
        let Some(&index) = rng.choice(&live) else { return (sessions.len(), Operation::Create) };
        let (session, open) = (&sessions[index], self.handles.contains_key(&index));
        let batches = &session.batches.items;
        loop {
            let operation = match (rng.u8(..28), open) {
                (0, _) if room => return (sessions.len(), Operation::Create),
                (1..=3, _) if room => {
                    let batches = if rng.bool() { batches.len() } else { rng.usize(1..=batches.len()) };
                    return (sessions.len(), Operation::Fork { source: index, batches });
                }
                (4..=5, _) => Operation::SetRoute(unique("model", rng)),
                (6, _) => Operation::Verify,
                (7..=15, true) => {
                    Operation::Append((0..rng.u8(1..4)).map(|_| planted(&unique("message", rng))).collect())
                }
                (16, true) => Operation::Sync,
                (17..=20, true) => Operation::Close,
                (21..=22, true) => Operation::SaveBlob(unique("blob", rng)),
                (23..=25, true) => {
                    match live_refs(batches).into_iter().find(|r#ref| session.logs.contains_key(r#ref)) {
                        Some(r#ref) => Operation::AppendLog(r#ref, planted(&unique("chunk", rng))),
                        None => Operation::CreateLog(unique("log", rng)),
                    }
                }
                (26, true) if !live_refs(batches).is_empty() => Operation::Purge,
                (27, _) if self.model.secret == Secret::Written && rng.bool() => {
                    return self.towards_erasure();
                }
                (7..=13, false) => Operation::Open,
                (14..=17, false) => Operation::Delete,
                (18..=22, false) if session.proven == batches.len() && session.life.synced > 0 => {
                    let batch = rng.usize(..batches.len());
                    if !matches!(batches[batch][0], Item::Message(_))
                        || batches.iter().flatten().any(|item| *item == Item::Lost)
                    {
                        continue;
                    }
                    Operation::Repair { batch: Some(batch) }
                }
                _ => continue,
            };
            return (index, operation);
        }
    }

    /// An erasure passes over open sessions, so they are closed first.
    fn towards_erasure(&mut self) -> (usize, Operation) {
        let open = self.handles.keys().next();
        self.wants_erasure = open.is_some();
        match open {
            Some(&index) => (index, Operation::Close),
            None => {
                (self.model.sessions.iter().position(model::Session::exists).unwrap_or(0), Operation::Erase)
            }
        }
    }

    /// Adds to the model what the operation may leave, without promising any of it.
    pub(super) fn expect(&mut self, index: usize, operation: &Operation) {
        if operation.writes_secret() {
            self.model.secret = Secret::Written;
        }
        let sessions = &mut self.model.sessions;
        let batch = match operation {
            Operation::Create => return sessions.push(model::Session::new(vec![vec![Item::Configured]])),
            Operation::Fork { source, batches } => {
                let fork = fork_of(&sessions[*source], *batches);
                return sessions.push(fork);
            }
            Operation::Append(texts) => texts.iter().map(|text| Item::message(text)).collect(),
            Operation::SaveBlob(r#ref) => vec![Item::Artifact(r#ref.clone())],
            Operation::CreateLog(r#ref) => {
                sessions[index].logs.insert(r#ref.clone(), Track::of(Vec::new()));
                vec![Item::Artifact(r#ref.clone())]
            }
            Operation::AppendLog(r#ref, chunk) => {
                return sessions[index].logs.get_mut(r#ref).unwrap().items.push(chunk.clone());
            }
            Operation::Purge => vec![Item::Purged(live_refs(&sessions[index].batches.items))],
            Operation::Delete => return sessions[index].life.items.push(()),
            Operation::Repair { batch: Some(batch) } => return self.damage(index, *batch),
            Operation::SetRoute(model) => return self.model.route.items.push(model.clone()),
            Operation::Erase => {
                for session in sessions.iter_mut().filter(|session| session.exists()) {
                    session.batches.items.push(vec![Item::Erased]);
                }
                self.model.secret = Secret::BeingErased;
                self.model.was_ever_erased = true;
                return;
            }
            _ => return,
        };
        sessions[index].batches.items.push(batch);
    }

    /// Flips a bit in a batch of messages, and expects a repair to lose that batch alone.
    fn damage(&mut self, index: usize, batch: usize) {
        let files = self.files_of(index);
        let session = &mut self.model.sessions[index];
        let Item::Message(text) = &session.batches.items[batch][0] else { unreachable!() };
        // What follows the space may or may not have been erased.
        let text = text.split(' ').next().unwrap();
        let segments = files.into_iter().filter(|(path, _)| path.extension().is_some_and(|it| it == "seg"));
        for (path, mut bytes) in segments {
            if let Some(at) = bytes.windows(text.len()).position(|window| window == text.as_bytes()) {
                bytes[at] ^= 1;
                self.disk.damage(path, &bytes).unwrap();
                session.damaged = Some(bytes);
            }
        }
        session.batches.items[batch].fill(Item::Lost);
        session.batches.items.push(vec![Item::Repaired]);
        self.watch = None;
    }

    fn files_of(&self, index: usize) -> Vec<(PathBuf, Vec<u8>)> {
        // The run's own store may have been killed in an operation's last call, which the operation can do without.
        let store = self.disk.store(sessionlog::Store::options());
        self.disk.files(store.reader(session_id(index)).unwrap().path())
    }

    pub(super) fn perform(&mut self, index: usize, operation: &Operation) -> Result<(), Error> {
        let id = session_id(index);
        match operation {
            Operation::Create => {
                _ = self.handles.insert(index, self.store.create(id, [SessionConfigured::new("/w")])?)
            }
            Operation::Open => _ = self.handles.insert(index, self.store.open_session(id)?),
            Operation::Append(texts) => {
                let drafts: Vec<_> =
                    texts.iter().map(|text| Draft::new(UserMessage::new(text.as_str())).turn("t")).collect();
                self.handle(index).append_batch(drafts)?;
            }
            Operation::Sync => self.handle(index).sync()?,
            Operation::Close => self.handles.remove(&index).unwrap().close()?,
            Operation::SaveBlob(r#ref) => {
                _ = self.handle(index).save_blob(r#ref.as_str(), blob_bytes(r#ref))?
            }
            Operation::CreateLog(r#ref) => self.handle(index).create_background_log(r#ref.as_str())?,
            Operation::AppendLog(r#ref, chunk) => self.handle(index).append_background_log(r#ref, chunk)?,
            Operation::Purge => _ = self.handle(index).purge(Timestamp(i64::MAX))?,
            Operation::Fork { source, batches } => {
                let events: usize =
                    self.model.sessions[*source].batches.items[..*batches].iter().map(Vec::len).sum();
                let options = ForkOptions::new().id(id).at(Seq(events as u64 - 1));
                self.handles.insert(index, self.store.fork(session_id(*source), &options)?);
            }
            Operation::Delete => _ = self.store.delete(id)?,
            Operation::Repair { .. } => {
                self.store.repair(&id, ApplyMode::Apply)?;
                // A repair that finds an earlier try complete syncs nothing.
                self.store.open_session(&id)?.close()?;
            }
            Operation::Verify => {
                if let Some(damage) = self.store.verify(id, &[])?.damage.pop() {
                    return Err(Error::Damaged(damage.into()));
                }
            }
            Operation::SetRoute(model) => {
                _ = self.store.route(ROUTE)?.append([RouteModelOverridden::new(model.as_str())])?
            }
            Operation::Erase => {
                // The watch is there throughout, and must not be in the way. Afterwards it may have lost its place.
                let _watch = self.watch.take();
                erase(&self.store)?;
            }
        }
        Ok(())
    }

    fn handle(&mut self, index: usize) -> &mut Session {
        self.handles.get_mut(&index).unwrap()
    }

    /// Adds to the model what the operation has promised by returning.
    pub(super) fn acknowledge(&mut self, index: usize, operation: &Operation) {
        let session = &mut self.model.sessions[index];
        match operation {
            Operation::Create | Operation::Sync | Operation::Close => session.prove(),
            Operation::Open => {
                session.prove();
                if let Some(torn) = self.handles[&index].torn_tail() {
                    session.kept_aside.extend(self.disk.files(&torn.saved_as));
                }
            }
            Operation::Append(_) | Operation::SaveBlob(_) => {
                session.batches.acknowledge(self.durability == Durability::Synced)
            }
            Operation::CreateLog(_) => session.batches.acknowledge(true),
            Operation::AppendLog(r#ref, _) => session.logs.get_mut(r#ref).unwrap().acknowledge(true),
            Operation::Purge => {
                session.prove();
                if let Some(Item::Purged(refs)) = session.batches.items.iter().flatten().last() {
                    session.purged.extend(refs.iter().cloned());
                }
            }
            Operation::Fork { source, batches } => {
                session.prove();
                let source = &mut self.model.sessions[*source];
                if !source.doubtful {
                    source.batches.synced = source.batches.synced.max(*batches);
                }
            }
            Operation::Delete => session.life.acknowledge(true),
            Operation::Repair { .. } => {
                session.prove();
                let original = session.damaged.take();
                let kept =
                    self.files_of(index).into_iter().find(|(_, bytes)| Some(bytes) == original.as_ref());
                self.model.sessions[index].kept_aside.extend(kept);
            }
            Operation::Verify => {}
            Operation::SetRoute(_) => self.model.route.acknowledge(true),
            Operation::Erase => self.acknowledge_erasure(),
        }
    }

    fn acknowledge_erasure(&mut self) {
        self.model.secret = Secret::Absent;
        for (index, session) in self.model.sessions.iter_mut().enumerate().filter(|(_, it)| it.exists()) {
            // Only a session that still held the secret got an event.
            let stored = self.store.reader(session_id(index)).unwrap().state().unwrap().next_sequence();
            if stored.0 as usize == session.batches.items.iter().map(Vec::len).sum::<usize>() {
                session.prove();
            } else {
                session.batches.items.pop();
            }
        }
    }
}

fn fork_of(source: &model::Session, batches: usize) -> model::Session {
    let mut inherited = source.batches.items[..batches].to_vec();
    let still_there = live_refs(&source.batches.items);
    let mut gone = live_refs(&inherited);
    gone.retain(|r#ref| !still_there.contains(r#ref));
    inherited
        .push([Item::Forked].into_iter().chain((!gone.is_empty()).then_some(Item::Purged(gone))).collect());
    let logs = source.logs.iter().map(|(r#ref, log)| (r#ref.clone(), Track::of(log.items.clone()))).collect();
    model::Session { logs, ..model::Session::new(inherited) }
}

/// Text that occurs nowhere else, of a length that moves frames across sectors.
fn unique(what: &str, rng: &mut Rng) -> String {
    format!("{what}-{:016x}{}", rng.u64(..), "x".repeat(rng.usize(..90)))
}
