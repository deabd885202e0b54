//! The kinds of call that deserve a look. They are data: see [`Risks::BUNDLED`].

mod facts;

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use self::facts::Facts;
use crate::calls::Call;
use crate::{Error, Result};

/// Categories of risky calls. The default is the bundled ones.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Risks {
    #[serde(rename = "risk")]
    categories: Vec<Category>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Category {
    name: String,
    title: Option<String>,
    rules: Vec<Rule>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    command: Option<Pattern>,
    wrapper: Option<Pattern>,
    line: Option<Pattern>,
    path: Option<Pattern>,
    input: Option<Pattern>,
    #[serde(default)]
    outside: bool,
    except: Option<Pattern>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pattern(pub(crate) Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Regex::new(&text).map(Self)
    }
}

impl Default for Risks {
    fn default() -> Self {
        static BUNDLED: LazyLock<Risks> =
            LazyLock::new(|| Risks::parse(Risks::BUNDLED).expect("they are valid"));
        BUNDLED.clone()
    }
}

impl Risks {
    /// The bundled categories, as TOML that explains the format.
    pub const BUNDLED: &str = include_str!("risks.toml");

    /// The bundled categories with those of a file. One with a known name adds its rules to that category.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or has an unknown key, an invalid pattern or a rule with no condition.
    pub fn with_file(path: &Path) -> Result<Self> {
        let more = Self::parse(&crate::lines::read_text(path)?).map_err(|error| error.in_file(path))?;
        let mut risks = Self::default();
        for category in more.categories {
            match risks.categories.iter_mut().find(|known| known.name == category.name) {
                Some(known) => known.rules.extend(category.rules),
                None => risks.categories.push(category),
            }
        }
        Ok(risks)
    }

    fn parse(text: &str) -> Result<Self> {
        let risks: Self = toml::from_str(text).map_err(Error::invalid)?;
        let is_empty = |it: &Rule| {
            !it.outside
                && [&it.command, &it.wrapper, &it.line, &it.path, &it.input].iter().all(|it| it.is_none())
        };
        match risks.categories.iter().find(|category| category.rules.iter().any(is_empty)) {
            Some(category) => Err(Error::invalid(format!("a rule of {} has no condition", category.name))),
            None => Ok(risks),
        }
    }

    /// Each category's name and title.
    pub fn categories(&self) -> impl Iterator<Item = (&str, &str)> {
        self.categories.iter().map(|it| (&*it.name, it.title.as_deref().unwrap_or(&it.name)))
    }

    /// The names of the categories that a call is in, whether or not it ran.
    pub fn of(&self, call: &Call) -> Vec<String> {
        let facts = Facts::of(call);
        let categories = self.categories.iter().filter(|it| it.rules.iter().any(|rule| rule.is_met(&facts)));
        categories.map(|category| category.name.clone()).collect()
    }
}

impl Rule {
    fn is_met(&self, facts: &Facts<'_>) -> bool {
        let is_counted = |text: &str| self.except.as_ref().is_none_or(|except| !except.0.is_match(text));
        let finds = |pattern: &Option<Pattern>, texts: &[String]| {
            pattern
                .as_ref()
                .is_none_or(|pattern| texts.iter().any(|text| pattern.0.is_match(text) && is_counted(text)))
        };
        finds(&self.command, &facts.commands)
            && finds(&self.wrapper, &facts.wrappers)
            && finds(&self.line, &facts.lines)
            && finds(&self.path, &facts.paths)
            && self.input.as_ref().is_none_or(|pattern| pattern.0.is_match(facts.input))
            && (!self.outside || facts.written_outside.iter().any(|path| is_counted(path)))
    }
}
