//! How events are declared.
//!
//! An event is written down once, in [`records!`]. Its struct, constructor, setters, JSON and binary
//! forms, validation, reference page, JSON Schema and test generator all come from that declaration.

mod field;
#[cfg(test)]
pub(crate) mod json_schema;
mod macros;
pub(crate) mod marks;
pub(crate) mod read;
#[cfg(test)]
pub(crate) mod reference;

pub use field::IntoField;
pub(crate) use field::TextEditor;
pub(crate) use field::{Field, plain_fields};
pub(crate) use macros::{choices, given, records, stored};
