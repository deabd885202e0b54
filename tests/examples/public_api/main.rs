//! Checks that the public API still has all that was released: `public_api [--freeze] LIST RUSTDOC_JSON...`.
//!
//! `.ci/public-api` runs it. With `--freeze` it then adds today's API to the list. Nothing takes a line away.

mod facts;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::process::ExitCode;
use std::{env, fs};

use facts::{Fact, Facts};

const HEADER: &str = "# The released API. `.ci/public-api` checks it, and only ever adds to it.\n";
/// Starts a fact that names a trait. A type's traits share one line of the list.
const IMPLEMENTS: &str = "implements ";

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut arguments: Vec<String> = env::args().skip(1).collect();
    let freeze = arguments.extract_if(.., |argument| argument == "--freeze").count() > 0;
    let (list, files) = arguments.split_first().ok_or("usage: public_api [--freeze] LIST RUSTDOC_JSON...")?;
    let released = parse(&fs::read_to_string(list)?);
    let today = facts::of_crates(files)?;

    // No program can tell whether a private field has a name.
    let is_renamed = |Fact { item, text }: &Fact| {
        let named = text.strip_suffix("(_)").filter(|text| text.starts_with("struct "));
        named.is_some_and(|text| today.contains(&Fact { item: item.clone(), text: text.into() }))
    };
    let broken: Vec<&Fact> = released.difference(&today).filter(|fact| !is_renamed(fact)).collect();
    for Fact { item, text } in &broken {
        eprintln!("gone or changed: {item}: {text}");
    }
    if !broken.is_empty() {
        eprintln!("A program that was written against the release may no longer compile.");
        return Ok(ExitCode::FAILURE);
    }
    if freeze {
        fs::write(list, print(&today))?;
    } else if released.is_empty() {
        return Err(format!("{list} lists nothing").into());
    }
    println!("All {} facts of the released API hold.", released.len());
    Ok(ExitCode::SUCCESS)
}

/// Each item on a line, with its facts indented below it.
fn print(facts: &Facts) -> String {
    let mut list = String::from(HEADER);
    for of_item in Vec::from_iter(facts).chunk_by(|a, b| a.item == b.item) {
        list += &format!("{}\n", of_item[0].item);
        let traits: Vec<&str> =
            of_item.iter().filter_map(|fact| fact.text.strip_prefix(IMPLEMENTS)).collect();
        if !traits.is_empty() {
            list += &format!("  {IMPLEMENTS}{}\n", traits.join(" "));
        }
        for fact in of_item.iter().filter(|fact| !fact.text.starts_with(IMPLEMENTS)) {
            list += &format!("  {}\n", fact.text);
        }
    }
    list
}

fn parse(list: &str) -> Facts {
    let (mut facts, mut item) = (Facts::new(), "");
    for line in list.lines().filter(|line| !line.starts_with('#')) {
        let Some(text) = line.strip_prefix("  ") else {
            item = line;
            continue;
        };
        match text.strip_prefix(IMPLEMENTS) {
            Some(traits) => {
                facts.extend(traits.split(' ').map(|it| Fact::new(item, format!("{IMPLEMENTS}{it}"))))
            }
            None => _ = facts.insert(Fact::new(item, text)),
        }
    }
    facts
}
