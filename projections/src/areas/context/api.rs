//! Whom a request is for.

use serde::{Deserialize, Serialize};

use super::profiles::{self, Profile};
use crate::schema::choices;

const DEFAULT_MAX_RESULT_BYTES: usize = 2 << 20;

choices! {
    /// The shape of a provider's requests and responses.
    pub enum Format {
        /// Anthropic's Messages.
        Anthropic = "anthropic",
        /// OpenAI's Chat Completions, which most other servers speak too.
        OpenaiChat = "openai-chat",
        /// OpenAI's Responses.
        OpenaiResponses = "openai-responses",
        /// Gemini's `generateContent`.
        Gemini = "gemini",
    }

    /// How long a provider is asked to cache a request, where it has to be asked.
    #[derive(Default)]
    pub enum Cache {
        /// No marks are sent. Providers that cache by themselves still do.
        #[default] Unmarked = "unmarked",
        FiveMinutes = "5m",
        /// Writing to this cache costs more.
        OneHour = "1h",
    }
}

impl Format {
    /// Every format.
    pub const ALL: &[Self] = &[Self::Anthropic, Self::OpenaiChat, Self::OpenaiResponses, Self::Gemini];

    /// The vendor that defined the format. Replies of a server that was not named are recorded as its.
    pub(super) fn vendor(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenaiChat | Self::OpenaiResponses => "openai",
            Self::Gemini => "google",
        }
    }
}

/// A provider's API as one host uses it: the format, the vendor, and how requests are to be written.
///
/// Use the same one to render a request and to read its reply. A bare [`Format`] converts into one.
///
/// ```
/// # use sessionlog_projections::context::{Api, Cache, Format};
/// let claude = Api::new(Format::Anthropic).cache(Cache::FiveMinutes);
/// let deepseek = Api::new(Format::OpenaiChat).vendor("deepseek");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Api {
    pub(super) format: Format,
    #[serde(default)]
    pub(super) vendor: String,
    #[serde(default)]
    pub(super) family: String,
    #[serde(default)]
    pub(super) cache: Cache,
    #[serde(default)]
    max_result_bytes: Option<usize>,
}

impl Api {
    /// A server of this format that is not named. It gets back whatever it sent.
    pub fn new(format: Format) -> Self {
        let (vendor, family) = Default::default();
        Self { format, vendor, family, cache: Cache::default(), max_result_bytes: None }
    }

    /// Names the server's vendor. Its replies are recorded under this name, and no other vendor is sent their
    /// reasoning. Any name will do, and those in [`known_vendors`](Self::known_vendors) also bring a profile.
    #[must_use]
    pub fn vendor(self, name: impl Into<String>) -> Self {
        Self { vendor: name.into(), ..self }
    }

    /// Names the family of models, so that a `message_native_stored` for another family is not used.
    #[must_use]
    pub fn family(self, name: impl Into<String>) -> Self {
        Self { family: name.into(), ..self }
    }

    /// Marks requests for the provider's prompt cache.
    #[must_use]
    pub fn cache(self, cache: Cache) -> Self {
        Self { cache, ..self }
    }

    /// Sets how much text of one result is sent, 2 MiB by default. Of a longer one the head and the tail are.
    #[must_use]
    pub fn max_result_bytes(self, bytes: usize) -> Self {
        Self { max_result_bytes: Some(bytes), ..self }
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The name that replies are recorded under.
    pub fn provider(&self) -> String {
        match profiles::canonical_name(&self.vendor) {
            name if name.is_empty() => self.format.vendor().into(),
            name => name,
        }
    }

    /// The vendors that have a profile of their quirks.
    pub fn known_vendors() -> impl Iterator<Item = &'static str> {
        profiles::PROFILES.iter().map(|profile| profile.name)
    }

    pub(super) fn profile(&self) -> &'static Profile {
        profiles::named(&self.vendor)
    }

    pub(super) fn result_limit(&self) -> usize {
        self.max_result_bytes.unwrap_or(DEFAULT_MAX_RESULT_BYTES)
    }
}

impl From<Format> for Api {
    fn from(format: Format) -> Self {
        Self::new(format)
    }
}

impl From<&Api> for Api {
    fn from(api: &Api) -> Self {
        api.clone()
    }
}

impl Cache {
    /// The value of a `cache_control` field.
    pub(super) fn mark(self) -> Option<super::Object> {
        let mark = super::Object::of_type("ephemeral");
        match self {
            Self::Unmarked => None,
            Self::FiveMinutes => Some(mark),
            Self::OneHour => Some(mark.with("ttl", "1h")),
        }
    }
}
