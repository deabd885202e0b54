//! Work on a whole store that only one worker may do at a time.

use std::fmt;
use std::io::ErrorKind;

use super::Store;
use super::folder_names::{new_name, plain_name};
use crate::fs::{Contention, LockGuard};
use crate::{Result, SessionId};

/// The sole right to do one job in a store. It ends when it is dropped, or its process dies.
pub struct Claim {
    job: SessionId,
    _guard: LockGuard,
}

impl Store {
    /// Claims a job that spans sessions, such as an import, or gives `None` while somebody else has it.
    ///
    /// It keeps out only those who claim the same job. Sessions can be read and written as ever.
    ///
    /// ```
    /// # let store = sessionlog::Store::in_memory();
    /// let claim = store.try_claim("nightly")?;
    /// assert!(claim.is_some() && store.try_claim("nightly")?.is_none());
    /// drop(claim);
    /// assert!(store.try_claim("nightly")?.is_some());
    /// # Ok::<(), sessionlog::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `invalid` unless the name could be a [`SessionId`], and `forbidden` in a read-only store.
    pub fn try_claim(&self, job: &str) -> Result<Option<Claim>> {
        let job = SessionId::new(job)?;
        // The store's folders may not exist yet.
        self.staging()?;
        let name = new_name(self.root(), format!("{}.claim", plain_name(&job)));
        match self.root().lock(&name, Contention::Fail) {
            Ok(guard) => Ok(Some(Claim { job, _guard: guard })),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("job", &self.job).finish_non_exhaustive()
    }
}
