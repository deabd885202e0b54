//! Streaming one reply over HTTP.

use std::io::{Read, Write};
use std::time::Duration;

use sessionlog::agent::{Failure, ModelRequest};
use sessionlog::context::{Api, Cache, Format, ModelReply, Preview, Stream};

use crate::Result;

#[derive(clap::Args)]
pub struct Provider {
    /// The whole address, which ends in `/messages` or in `/chat/completions`. The key is $AGENT_API_KEY
    #[arg(long)]
    url: String,
    /// The model
    #[arg(long)]
    model: String,
    /// The server's vendor, such as `deepseek` or `ollama`, for its quirks
    #[arg(long, default_value = "")]
    vendor: String,
}

impl Provider {
    pub fn ask(&self, request: &ModelRequest) -> std::result::Result<ModelReply, Failure> {
        let format = if self.url.ends_with("/messages") { Format::Anthropic } else { Format::OpenaiChat };
        let api = Api::new(format).vendor(&self.vendor).cache(Cache::FiveMinutes);
        let mut stream = Stream::new(&api);
        let received = self.receive(request, &api, &mut stream);
        // What arrived before a cancel or a dropped connection is a reply too, and has a cost.
        let error = match (stream.finish(), received) {
            (Ok(reply), _) => return Ok(reply),
            (_, Err(error)) => error,
            (Err(refusal), _) => refusal.into(),
        };
        eprintln!("{error}");
        if error.is::<Rejected>() {
            return Err(Failure::fatal(error));
        }
        std::thread::sleep(Duration::from_secs(1));
        Err(Failure::retry(error))
    }

    fn receive(&self, request: &ModelRequest, api: &Api, stream: &mut Stream) -> Result<()> {
        let key = std::env::var("AGENT_API_KEY").unwrap_or_default();
        let body = request.render(api).with("model", &*self.model).with("stream", true);
        // This fails only if TLS has been set up already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds much faster than aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let post = ureq::post(&self.url).content_type("application/json");
        let (post, body) = match api.format() {
            Format::Anthropic => (
                post.header("x-api-key", key).header("anthropic-version", "2023-06-01"),
                body.with("max_tokens", 16_000),
            ),
            _ => (
                post.header("authorization", format!("Bearer {key}")),
                body.with("stream_options", serde_json::json!({"include_usage": true})),
            ),
        };
        let post =
            post.config().http_status_as_error(false).timeout_global(Some(Duration::from_mins(10))).build();
        let mut response = post.send(body.to_string())?;

        let status = response.status();
        if !status.is_success() {
            let message = format!("{status}: {}", response.body_mut().read_to_string()?);
            let may_pass = status.is_server_error() || [408, 429].contains(&status.as_u16());
            return Err(if may_pass { message.into() } else { Rejected(message).into() });
        }
        let (mut reader, mut buffer) = (response.body_mut().as_reader(), [0; 8192]);
        while let (false, count @ 1..) = (request.is_canceled(), reader.read(&mut buffer)?) {
            for preview in stream.feed(&buffer[..count])? {
                if let (Preview::Text(text), false) = (preview, request.is_summary()) {
                    print!("{text}");
                    std::io::stdout().flush()?;
                }
            }
        }
        println!();
        Ok(())
    }
}

/// The server will say the same if it is asked again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Rejected(String);
