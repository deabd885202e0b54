//! Tools for testing your own projections and your own agent, behind the `testkit` feature.
//!
//! - [`check_projection`] checks a [`Projection`](crate::Projection) against the laws, on generated [`sessions`].
//! - [`given`] starts a given / when / then test.
//! - [`Schedules`] runs your agent while a person interferes, the model misbehaves and the process is killed.
//! - [`SimDisk`] is a disk that fails and loses power, for a [`Store`](crate::Store) to run on.

mod person;
mod schedules;
mod verdict;
mod world;

pub use sessionlog_projections::testkit::*;

pub use self::schedules::{Counterexample, Explored, Schedules};
pub use self::world::World;

// Our own crash tests name the places where the engine syncs. Those may change in any release.
#[doc(hidden)]
pub use crate::fs::SyncPoint;
pub use crate::fs::sim::{DiskCall, DiskFault, SimDisk};
