//! Pushing and pulling.

use pyo3::prelude::*;
use sessionlog::remote::{self, Kept};
use sessionlog::{LogName, SessionId};

use crate::boundary::{Owned, Result, released};
use crate::store::Store;

#[pyclass(frozen, module = "sessionlog._native")]
pub(crate) struct Remote(pub(crate) Owned<remote::Remote>);

#[pymethods]
impl Remote {
    #[new]
    fn new(
        py: Python<'_>,
        url: &str,
        settings: Option<Vec<(String, String)>>,
        ambient: bool,
    ) -> Result<Self> {
        released(py, || {
            let mut options = remote::Remote::options().ambient_credentials(ambient);
            if settings.is_none() {
                options = options.environment();
            }
            for (name, value) in settings.unwrap_or_default() {
                options = options.setting(name, value);
            }
            Ok(Self(Owned::new(options.open(url)?)))
        })
    }

    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    fn push(&self, py: Python<'_>, store: &Store, id: Option<&str>) -> Result<u64> {
        released(py, || match id {
            Some(id) => Ok(self.0.get()?.push(store.0.get()?, id)?.events),
            None => total(self.0.get()?.push_all(store.0.get()?)?),
        })
    }

    fn pull(&self, py: Python<'_>, store: &Store, id: Option<&str>) -> Result<u64> {
        released(py, || match id {
            Some(id) => Ok(self.0.get()?.pull(store.0.get()?, id)?.events),
            None => total(self.0.get()?.pull_all(store.0.get()?)?),
        })
    }

    fn follow(&self, py: Python<'_>, store: &Store, id: &str) -> Result<Option<String>> {
        released(py, || {
            match self.0.get()?.follow(store.0.get()?, &LogName::Session(SessionId::new(id)?))?.0 {
                Some(Kept::Fork(fork)) => Ok(Some(fork.to_string())),
                _ => Ok(None),
            }
        })
    }
}

fn total(transfers: Vec<(LogName, sessionlog::Result<remote::Transfer>)>) -> Result<u64> {
    transfers.into_iter().map(|(_, transfer)| Ok(transfer?.events)).sum()
}
