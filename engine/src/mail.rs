//! A session's mail: the commands that other processes have posted while it had a writer.
//!
//! The mail is a log in the session's folder, which exists only until the writer has taken it in. One lock puts
//! everything in order that could race with a post: posting, taking in, opening and closing the session, deciding an
//! answer, and starting a call.

use std::io::ErrorKind;

use sessionlog_format::FrameBuf;

use crate::fs::{Contention, Dir, LockGuard};
use crate::log::{self, Config, Cursor, Lock, Staging, Writer};
use crate::steps::CommandPosted;
use crate::{Draft, Durability, Error, Payload, RefusalCode, Result, Seq, Timestamp, record};

const FOLDER: &str = "mail";
const LOCK: &str = "mail.lock";

/// The folder of a session's mail.
pub(crate) fn folder(session: &Dir) -> Dir {
    session.child(FOLDER)
}

/// Whether there is mail. If that cannot be told, reading it will say why.
pub(crate) fn is_waiting(session: &Dir) -> bool {
    folder(session).exists().unwrap_or(true)
}

/// The letters, oldest first. Without the lock they may have been taken in by the time that this returns.
pub(crate) fn read(session: &Dir) -> Result<Vec<CommandPosted>> {
    let (dir, mut letters) = (folder(session), Vec::new());
    if !dir.exists()? {
        return Ok(letters);
    }
    let mut cursor = match Cursor::open(&dir, 0) {
        Err(log::Error::Missing(_)) => return Ok(letters),
        opened => opened?,
    };
    while let Some(event) = record::next_event(&mut cursor, u64::MAX, |_, _| true)? {
        match event.payload {
            Payload::CommandPosted(letter) => letters.push(*letter),
            // A repair has reported this one.
            Payload::Lost(_) => {}
            _ => {
                return Err(Error::refused(
                    RefusalCode::Unsupported,
                    "a newer release has posted to the session",
                ));
            }
        }
    }
    Ok(letters)
}

/// The right to change a session's mail. Nobody holds it for longer than one command.
pub(crate) struct MailLock {
    session: Dir,
    _guard: LockGuard,
}

impl MailLock {
    pub fn take(session: &Dir) -> Result<Self> {
        let guard = session.lock(LOCK, Contention::Wait).map_err(|error| match error.kind() {
            ErrorKind::NotFound => log::Error::Missing(session.path().to_owned()),
            _ => error.into(),
        })?;
        Ok(Self { session: session.clone(), _guard: guard })
    }

    /// Adds a letter, durably.
    pub fn post(&self, letter: CommandPosted, now: Timestamp, config: &Config) -> Result<()> {
        let (dir, mut frame) = (folder(&self.session), FrameBuf::new());
        // A record holds no sequence, so any will do here.
        record::encode(&[Draft::new(letter).into_event(Seq(0), now)], &mut frame)?;
        if dir.exists()? {
            let (mut writer, _) = Writer::open(Lock::take(&dir, Contention::Wait)?, config)?;
            writer.append(&mut frame, Durability::Written)?;
            Ok(writer.finish()?)
        } else {
            let mut writer = Writer::stage(&self.staging(config))?;
            writer.append(&mut frame, Durability::Written)?;
            Ok(writer.publish(&dir)?)
        }
    }

    /// Deletes the mail, durably. What it did must be synced in the session's log by now.
    pub fn clear(&self, config: &Config) -> Result<()> {
        let lock = Lock::take(&folder(&self.session), Contention::Wait)?;
        Ok(self.staging(config).delete(lock)?)
    }

    /// Removes what a process left that died while it made or deleted the mail.
    pub fn sweep(&self, config: &Config) -> Result<()> {
        Ok(self.staging(config).sweep(&self.session)?)
    }

    /// Mail is built and taken apart beside its place. In the store's `tmp`, a sweep could remove its files before
    /// this session's folder had been synced, and a power cut could then bring it back with holes.
    fn staging<'a>(&self, config: &'a Config) -> Staging<'a> {
        Staging { dir: self.session.clone(), config }
    }
}
