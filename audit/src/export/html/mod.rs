//! The report and the index: each one page, with its style, script and data inside it.

mod family;
mod markup;
mod report;
pub(super) mod site;
mod timeline;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use sha2::{Digest, Sha256};

pub(super) use self::family::Family;
use super::Export;
use crate::{Error, Result};

struct Template {
    page: &'static str,
    style: &'static str,
    script: &'static str,
}

const REPORT: Template = Template {
    page: include_str!("page.html"),
    style: concat!(
        include_str!("page.css"),
        include_str!("chart.css"),
        include_str!("list.css"),
        include_str!("parts.css")
    ),
    script: concat!(
        include_str!("text.js"),
        include_str!("address.js"),
        include_str!("list.js"),
        include_str!("parts.js"),
        include_str!("rows.js"),
        include_str!("state.js"),
        include_str!("chart.js"),
        include_str!("summary.js"),
        include_str!("main.js"),
    ),
};

const INDEX: Template = Template {
    page: include_str!("index.html"),
    style: concat!(include_str!("page.css"), include_str!("index.css")),
    script: concat!(include_str!("text.js"), include_str!("address.js"), include_str!("index.js")),
};

pub(super) fn report(export: &Export<'_>, family: &Family) -> Result<String> {
    REPORT.fill(&report::build(export, family)?)
}

impl Template {
    fn fill(&self, data: &impl Serialize) -> Result<String> {
        let mut page = self.page.to_owned();
        for (name, source) in [("style", self.style), ("script", self.script)] {
            // The page's security policy admits these two by hash, which a browser takes over LF line ends.
            let source = source.replace("\r\n", "\n");
            page =
                page.replacen(&format!("{{{{{name}_hash}}}}"), &STANDARD.encode(Sha256::digest(&source)), 1);
            page = page.replacen(&format!("{{{{{name}}}}}"), &source, 1);
        }
        // With no `<` in it, nothing in the data can end its element.
        let data = serde_json::to_string(data).map_err(Error::invalid)?.replace('<', "\\u003c");
        Ok(page.replacen("{{data}}", &data, 1))
    }
}
