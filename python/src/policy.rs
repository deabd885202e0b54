//! Policies, and what well-known tools need.

use std::path::PathBuf;

use pyo3::prelude::*;
use sessionlog_audit::policy;

use crate::boundary::{Result, json, released};

#[pyclass(frozen, module = "sessionlog._native")]
pub(crate) struct Policy(pub(crate) policy::Policy);

#[pymethods]
impl Policy {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Result<Self> {
        released(py, || Ok(Self(policy::Policy::read(&path)?.with_default_mode())))
    }

    #[staticmethod]
    fn parse(py: Python<'_>, text: &str) -> Result<Self> {
        released(py, || Ok(Self(policy::Policy::parse(text)?.with_default_mode())))
    }

    fn notes(&self) -> Vec<String> {
        self.0.notes().to_vec()
    }
}

#[pyfunction]
pub(crate) fn needs(py: Python<'_>, tool: &str, input: &str, workspace: &str) -> Result<String> {
    released(py, || json(&policy::needs(tool, input, workspace)))
}
