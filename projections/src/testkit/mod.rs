//! Tools for testing projections, ours and yours: generated sessions, the laws that every projection must obey,
//! and given / when / then.
//!
//! ```
//! # use sessionlog_projections::{history::History, testkit};
//! testkit::check_projection::<History>()?;
//! # Ok::<(), testkit::Violation>(())
//! ```

mod dice;
mod laws;
mod moves;
mod recorder;
mod sample;
mod scenario;
mod words;

pub(crate) use dice::{Arbitrary, Dice};
pub use laws::{Violation, check_laws, check_projection, check_projection_on};
pub use proptest;
pub use sample::{Sample, payloads, sessions, sessions_with};
pub use scenario::{Scenario, given};
