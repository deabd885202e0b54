//! Goals: what a session or a route is working toward, and the budget that it may spend on that.

mod budget;
mod events;
mod limits;
mod notice;
mod state;

pub use budget::{Budget, BudgetEdit};
pub use events::*;
pub(crate) use events::{GoalRule, goal_rule};
pub use limits::*;
pub(crate) use notice::escape;
pub use notice::{Notice, NoticeKind, NoticeTemplates};
pub use state::{Goal, GoalStatus, Goals};
