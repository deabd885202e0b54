//! `sessionlog._native`: the engine for Python. Values cross as JSON text, and the package beside this crate gives
//! them types. Nothing is decided here.
#![cfg(feature = "extension")]

mod boundary;
mod conversation;
mod policy;
mod reading;
mod remote;
mod session;
mod store;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;
use sessionlog::testkit::Sample;
use sessionlog::{SessionId, agent};

use crate::boundary::{Result, json, released};

/// Runs the `sessionlog` command, and gives its exit status.
#[pyfunction]
fn main(py: Python<'_>, script: Option<PathBuf>, arguments: Vec<OsString>) -> Result<u8> {
    released(py, || {
        let status = sessionlog_cli::run(script, arguments);
        // Only a Rust executable does this by itself. The command has reported any failure of its output.
        _ = std::io::stdout().flush();
        Ok(status)
    })
}

#[pyfunction]
fn id_for_key(key: &str) -> String {
    SessionId::for_key(key).to_string()
}

#[pyfunction]
fn resolve_path(py: Python<'_>, path: PathBuf, base: PathBuf) -> Result<String> {
    released(py, || Ok(agent::resolve_path(path, base).map_err(sessionlog_audit::Error::Read)?))
}

/// The definitions of the goal tools and the todo tool.
#[pyfunction]
fn built_in_tools() -> Result<String> {
    json(&(agent::goal_tools(), agent::todo_tool()))
}

/// The events of the generated session that these numbers stand for.
#[pyfunction]
fn sample(py: Python<'_>, seeds: Vec<u64>) -> Result<Vec<String>> {
    released(py, || {
        let id = SessionId::new("sample")?;
        Sample::from_seeds(seeds).events().iter().map(|event| Ok(event.to_json(&id)?)).collect()
    })
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        built_in_tools, conversation::Tail, id_for_key, main, policy::Policy, policy::needs,
        reading::Changes, reading::Events, remote::Remote, resolve_path, sample, session::Claim,
        session::Session, store::Store,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::boundary::forward_warnings();
        Ok(())
    }
}
