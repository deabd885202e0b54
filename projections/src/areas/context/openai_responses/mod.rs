//! OpenAI Responses.

mod outputs;
mod read;
mod render;
mod stream;

pub(super) use read::{read, read_message};
pub(super) use render::Writer;
pub(super) use stream::Events;

use super::content::{PDF, data_url};
use super::{Content, Object};

/// The item in which the server asks before it calls an MCP tool. It also starts the tool name of the host's call.
const MCP_APPROVAL_REQUEST: &str = "mcp_approval_request";

/// The text of a part of a message or of reasoning.
fn said(part: &Object) -> String {
    part.text(if part.tag() == "refusal" { "refusal" } else { "text" })
}

fn message(role: &str, parts: Vec<Object>) -> Object {
    Object::of_type("message").with("role", role).with("content", parts)
}

fn input_part(content: &Content) -> Object {
    let image = |url: String| Object::of_type("input_image").with("image_url", url).with("detail", "auto");
    match content {
        Content::Text(text) => Object::of_type("input_text").with("text", &**text),
        Content::Image(inline) => image(inline.data_url()),
        Content::ImageUrl(url) => image(url.clone()),
        Content::Pdf { name, base64 } => Object::of_type("input_file")
            .with("filename", name.as_str())
            .with("file_data", data_url(PDF, base64)),
    }
}
