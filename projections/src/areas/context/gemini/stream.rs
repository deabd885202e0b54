//! Putting a response together from its chunks, each of which is a response with the next parts.

use super::{SIGNATURE, in_camel_case, read};
use crate::Refusal;
use crate::context::Object;
use crate::context::reply::Reading;
use crate::context::stream::{Assemble, Growing, Previews};
use crate::refusal::ensure;

#[derive(Debug, Default)]
pub(in crate::areas::context) struct Events {
    /// The response's own fields, once it has begun.
    response: Option<Growing>,
    candidate: Growing,
    parts: Vec<Growing>,
    is_blocked: bool,
}

impl Assemble for Events {
    fn add(&mut self, event: &Object, previews: &mut Previews) -> Result<(), Refusal> {
        let event = in_camel_case(event);
        if ["candidates", "usageMetadata", "promptFeedback"].iter().all(|key| event.get(key).is_none()) {
            return Ok(());
        }
        self.response.get_or_insert_default().merge(&event.only(|key| key != "candidates"), &[]);
        self.is_blocked |= in_camel_case(&event.object("promptFeedback")).get("blockReason").is_some();

        let mut candidates = event.objects("candidates").into_iter().flatten();
        let Some(candidate) = candidates.find(|it| it.number("index").unwrap_or(0) == 0) else {
            return Ok(());
        };
        for part in candidate.object("content").objects("parts").unwrap_or_default() {
            self.add_part(&in_camel_case(&part), previews)?;
        }
        // Later chunks repeat some fields as empty objects.
        let fields = in_camel_case(&candidate);
        let is_news =
            |key: &str| key != "content" && fields.get(key).is_some_and(|value| value.as_str() != "{}");
        self.candidate.merge(&fields.only(is_news), &[]);
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.candidate.has("finishReason") || self.is_blocked
    }

    fn reading(&self) -> Option<Result<Reading, Refusal>> {
        let content =
            Object::default().with("parts", self.parts.iter().map(Growing::to_object).collect::<Vec<_>>());
        let candidate = self.candidate.to_object().with("content", content);
        Some(read(&self.response.as_ref()?.to_object().with("candidates", vec![candidate])))
    }
}

impl Events {
    fn add_part(&mut self, part: &Object, previews: &mut Previews) -> Result<(), Refusal> {
        let Some(text) = part.get("text") else {
            let call = in_camel_case(&part.object("functionCall"));
            ensure!(
                call.get("partialArgs").is_none() && !call.is_true("willContinue"),
                Invalid,
                "a call's arguments came in pieces, which is not supported: turn off streamFunctionCallArguments"
            );
            if !call.is_empty() {
                previews.call(self.parts.len() as u64, call.text("id"), call.text("name"), call.get("args"));
            }
            self.parts.push(Growing::from(part));
            return Ok(());
        };
        let (is_thought, is_signed) = (part.is_true("thought"), part.get(SIGNATURE).is_some());
        if is_thought {
            previews.reasoning(Some(text))
        } else {
            previews.text(Some(text))
        }
        if text.as_str() == r#""""# && !is_signed {
            return Ok(());
        }

        // A whole response has each run of text in one part, which holds the run's signature.
        let continues = |last: &mut Growing| {
            last.has("text") && last.has("thought") == is_thought && !(is_signed && last.has(SIGNATURE))
        };
        let mut run = self.parts.pop_if(continues).unwrap_or_default();
        run.merge(&part.only(|key| key != "thought" || is_thought), &["text"]);
        self.parts.push(run);
        Ok(())
    }
}
