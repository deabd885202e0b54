//! A tool's output.

use std::fmt::Display;

use super::Running;
use crate::artifacts::BlobRef;
use crate::calls::ToolExecEnd;
use crate::commands::{Finish, Image};
use crate::turns::{Part, PartKind};
use crate::{ArtifactInfo, Bytes, Draft, Result, Session};

const MAX_INLINE_BYTES: usize = 64 << 10;
const PREVIEW_BYTES: usize = 2 << 10;

/// A tool's output, for [`finish`](Session::finish). A `Result` of text converts into one, and so does a
/// [`ToolExecEnd`], for tools that report more, such as an exit code or the files that they wrote.
#[derive(Debug, Clone)]
pub struct Output {
    result: ToolExecEnd,
    images: Vec<(String, Vec<u8>)>,
}

impl Output {
    /// The call worked.
    pub fn success(text: impl Into<String>) -> Self {
        ToolExecEnd::new("", "").succeeded(true).output(text.into()).into()
    }

    /// The call failed.
    pub fn failure(error: impl Display) -> Self {
        ToolExecEnd::new("", "").succeeded(false).error(error.to_string()).into()
    }

    /// Adds an image.
    #[must_use]
    pub fn image(mut self, media_type: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        self.images.push((media_type.into(), bytes.into()));
        self
    }

    pub(super) fn into_command(self, running: Running) -> Finish {
        let images =
            self.images.into_iter().map(|(media_type, bytes)| Image { media_type, data: Bytes(bytes) });
        let result = Some(Box::new(self.result));
        Finish { running, output: String::new(), error: None, images: images.collect(), result }
    }
}

impl Session {
    /// Stores what is large in a result as blobs, and has the result refer to them. Gives the drafts that name them.
    pub(super) fn move_into_blobs(&mut self, finish: &mut Finish) -> Result<Vec<Draft>> {
        let (call, started) = (finish.running.call().clone(), finish.running.started_at_seq());
        let (images, mut drafts) = (std::mem::take(&mut finish.images), Vec::new());
        let result = finish.whole_result();
        result.succeeded = Some(result.is_success());
        let mut save = |name: &str, media_type: &str, bytes: &[u8]| -> Result<Option<BlobRef>> {
            let info =
                ArtifactInfo::new(format!("calls/{started}/{name}")).turn(call.turn_id()).call(call.id());
            let (draft, blob) = self.store_blob(info.media_type(media_type), bytes)?.unzip();
            drafts.extend(draft);
            Ok(blob)
        };
        for (name, text, blob, truncated) in [
            ("output", &mut result.output, &mut result.output_blob, &mut result.output_truncated),
            ("error", &mut result.error, &mut result.error_blob, &mut result.error_truncated),
        ] {
            if text.len() > MAX_INLINE_BYTES
                && blob.is_none()
                && let Some(whole) = save(name, "text/plain", text.as_bytes())?
            {
                (*blob, *truncated) = (Some(whole), true);
                text.truncate(text.floor_char_boundary(PREVIEW_BYTES));
            }
        }
        for (index, Image { media_type, data }) in images.into_iter().enumerate() {
            let blob = save(&format!("image-{index}"), &media_type, &data.0)?;
            result.parts.push(Part::new(PartKind::Image).media_type(media_type).blob(blob));
        }
        Ok(drafts)
    }
}

/// Its call id and tool name are replaced by the running call's.
impl From<ToolExecEnd> for Output {
    fn from(result: ToolExecEnd) -> Self {
        Self { result, images: Vec::new() }
    }
}

impl<T: Into<String>, E: Display> From<Result<T, E>> for Output {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::failure, Self::success)
    }
}
