//! Content that would get a whole request refused, and what is sent in its place. The log keeps it whole.

use super::content::Image;
use super::profiles::Pdfs;
use super::{Api, Content, Format};

const MIB: usize = 1 << 20;

/// With more images than this in a request, Anthropic takes none with a side over `CROWDED_MAX_SIDE`.
const CROWD: usize = 20;
const CROWDED_MAX_SIDE: usize = 2000;

/// One API's limits, and how much of them a request has used so far.
///
/// Content is judged in order and by what came before it alone, so that a later image never changes how an
/// earlier one was sent.
#[derive(Clone)]
pub(super) struct Limits {
    api: Api,
    image_count: usize,
    image_bytes: usize,
    longest_side: usize,
}

impl Limits {
    pub(super) fn new(api: Api) -> Self {
        Self { api, image_count: 0, image_bytes: 0, longest_side: 0 }
    }

    /// Replaces each image or document that the provider would refuse with a note.
    pub(super) fn fit_media(&mut self, content: &mut [Content]) {
        let (profile, is_chat) = (self.api.profile(), self.api.format == Format::OpenaiChat);
        for part in content {
            let objection = match &*part {
                Content::Text(_) => None,
                Content::Image(image) => self.admit(image).err().map(|why| format!("an image {why}")),
                Content::ImageUrl(url) => (!profile.takes_image_urls).then(|| format!("the image at {url}")),
                Content::Pdf { name, .. } => {
                    (is_chat && profile.pdfs == Pdfs::Refused).then(|| format!("the PDF {name}"))
                }
            };
            if let Some(what) = objection {
                *part =
                    Content::notice(format_args!("left out, because the provider does not take it: {what}"));
            }
        }
    }

    fn admit(&mut self, image: &Image) -> Result<(), String> {
        let Image { width, height, .. } = *image;
        let (max_bytes, max_total_bytes, max_side, max_count) = match self.api.format {
            // A whole request may have 32 MB, and its text needs room too.
            Format::Anthropic => (5 * MIB, 26 * MIB, 8000, 600),
            Format::OpenaiChat | Format::OpenaiResponses => (20 * MIB, usize::MAX, usize::MAX, 1500),
            Format::Gemini => (20 * MIB, usize::MAX, usize::MAX, 3600),
        };
        let profile = self.api.profile();
        let max_bytes = profile.max_image_bytes.unwrap_or(max_bytes);
        let max_total_bytes = profile.max_total_image_bytes.unwrap_or(max_total_bytes);
        let max_count = profile.max_images.unwrap_or(max_count);
        let longest_side = self.longest_side.max(width).max(height);
        let is_crowded = self.api.format == Format::Anthropic && self.image_count >= CROWD;

        if image.base64.len() > max_bytes {
            return Err(format!("of {} bytes as base64, over the limit of {max_bytes}", image.base64.len()));
        }
        if width.max(height) > max_side {
            return Err(format!("of {width} by {height} pixels, over the limit of {max_side} for a side"));
        }
        if self.api.format == Format::Gemini && image.media_type == "image/gif" {
            return Err("in the GIF format".into());
        }
        if is_crowded && longest_side > CROWDED_MAX_SIDE {
            return Err(format!(
                "past the limit of {CROWD}, which holds if one is over {CROWDED_MAX_SIDE} pixels"
            ));
        }
        if self.image_count >= max_count {
            return Err(format!("past the limit of {max_count} for a request"));
        }
        if self.image_bytes + image.base64.len() > max_total_bytes {
            return Err(format!("past the limit of {max_total_bytes} bytes for a request's images"));
        }
        self.image_count += 1;
        self.image_bytes += image.base64.len();
        self.longest_side = longest_side;
        Ok(())
    }

    /// Cuts the middle out of a result's text if it is over the limit. Its texts then become one.
    pub(super) fn fit_result(&mut self, content: &mut Vec<Content>) {
        let limit = self.api.result_limit();
        let texts: Vec<_> = content.iter().filter_map(Content::as_text).collect();
        if texts.iter().map(|text| text.len()).sum::<usize>() > limit {
            let shortened = match texts[..] {
                [text] => head_and_tail(text, limit),
                _ => head_and_tail(&texts.join("\n"), limit),
            };
            content.retain(|part| part.as_text().is_none());
            content.insert(0, Content::Text(shortened.into()));
        }
        self.fit_media(content);
    }
}

fn head_and_tail(text: &str, limit: usize) -> String {
    let head = &text[..text.floor_char_boundary(limit / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
    let left_out = text.len() - head.len() - tail.len();
    format!("{head}\n[{left_out} of this result's {} bytes are left out here]\n{tail}", text.len())
}
