//! What every call from Python needs: the interpreter's lock released, errors as exceptions, and safety after a fork.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sessionlog::{Json, Refusal};

pub(crate) enum Failure {
    /// It is raised as the exception of its kind.
    Engine { kind: &'static str, message: String },
    /// A signal's handler raised this.
    Python(PyErr),
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub(crate) fn new(kind: &'static str, message: impl ToString) -> Self {
        Self::Engine { kind, message: message.to_string() }
    }
}

impl From<sessionlog::Error> for Failure {
    fn from(error: sessionlog::Error) -> Self {
        Self::new(error.kind().as_str(), error)
    }
}

impl From<sessionlog_audit::Error> for Failure {
    fn from(error: sessionlog_audit::Error) -> Self {
        Self::new(error.kind(), error)
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        sessionlog::Error::from(refusal).into()
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Python(error) => error,
            Failure::Engine { kind, message } => Python::attach(|py| {
                let errors = py.import("sessionlog._errors");
                let made = errors.and_then(|errors| errors.call_method1("error_of_kind", (kind, message)));
                made.map_or_else(|error| error, PyErr::from_value)
            }),
        }
    }
}

pub(crate) fn json(value: &impl Serialize) -> Result<String> {
    Ok(Json::of(value)?.as_str().to_owned())
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Failure::new("invalid", format!("{what}: {error}")))
}

/// Runs `work` while other Python threads go on. A panic becomes an ordinary exception.
pub(crate) fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    py.detach(|| catch_unwind(AssertUnwindSafe(work))).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Failure::new("internal", format!("a bug in sessionlog: {}", text.unwrap_or("a panic"))))
    })
}

/// A value that only the process which made it may use or drop.
///
/// A forked child shares its parent's open files. Dropping a session there would trim the log and release the lock
/// under the parent, so the child leaks its copy instead.
pub(crate) struct Owned<T> {
    process: u32,
    value: Option<T>,
}

impl<T> Owned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { process: std::process::id(), value: Some(value) }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub(crate) fn get(&self) -> Result<&T> {
        let inherited =
            || Failure::new("conflict", "this was opened before a fork: open it again in this process");
        self.value.as_ref().filter(|_| !self.is_inherited()).ok_or_else(inherited)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

/// An [`Owned`] value that threads take turns with, and that can be closed.
pub(crate) struct Handle<T>(Owned<Mutex<Option<T>>>);

impl<T: Send> Handle<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Owned::new(Mutex::new(Some(value))))
    }

    pub(crate) fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut T) -> Result<R> + Send,
    ) -> Result<R> {
        // The mutex is awaited only without the interpreter's lock, which its holder may need for a warning.
        released(py, || {
            let broken = |_| Failure::new("poisoned", "an earlier call on this handle failed: open it again");
            let mut value = self.0.get()?.lock().map_err(broken)?;
            work(value.as_mut().ok_or_else(|| Failure::new("conflict", "this handle is closed"))?)
        })
    }

    /// Passes the value to `finish`, unless it is closed already or is the parent process's.
    pub(crate) fn close(&self, py: Python<'_>, finish: impl FnOnce(T) -> Result<()> + Send) -> Result<()> {
        released(py, || {
            let Ok(mutex) = self.0.get() else { return Ok(()) };
            let value = mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner).take();
            value.map_or(Ok(()), finish)
        })
    }
}

struct Warnings;

impl log::Log for Warnings {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == "sessionlog"
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            // A warning that cannot be logged, as when the interpreter is ending, has nowhere else to go.
            Python::try_attach(|py| {
                let logger =
                    py.import("logging").and_then(|it| it.call_method1("getLogger", ("sessionlog",)));
                _ = logger.and_then(|logger| logger.call_method1("warning", (record.args().to_string(),)));
            });
        }
    }

    fn flush(&self) {}
}

/// Sends the engine's warnings to Python's logger `sessionlog`.
pub(crate) fn forward_warnings() {
    if log::set_logger(&Warnings).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}
