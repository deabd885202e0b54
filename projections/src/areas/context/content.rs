//! Text, images and documents, in no provider's form.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::Object;
use crate::schema::marks::is_blank;

/// The images that all three formats take.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
pub(super) const PDF: &str = "application/pdf";

/// Something that every provider accepts.
#[derive(Debug, Clone)]
pub(super) enum Content {
    /// Never blank.
    Text(String),
    Image {
        media_type: String,
        base64: String,
    },
    ImageUrl(String),
    Pdf {
        name: String,
        base64: String,
    },
}

impl Content {
    pub(super) fn text(text: impl Into<String>) -> Option<Self> {
        Some(text.into()).filter(|text| !is_blank(text)).map(Self::Text)
    }

    pub(super) fn notice(text: impl std::fmt::Display) -> Self {
        Self::Text(format!("[{text}]"))
    }

    /// An image or PDF as it is, any other text as text, and anything else as a notice.
    pub(super) fn of_file(name: &str, media_type: &str, bytes: &[u8]) -> Self {
        let media_type = media_type.trim().to_ascii_lowercase();
        match std::str::from_utf8(bytes) {
            _ if bytes.is_empty() => Self::notice(format_args!("{name} is empty")),
            _ if IMAGE_TYPES.contains(&media_type.as_str()) => {
                Self::Image { media_type, base64: BASE64_STANDARD.encode(bytes) }
            }
            _ if media_type == PDF => Self::Pdf { name: name.into(), base64: BASE64_STANDARD.encode(bytes) },
            Ok(text) => Self::Text(format!("[{name}]\n{text}")),
            Err(_) => Self::notice(format_args!("{name} is of a type that cannot be sent: {media_type}")),
        }
    }

    pub(super) fn of_base64(name: &str, media_type: &str, base64: &str) -> Self {
        match BASE64_STANDARD.decode(base64) {
            Ok(bytes) => Self::of_file(name, media_type, &bytes),
            Err(_) => Self::notice(format_args!("{name} could not be decoded")),
        }
    }

    /// Reads a part of a message in any of the three formats.
    pub(super) fn of_native(part: &Object) -> Option<Self> {
        let source = part.object("source");
        match (part.tag().as_str(), source.tag().as_str()) {
            ("text" | "input_text" | "output_text", _) => Self::text(part.text("text")),
            ("document", "text") => Self::text(source.text("data")),
            ("image" | "document", "base64") => {
                Some(Self::of_base64("attachment", &source.text("media_type"), &source.text("data")))
            }
            ("image", "url") => Self::of_url(source.text("url")),
            ("image_url", _) => Self::of_url(part.object("image_url").text("url")),
            ("input_image", _) => Self::of_url(part.text("image_url")),
            ("input_file", _) => Self::of_url(part.text("file_data")),
            ("file", _) => Self::of_url(part.object("file").text("file_data")),
            _ => None,
        }
    }

    fn of_url(url: String) -> Option<Self> {
        match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
            Some((media_type, base64)) => Some(Self::of_base64("attachment", media_type, base64)),
            None => {
                (url.starts_with("https://") || url.starts_with("http://")).then_some(Self::ImageUrl(url))
            }
        }
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

pub(super) fn data_url(media_type: &str, base64: &str) -> String {
    format!("data:{media_type};base64,{base64}")
}

/// All the text, for a place that takes nothing else.
pub(super) fn joined_text(content: &[Content]) -> String {
    let texts: Vec<_> = content.iter().filter_map(Content::as_text).collect();
    if texts.is_empty() { "[the content follows]".into() } else { texts.join("\n") }
}

/// What [`joined_text`] leaves out.
pub(super) fn media(content: &[Content]) -> impl Iterator<Item = &Content> {
    content.iter().filter(|content| content.as_text().is_none())
}
