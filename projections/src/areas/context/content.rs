//! Text, images and documents, in no provider's form.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::ImageType;

use super::{Object, Outcome};
use crate::schema::marks::is_blank;

pub(super) const PDF: &str = "application/pdf";

/// Something that every format has a place for. It is cheap to clone.
#[derive(Debug, Clone)]
pub(super) enum Content {
    /// Never blank.
    Text(Arc<str>),
    Image(Image),
    ImageUrl(String),
    Pdf {
        name: String,
        base64: Arc<str>,
    },
}

#[derive(Debug, Clone)]
pub(super) struct Image {
    pub(super) media_type: &'static str,
    pub(super) base64: Arc<str>,
    pub(super) width: usize,
    pub(super) height: usize,
}

impl Image {
    /// Goes by the bytes and not by a label, because providers refuse an image whose label is wrong.
    fn of_bytes(bytes: &[u8]) -> Option<Self> {
        let media_type = match imagesize::image_type(bytes).ok()? {
            ImageType::Png => "image/png",
            ImageType::Jpeg => "image/jpeg",
            ImageType::Gif => "image/gif",
            ImageType::Webp => "image/webp",
            _ => return None,
        };
        let size = imagesize::blob_size(bytes).ok().filter(|size| size.width > 0 && size.height > 0)?;
        let base64 = BASE64_STANDARD.encode(bytes).into();
        Some(Self { media_type, base64, width: size.width, height: size.height })
    }

    pub(super) fn data_url(&self) -> String {
        data_url(self.media_type, &self.base64)
    }
}

impl Content {
    pub(super) fn text(text: impl AsRef<str>) -> Option<Self> {
        Some(text.as_ref()).filter(|text| !is_blank(text)).map(|text| Self::Text(text.into()))
    }

    pub(super) fn notice(text: impl std::fmt::Display) -> Self {
        Self::Text(format!("[{text}]").into())
    }

    /// An image or PDF as it is, any other text as text, and anything else as a notice.
    pub(super) fn of_file(name: &str, media_type: &str, bytes: &[u8]) -> Self {
        let media_type = media_type.trim().to_ascii_lowercase();
        let is_labelled_image = media_type.starts_with("image/") && !media_type.contains("svg");
        let text = std::str::from_utf8(bytes).ok().filter(|_| !is_labelled_image);
        // Text can begin like an image, with `GIF8`.
        if let Some(image) = text.is_none().then(|| Image::of_bytes(bytes)).flatten() {
            return Self::Image(image);
        }
        match text {
            _ if bytes.is_empty() => Self::notice(format_args!("{name} is empty")),
            _ if media_type == PDF => {
                Self::Pdf { name: name.into(), base64: BASE64_STANDARD.encode(bytes).into() }
            }
            Some(text) => Self::Text(format!("[{name}]\n{text}").into()),
            None if is_labelled_image => {
                Self::notice(format_args!("{name} cannot be sent: it is no PNG, JPEG, GIF or WebP image"))
            }
            None => Self::notice(format_args!("{name} is of a type that cannot be sent: {media_type}")),
        }
    }

    pub(super) fn of_base64(name: &str, media_type: &str, base64: &str) -> Self {
        match BASE64_STANDARD.decode(base64) {
            Ok(bytes) => Self::of_file(name, media_type, &bytes),
            Err(_) => Self::notice(format_args!("{name} could not be decoded")),
        }
    }

    /// Reads a part of a message in Anthropic's or OpenAI's formats.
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

impl Outcome {
    /// The text for a format with no flag for a failed call, where the text has to say it.
    pub(super) fn flagged_text(&self) -> String {
        let text = joined_text(&self.content);
        if self.is_error { format!("Error: {text}") } else { text }
    }
}
