//! The report: one page with its style, script and data inside it.

mod report;

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

pub(crate) use self::report::SessionLink;
use super::Export;
use crate::Result;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = concat!(include_str!("page.css"), include_str!("chart.css"), include_str!("list.css"));
const SCRIPT: &str = concat!(
    include_str!("text.js"),
    include_str!("list.js"),
    include_str!("rows.js"),
    include_str!("state.js"),
    include_str!("chart.js"),
    include_str!("summary.js"),
    include_str!("main.js"),
);

/// `relatives` are the stored sessions that are this one's parent or children.
pub(crate) fn write(export: &Export, relatives: &[SessionLink], out: &mut dyn Write) -> Result<()> {
    let mut page = PAGE.to_owned();
    for (name, source) in [("style", STYLE), ("script", SCRIPT)] {
        // The page's security policy admits these two by hash, which a browser takes over LF line ends.
        let source = source.replace("\r\n", "\n");
        page = page.replacen(&format!("{{{{{name}_hash}}}}"), &STANDARD.encode(Sha256::digest(&source)), 1);
        page = page.replacen(&format!("{{{{{name}}}}}"), &source, 1);
    }
    // With no `<` in it, nothing in the data can end its element.
    let data = report::build(export, relatives)?.replace('<', "\\u003c");
    Ok(out.write_all(page.replacen("{{data}}", &data, 1).as_bytes())?)
}
