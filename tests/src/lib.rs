//! Support for the cross-crate tests.

pub mod golden;
pub mod provider_rules;
pub mod sdk_types;
pub mod simulation;

/// The examples in the manual are tests.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/processes.md")]
#[doc = include_str!("../../docs/providers.md")]
#[doc = include_str!("../../docs/remote.md")]
#[doc = include_str!("../../docs/testing.md")]
struct Manual;
