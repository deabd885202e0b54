//! Lists the public items in rustdoc's JSON files, for `.ci/public-api`.

use std::collections::BTreeSet;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut items = BTreeSet::new();
    for file in std::env::args().skip(1) {
        let api =
            public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).omit_auto_trait_impls(true);
        let listed = api.omit_auto_derived_impls(true).build()?.into_items().map(|item| item.to_string());
        // The engine re-exports the projections, except for its own two ways in.
        let shown = listed.filter(|item| !item.contains("::codec") && !item.contains("::ledger::"));
        items.extend(shown.map(|item| shorten(&item)).filter(|item| !is_implied(item)));
    }
    items.iter().for_each(|item| println!("{item}"));
    Ok(())
}

/// Whether another line says the same: an inherent `impl`, or a method of a serde trait's.
fn is_implied(item: &str) -> bool {
    item.starts_with("impl") && !item.contains(" for ")
        || item.contains("::serialize<")
        || item.contains("::deserialize<")
}

fn shorten(item: &str) -> String {
    let prefixes = [
        "sessionlog_projections::",
        "sessionlog::",
        "core::option::",
        "core::result::",
        "alloc::string::",
        "alloc::vec::",
    ];
    prefixes.iter().fold(item.into(), |item, prefix| item.replace(prefix, ""))
}
