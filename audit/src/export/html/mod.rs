//! The report and the index: each one page, with its style, script and data inside it.

mod family;
mod markup;
mod report;
pub(super) mod site;
mod timeline;

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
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

pub(super) fn report(export: &Export<'_>, family: &Family<'_>, out: &mut dyn Write) -> Result<()> {
    REPORT.fill(out, |data| report::write(export, family, data))
}

impl Template {
    /// Writes the page, with the JSON that `write_data` gives.
    fn fill(&self, out: &mut dyn Write, write_data: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut page = self.page.to_owned();
        for (name, source) in [("style", self.style), ("script", self.script)] {
            // The page's security policy admits these two by hash, which a browser takes over LF line ends.
            let source = source.replace("\r\n", "\n");
            page =
                page.replacen(&format!("{{{{{name}_hash}}}}"), &STANDARD.encode(Sha256::digest(&source)), 1);
            page = page.replacen(&format!("{{{{{name}}}}}"), &source, 1);
        }
        let (before, after) = page.split_once("{{data}}").expect("the bundled pages have a place for data");
        out.write_all(before.as_bytes()).map_err(Error::Write)?;
        write_data(&mut InElement(out))?;
        out.write_all(after.as_bytes()).map_err(Error::Write)
    }
}

/// Escapes each `<` of some JSON, so that nothing in it can end the element that holds it.
struct InElement<'a>(&'a mut dyn Write);

impl Write for InElement<'_> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        match memchr::memchr(b'<', json) {
            Some(0) => self.0.write_all(br"\u003c").map(|()| 1),
            end => self.0.write(&json[..end.unwrap_or(json.len())]),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
