//! What a program may rely on, read from rustdoc's JSON.
//!
//! A fact is filed under the path that a program writes, and names other types without their modules. So an item may
//! move to another module or crate, as long as it is re-exported where it was.

use std::collections::{BTreeSet, HashMap};
use std::error::Error;
use std::fs;

use public_api::PublicItem;
use public_api::tokens::Token;
use rustdoc_types::{Attribute, Crate, Id, Item, ItemEnum, StructKind, VariantKind};

use crate::IMPLEMENTS;

/// The engine's own way into the projections, which the engine does not re-export.
const NOT_PROMISED: [&str; 2] = ["codec", "ledger"];
/// The compiler implements these, and no stable program can name them.
const UNSTABLE_TRAITS: [&str; 4] = ["Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fact {
    pub item: String,
    pub text: String,
}

impl Fact {
    pub fn new(item: &str, text: impl Into<String>) -> Self {
        Self { item: item.into(), text: text.into() }
    }
}

pub type Facts = BTreeSet<Fact>;

struct Library {
    docs: Crate,
    signatures: HashMap<Id, String>,
}

pub fn of_crates(files: &[String]) -> Result<Facts, Box<dyn Error>> {
    let mut libraries = Vec::new();
    for file in files {
        let api = public_api::Builder::from_rustdoc_json(file).omit_blanket_impls(true).build()?;
        let signatures = api.items().map(|item| (item.id(), without_modules(item))).collect();
        libraries.push(Library { docs: serde_json::from_str(&fs::read_to_string(file)?)?, signatures });
    }
    let mut walk = Walk { libraries: &libraries, crate_name: "", facts: Facts::new() };
    for library in &libraries {
        let root = &library.docs.index[&library.docs.root];
        walk.crate_name = root.name.as_deref().unwrap_or_default();
        walk.module(library, root, "");
    }
    Ok(walk.facts)
}

/// Turns `fn a::B::c(core::option::Option<d::E>)` into `fn B::c(Option<E>)`.
fn without_modules(item: &PublicItem) -> String {
    let mut tokens = item.tokens().peekable();
    let mut text = String::new();
    while let Some(token) = tokens.next() {
        let is_lowercase = token.text().starts_with(|first: char| first.is_ascii_lowercase());
        if is_lowercase && tokens.next_if(|next| matches!(next, Token::Symbol(it) if it == "::")).is_some() {
            continue;
        }
        text += token.text();
    }
    text.replacen("pub ", "", 1)
}

struct Walk<'a> {
    libraries: &'a [Library],
    crate_name: &'a str,
    facts: Facts,
}

impl<'a> Walk<'a> {
    fn module(&mut self, library: &'a Library, module: &'a Item, prefix: &str) {
        let ItemEnum::Module(module) = &module.inner else { return };
        for member in module.items.iter().filter_map(|id| library.docs.index.get(id)) {
            let ItemEnum::Use(import) = &member.inner else {
                self.item(library, member, prefix, member.name.as_deref().unwrap_or_default());
                continue;
            };
            match import.id.and_then(|id| self.resolve(library, id)) {
                Some((library, target)) if import.is_glob => self.module(library, target, prefix),
                Some((library, target)) => self.item(library, target, prefix, &import.name),
                None => self.add(&format!("{prefix}{}", import.name), format!("use {}", import.source)),
            }
        }
    }

    /// Finds an item in its own crate or, if it is re-exported from another of ours, in that.
    fn resolve(&self, library: &'a Library, id: Id) -> Option<(&'a Library, &'a Item)> {
        if let Some(item) = library.docs.index.get(&id) {
            return Some((library, item));
        }
        let wanted = library.docs.paths.get(&id)?;
        self.libraries.iter().find_map(|other| {
            let mut own = other.docs.paths.iter().filter(|(_, summary)| summary.crate_id == 0);
            let (id, _) =
                own.find(|(_, summary)| summary.path == wanted.path && summary.kind == wanted.kind)?;
            Some((other, other.docs.index.get(id)?))
        })
    }

    fn add(&mut self, path: &str, text: impl Into<String>) {
        self.facts.insert(Fact::new(path, text));
    }

    fn item(&mut self, library: &'a Library, item: &'a Item, prefix: &str, name: &str) {
        let path = format!("{prefix}{name}");
        if NOT_PROMISED.contains(&path.as_str()) {
            return;
        }
        // Crates that offer the same item under the same path share its facts.
        if prefix.is_empty() {
            self.add(&path, format!("in {}", self.crate_name));
        }
        match &item.inner {
            ItemEnum::Module(_) => self.module(library, item, &format!("{path}::")),
            _ => self.member(library, item.id, &path),
        }
    }

    /// Files an item's signature under `path`, and those of its fields, variants, methods and traits.
    fn member(&mut self, library: &'a Library, id: Id, path: &str) {
        let (Some(item), Some(signature)) = (library.docs.index.get(&id), library.signatures.get(&id)) else {
            return;
        };
        let names = |ids: &[Id]| {
            let names: BTreeSet<_> =
                ids.iter().filter_map(|id| library.docs.index.get(id)?.name.clone()).collect();
            Vec::from_iter(names).join(", ")
        };
        // A program may build or match these in full, so adding to them breaks it too.
        let mut closed = None;
        let members: Vec<Id> = match &item.inner {
            ItemEnum::Struct(it) => {
                let fields = match &it.kind {
                    StructKind::Plain { fields, has_stripped_fields } => {
                        closed = (!has_stripped_fields).then(|| names(fields));
                        fields.clone()
                    }
                    // The signature shows these.
                    StructKind::Unit | StructKind::Tuple(_) => Vec::new(),
                };
                [&fields[..], &it.impls].concat()
            }
            ItemEnum::Enum(it) => {
                closed = (!it.has_stripped_variants).then(|| names(&it.variants));
                [&it.variants[..], &it.impls].concat()
            }
            ItemEnum::Variant(it) => match &it.kind {
                VariantKind::Struct { fields, .. } => {
                    closed = Some(names(fields));
                    fields.clone()
                }
                VariantKind::Plain | VariantKind::Tuple(_) => Vec::new(),
            },
            ItemEnum::Trait(it) => {
                let is_required = |id: &Id| match library.docs.index.get(id).map(|item| &item.inner) {
                    Some(ItemEnum::Function(function)) => !function.has_body,
                    Some(ItemEnum::AssocConst { value, .. }) => value.is_none(),
                    _ => true,
                };
                closed = Some(names(&it.items.iter().copied().filter(is_required).collect::<Vec<_>>()));
                if it.is_dyn_compatible {
                    self.add(path, "is dyn compatible");
                }
                [&it.items[..], &it.implementations].concat()
            }
            ItemEnum::Impl(it) => return self.implementation(library, it, signature, path),
            _ => Vec::new(),
        };
        // To stop being `#[non_exhaustive]` breaks nobody, and to start loses the fact below.
        self.add(path, signature.replace("#[non_exhaustive] ", ""));
        if let Some(names) = closed.filter(|_| !item.attrs.contains(&Attribute::NonExhaustive)) {
            self.add(path, format!("{} takes exactly {{{names}}}", item.name.as_deref().unwrap_or_default()));
        }
        for member in members {
            self.member(library, member, path);
        }
    }

    fn implementation(
        &mut self,
        library: &'a Library,
        it: &rustdoc_types::Impl,
        signature: &str,
        path: &str,
    ) {
        let Some(implemented) = &it.trait_ else {
            for member in &it.items {
                self.member(library, *member, path);
            }
            return;
        };
        let name = implemented.path.rsplit("::").next().unwrap_or_default();
        if it.is_negative || UNSTABLE_TRAITS.contains(&name) {
            return;
        }
        let own_name = path.rsplit("::").next().unwrap_or_default();
        let plain = [format!("impl {name} for {own_name}"), format!("impl<'de> {name}<'de> for {own_name}")];
        if plain.iter().any(|plain| plain == signature) {
            self.add(path, format!("{IMPLEMENTS}{name}"));
        } else {
            self.add(path, signature);
        }
        // The trait fixes its methods, but not its types.
        for member in it.items.iter().filter_map(|id| library.docs.index.get(id)) {
            if matches!(member.inner, ItemEnum::AssocType { .. }) {
                self.member(library, member.id, path);
            }
        }
    }
}
