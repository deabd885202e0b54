use clap::builder::{PossibleValuesParser, TypedValueParser};
use sessionlog::Seq;
use sessionlog::context::{Api, Cache, Format};

use crate::app::App;
use crate::failure::{Result, Status};
use crate::terminal::warn;

/// Print what the model would be sent, as the provider's request fields in JSON
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  sessionlog context fix-ci --format anthropic --at 40\n  \
                        sessionlog context fix-ci --format openai-chat --vendor deepseek")]
pub(super) struct Context {
    /// The session
    session: String,
    /// The provider's API
    #[arg(long, value_parser = format_parser())]
    format: Format,
    /// Whose server it is, if not the format's own. Reasoning goes only to the vendor that gave it
    #[arg(long, value_name = "NAME")]
    vendor: Option<String>,
    /// Mark the request for the prompt cache: 5m or 1h
    #[arg(long, value_name = "TIME")]
    cache: Option<Cache>,
    /// Send only the head and the tail of a result with more text than this [default: 2097152]
    #[arg(long, value_name = "BYTES")]
    max_result_bytes: Option<usize>,
    /// As it stood after event N
    #[arg(long, value_name = "N")]
    at: Option<u64>,
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::ALL.iter().map(|format| format.as_str())).try_map(|word| word.parse())
}

impl Context {
    pub(super) fn run(self, app: &mut App) -> Result<Status> {
        let mut api = Api::new(self.format)
            .vendor(self.vendor.unwrap_or_default())
            .cache(self.cache.unwrap_or_default());
        if let Some(bytes) = self.max_result_bytes {
            api = api.max_result_bytes(bytes);
        }
        // Any name is a vendor, so a misspelt one would otherwise lose its profile in silence.
        let (vendor, known) = (api.provider(), Api::known_vendors().collect::<Vec<_>>());
        if !known.contains(&vendor.as_str()) {
            warn(format_args!(
                "there is no profile for {vendor}, so only the format's rules apply; these have one: {}",
                known.join(", ")
            ));
        }
        let context = app.open(&self.session)?.context(self.at.map(Seq))?;
        app.out.json(&context.into_request(api))?;
        Ok(Status::Success)
    }
}
