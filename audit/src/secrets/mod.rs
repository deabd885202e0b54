//! Where something that looks like a secret is stored. One detector serves this, exports and erasing.

mod detector;
pub(crate) mod redact;

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::Serialize;
use sessionlog::artifacts::{ArtifactKind, Artifacts};
use sessionlog::erasure::{Secrets, visit_layers, visit_texts};
use sessionlog::{Filter, Kind, Reader, Seq, SessionId};

pub use self::detector::{Finding, find};
use crate::error::is_not_found;
use crate::{Error, Observer, Result, Scope};

/// A secret in an event, or in the blob or background log that it names.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The session.
    pub session_id: SessionId,
    /// The event.
    pub sequence: Seq,
    /// The event's type.
    pub r#type: &'static str,
    /// The kind of rule that found it.
    pub kind: &'static str,
    /// At most a quarter of it, and its length.
    pub masked: String,
}

/// Gives each hit to `take`, session by session. Copies count too, since each has to be erased.
///
/// # Errors
///
/// [`Error::Write`] if `take` fails, and otherwise as for [`Scope::for_each`].
pub fn search(
    scope: &Scope,
    observer: &mut dyn Observer,
    mut take: impl FnMut(Hit) -> io::Result<()>,
) -> Result<()> {
    scope.for_each(observer, |session, _| {
        for_each_place(session, |sequence, kind, found| {
            let hit = |(secret, rule): (String, _)| Hit {
                session_id: session.id().clone(),
                sequence,
                r#type: kind.name(),
                kind: rule,
                masked: masked(&secret),
            };
            found.into_iter().map(hit).try_for_each(&mut take).map_err(Error::Write)
        })
    })
}

/// The secrets in one place, each with the kind of rule that found it.
type Found = BTreeMap<String, &'static str>;

fn for_each_place(session: &Reader, mut visit: impl FnMut(Seq, Kind, Found) -> Result<()>) -> Result<()> {
    for event in session.replay(Filter::new())? {
        let (mut event, mut found) = (event?, Found::new());
        visit_texts(&mut event.payload, &mut |bytes| collect(bytes, &mut found));
        visit(event.sequence, event.kind(), found)?;
    }
    for artifact in session.project::<Artifacts>()?.by_ref.into_values() {
        let mut found = Found::new();
        collect(&content(session, &artifact.saved.r#ref, artifact.saved.kind)?, &mut found);
        visit(artifact.sequence, Kind::ArtifactSaved, found)?;
    }
    Ok(())
}

/// A session's secrets that can be recognised without the name or the command beside them.
pub(crate) fn distinctive(session: &Reader) -> Result<BTreeSet<String>> {
    let mut secrets = BTreeSet::new();
    for_each_place(session, |_, _, found| {
        secrets.extend(found.into_keys().filter(|secret| Secrets::is_distinctive(secret)));
        Ok(())
    })?;
    Ok(secrets)
}

fn content(session: &Reader, r#ref: &str, kind: ArtifactKind) -> Result<Vec<u8>> {
    let read = match kind {
        ArtifactKind::Log => session.read_background_log(r#ref, 0, u64::MAX).map(|chunk| chunk.bytes),
        _ => session.blob(r#ref),
    };
    match read {
        // A pull brings no logs.
        Err(error) if is_not_found(&error) => Ok(Vec::new()),
        read => Ok(read?),
    }
}

fn collect(bytes: &[u8], found: &mut Found) {
    const SHORTEST_FORM_BYTES: usize = 8;
    for chunk in bytes.utf8_chunks().filter(|chunk| chunk.valid().len() >= SHORTEST_FORM_BYTES) {
        visit_layers(chunk.valid(), &mut |text| {
            found
                .extend(find(text).into_iter().map(|finding| (text[finding.range].to_owned(), finding.kind)));
        });
    }
}

fn masked(secret: &str) -> String {
    const MAX_SHOWN_CHARS: usize = 6;
    let count = secret.chars().count();
    format!(
        "{}… ({count} characters)",
        secret.chars().take(MAX_SHOWN_CHARS.min(count / 4)).collect::<String>()
    )
}

/// All that the detector finds, for an [`Erasure`](sessionlog::Erasure).
pub fn detected() -> Secrets {
    Secrets::matching(|text| find(text).into_iter().map(|finding| finding.range).collect())
}

/// All that a regular expression matches, or its group `secret` if it has one.
///
/// # Errors
///
/// If it is not valid, or matches the empty text.
pub fn matching(pattern: &str) -> Result<Secrets> {
    let pattern = regex::Regex::new(pattern).map_err(|error| Error::InvalidPattern(error.to_string()))?;
    if pattern.is_match("") {
        return Err(Error::InvalidPattern(
            "the pattern matches the empty text, so it would erase too much".into(),
        ));
    }
    Ok(Secrets::matching(move |text| redact::matches(&pattern, text).collect()))
}

/// The text on a stream, less one final line ending.
///
/// # Errors
///
/// If it cannot be read, is too short, or is over 1 MiB.
pub fn read(input: impl io::Read) -> Result<Secrets> {
    const MAX_BYTES: u64 = 1 << 20;
    let mut bytes = Vec::new();
    io::Read::read_to_end(&mut input.take(MAX_BYTES + 1), &mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::invalid("the text to erase is over the limit of 1 MiB"));
    }
    let text = crate::lines::decode(&bytes)
        .ok_or_else(|| Error::invalid("the text to erase is not valid UTF-8 or UTF-16"))?;
    Ok(Secrets::text(text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(&text))?)
}
