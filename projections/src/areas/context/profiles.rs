//! What each vendor's servers need beyond their format. `docs/provider-rules.md` gives the source of every entry.

use super::wire_ids::IdStyle;

const MIB: usize = 1 << 20;

/// One vendor's quirks. The fields from `call_ids` on concern Chat Completions only.
#[derive(Debug)]
pub(super) struct Profile {
    pub(super) name: &'static str,
    /// The largest image, as base64, if that is less than the format's own limit.
    pub(super) max_image_bytes: Option<usize>,
    /// The same for all the images of a request together, and for their number.
    pub(super) max_total_image_bytes: Option<usize>,
    pub(super) max_images: Option<usize>,
    pub(super) takes_image_urls: bool,
    pub(super) pdfs: Pdfs,
    pub(super) max_tool_name_len: usize,

    pub(super) call_ids: IdStyle,
    /// Which of its own additions to a message or a call it takes back. `None` is all that can be needed.
    pub(super) takes_back: Option<&'static [&'static str]>,
    /// Whether it can refuse a request that lacks them.
    pub(super) needs_own_reasoning: bool,
    /// A field that every message with calls must have, even one that another model wrote.
    pub(super) needs_with_calls: Option<&'static str>,
    /// Whether the messages without calls must have that field too.
    pub(super) needs_it_without_calls: bool,
    /// Whether the first call of a message must carry a Gemini thought signature.
    pub(super) needs_signed_calls: bool,
    /// Whether the model speaks only after the user or a result.
    pub(super) needs_user_before_reply: bool,
    /// Whether a system message is refused once the conversation has begun.
    pub(super) needs_system_first: bool,
    /// Whether a user's message is refused directly after a result.
    pub(super) needs_reply_after_results: bool,
    /// Whether a `cache_control` field beside the messages turns caching on.
    pub(super) takes_cache_field: bool,
}

/// How a PDF is sent in Chat Completions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pdfs {
    AsFile,
    AsDocumentUrl,
    Refused,
}

/// A server that was not named, or whose name has no profile.
const UNKNOWN: Profile = Profile {
    name: "",
    max_image_bytes: None,
    max_total_image_bytes: None,
    max_images: None,
    takes_image_urls: true,
    pdfs: Pdfs::AsFile,
    max_tool_name_len: 64,
    call_ids: IdStyle::PlainOrNumbered,
    takes_back: None,
    needs_own_reasoning: false,
    needs_with_calls: None,
    needs_it_without_calls: false,
    needs_signed_calls: false,
    needs_user_before_reply: false,
    needs_system_first: false,
    needs_reply_after_results: false,
    takes_cache_field: false,
};

/// What the profiles of compatible servers start from.
const COMPATIBLE: Profile =
    Profile { pdfs: Pdfs::Refused, max_tool_name_len: 128, call_ids: IdStyle::Plain(40), ..UNKNOWN };

pub(super) const PROFILES: &[Profile] = &[
    Profile { name: "anthropic", takes_back: Some(&[]), needs_user_before_reply: true, ..COMPATIBLE },
    Profile { name: "openai", takes_back: Some(&[]), call_ids: IdStyle::Plain(40), ..UNKNOWN },
    Profile {
        name: "google",
        needs_own_reasoning: true,
        takes_back: Some(&["extra_content"]),
        needs_signed_calls: true,
        needs_user_before_reply: true,
        ..COMPATIBLE
    },
    Profile {
        name: "deepseek",
        needs_own_reasoning: true,
        needs_it_without_calls: true,
        takes_back: Some(&["reasoning_content"]),
        needs_with_calls: Some("reasoning_content"),
        ..COMPATIBLE
    },
    Profile {
        name: "openrouter",
        needs_own_reasoning: true,
        pdfs: Pdfs::AsFile,
        call_ids: IdStyle::PlainOrNumbered,
        takes_back: Some(&["reasoning", "reasoning_details"]),
        needs_user_before_reply: true,
        takes_cache_field: true,
        ..COMPATIBLE
    },
    Profile {
        name: "mistral",
        needs_own_reasoning: true,
        max_image_bytes: Some(10 * MIB),
        pdfs: Pdfs::AsDocumentUrl,
        max_tool_name_len: 64,
        call_ids: IdStyle::NineAlphanumerics,
        takes_back: Some(&["thinking"]),
        needs_user_before_reply: true,
        needs_system_first: true,
        needs_reply_after_results: true,
        ..COMPATIBLE
    },
    Profile {
        name: "groq",
        max_total_image_bytes: Some(4 * MIB),
        max_images: Some(5),
        takes_back: Some(&["reasoning"]),
        ..COMPATIBLE
    },
    Profile { name: "ollama", takes_image_urls: false, takes_back: Some(&["reasoning"]), ..COMPATIBLE },
    Profile {
        name: "vllm",
        call_ids: IdStyle::PlainOrNumbered,
        takes_back: Some(&["reasoning", "reasoning_content"]),
        needs_system_first: true,
        ..COMPATIBLE
    },
    Profile {
        name: "kimi",
        needs_own_reasoning: true,
        takes_image_urls: false,
        max_tool_name_len: 64,
        call_ids: IdStyle::Numbered,
        takes_back: Some(&["reasoning_content"]),
        needs_with_calls: Some("reasoning_content"),
        ..COMPATIBLE
    },
];

/// A vendor's name in one spelling.
pub(super) fn canonical_name(name: &str) -> String {
    match name.trim().to_ascii_lowercase().as_str() {
        "gemini" => "google".into(),
        "moonshot" | "moonshotai" => "kimi".into(),
        name => name.into(),
    }
}

pub(super) fn named(name: &str) -> &'static Profile {
    let name = canonical_name(name);
    PROFILES.iter().find(|profile| profile.name == name).unwrap_or(&UNKNOWN)
}

impl Profile {
    pub(super) fn takes_back(&self, addition: &str) -> bool {
        self.takes_back.is_none_or(|additions| additions.contains(&addition))
    }
}
