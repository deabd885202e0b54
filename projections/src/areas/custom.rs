//! Events of the embedder's own.

use crate::Json;
use crate::rules::Rules;
use crate::schema::records;

records! {
    /// The embedder's own event, for its own projections. It has no effect on ours.
    pub struct Custom {
        /// What kind of event it is.
        name: String => not_blank,
        /// What it says.
        #[read(or_default)] data: Json,
        ..
    }
}

impl Rules for Custom {}
