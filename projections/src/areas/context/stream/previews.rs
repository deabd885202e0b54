//! What a host can show while a reply is arriving.

use serde::{Deserialize, Serialize};

use super::mended;
use crate::Json;

/// A new piece of a reply that is still arriving. It is for display: only the finished reply is recorded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Preview {
    /// More of the text.
    Text(String),
    /// More of the reasoning.
    Reasoning(String),
    /// A call for the host has begun, or has more input.
    #[non_exhaustive]
    Call {
        /// Tells the reply's calls apart, also where the server gives them no ids.
        index: u64,
        /// The provider's id for the call, if it gave one.
        call_id: String,
        /// The call's tool.
        tool_name: String,
        /// More of its input, or nothing.
        input: String,
    },
}

/// Collects previews from JSON strings, and passes over the empty ones.
#[derive(Debug, Default)]
pub(in crate::areas::context) struct Previews(Vec<Preview>);

impl Previews {
    pub(in crate::areas::context) fn text(&mut self, text: Option<&Json>) {
        self.0.extend(decode(text).map(Preview::Text));
    }

    pub(in crate::areas::context) fn reasoning(&mut self, text: Option<&Json>) {
        self.0.extend(decode(text).map(Preview::Reasoning));
    }

    pub(in crate::areas::context) fn call(
        &mut self,
        index: u64,
        call_id: String,
        tool_name: String,
        input: Option<&Json>,
    ) {
        // Some servers send the whole input at once, as an object.
        let whole = input.filter(|input| input.is_object()).map(Json::to_string);
        let input = whole.or_else(|| decode(input)).unwrap_or_default();
        self.0.push(Preview::Call { index, call_id, tool_name, input });
    }
}

fn decode(text: Option<&Json>) -> Option<String> {
    mended(text?.as_str()).decode().ok().filter(|text: &String| !text.is_empty())
}

impl From<Previews> for Vec<Preview> {
    fn from(previews: Previews) -> Self {
        previews.0
    }
}
