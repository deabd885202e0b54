//! Markdown as a tree of a few harmless elements. HTML stays text, and a link or an image shows its address.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;

/// Deeper text is shown as it was written.
const MAX_DEPTH: usize = 24;

#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum Node {
    Text(String),
    Element(&'static str, Vec<Node>),
}

/// `None` if the text has no markup.
pub(super) fn parse(text: &str) -> Option<Vec<Node>> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    // Each open element, with the address that is to follow it.
    let mut open: Vec<(&'static str, String, Vec<Node>)> = vec![("", String::new(), Vec::new())];
    let mut has_markup = false;
    for event in Parser::new_ext(text, options) {
        let node = match event {
            Event::Start(tag) if open.len() < MAX_DEPTH => {
                has_markup |= !matches!(tag, Tag::Paragraph | Tag::HtmlBlock);
                let (name, address) = element(tag);
                open.push((name, address, Vec::new()));
                continue;
            }
            Event::Start(_) => return None,
            Event::End(_) => {
                let (name, address, mut children) = open.pop()?;
                if name == "ol" {
                    children.insert(0, Node::Element("start", vec![Node::Text(address)]));
                } else if !address.is_empty() && children != [Node::Text(address.clone())] {
                    children.push(Node::Element("small", vec![Node::Text(format!(" ({address})"))]));
                }
                Node::Element(name, children)
            }
            Event::Code(code) => {
                has_markup = true;
                Node::Element("code", vec![Node::Text(code.into_string())])
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => Node::Text(text.into_string()),
            Event::Rule => Node::Element("hr", Vec::new()),
            _ => Node::Text("\n".into()),
        };
        open.last_mut()?.2.push(node);
    }
    open.pop().filter(|_| has_markup).map(|(_, _, children)| children)
}

/// Its name, and its address or first number.
fn element(tag: Tag<'_>) -> (&'static str, String) {
    let name = match tag {
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => return ("span", dest_url.into_string()),
        Tag::List(Some(first)) => return ("ol", first.to_string()),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::Table(_) => "table",
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "s",
        _ => "p",
    };
    (name, String::new())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_becomes_a_link_an_image_or_html() {
        let tree = json!(parse("**a** ![b](http://c) <img src=d>"));
        let image = json!(["span", ["b", ["small", [" (http://c)"]]]]);
        assert_eq!(tree, json!([["p", [["strong", ["a"]], " ", image, " ", "<img src=d>"]]]));
        assert_eq!([parse("one\n\ntwo"), parse(&"> ".repeat(1000))], [None, None]);
    }
}
