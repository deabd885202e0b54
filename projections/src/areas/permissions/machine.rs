//! What the gate is told about the machine that a call would run on.

use super::paths::{absolute_path, below_home, covers, joined};

/// What the gate is told about the machine that a call would run on. None of it is part of a session's state. Apart from
/// [`expand_globs`](Self::expand_globs), it can only make a verdict stricter.
#[derive(Debug, Clone, Default)]
pub struct Machine {
    pub(super) protected: Vec<String>,
    pub(super) home: Option<String>,
    follow_links: Option<fn(&str) -> Option<String>>,
    expand_globs: Option<ExpandGlob>,
}

type ExpandGlob = fn(&str) -> Option<Vec<String>>;

impl Machine {
    /// Adds an absolute path that holds the rules or the record of what was done. No rule or mode then allows writing
    /// to it or under it. A person can still allow one call.
    #[must_use]
    pub fn protect(mut self, path: impl Into<String>) -> Self {
        let path = path.into();
        self.protected.extend(self.target_of(&path));
        self.protected.extend(absolute_path(&path, ""));
        self
    }

    /// Sets the folder that `~` stands for.
    #[must_use]
    pub fn home(self, home: impl Into<Option<String>>) -> Self {
        Self { home: home.into(), ..self }
    }

    /// Sets the function that gives the real path behind an absolute one. Call it before [`protect`](Self::protect).
    #[must_use]
    pub fn follow_links(self, follow: fn(&str) -> Option<String>) -> Self {
        Self { follow_links: Some(follow), ..self }
    }

    /// Sets the function that lists the files which an absolute glob matches, or gives `None` if it cannot tell. An
    /// argument such as `src/*` is then asked about only if a denied file is really there.
    #[must_use]
    pub fn expand_globs(self, expand: fn(&str) -> Option<Vec<String>>) -> Self {
        Self { expand_globs: Some(expand), ..self }
    }

    /// Only a glob that ends in `*` is excused this way. One that spells out a part of a denied name is aimed at it.
    pub(super) fn matches_of(&self, glob: &str) -> Option<Vec<String>> {
        let is_plain = glob.ends_with('*') && !glob.contains("**") && !glob.contains('[');
        let is_hidden = glob.rsplit(['/', '\\']).next().is_some_and(|name| name.starts_with('.'));
        self.expand_globs.filter(|_| is_plain && !is_hidden)?(glob)
    }

    /// Where links lead a path, if not to where it seems to be.
    pub(super) fn target_of(&self, path: &str) -> Option<String> {
        let path = match below_home(path) {
            Some(rest) => format!("{}{rest}", self.home.as_ref()?),
            None => path.into(),
        };
        let spelt = absolute_path(&path, "")?;
        self.follow_links?(&path).filter(|target| !covers(target, false, &spelt))
    }

    /// The same, but a root that is itself reached through a link keeps its own spelling.
    pub(super) fn target_within<'a>(
        &self,
        path: &str,
        mut roots: impl Iterator<Item = &'a str>,
    ) -> Option<String> {
        let target = self.target_of(path)?;
        let respelt = roots.find_map(|root| {
            let real_root = self.target_of(root).filter(|real_root| covers(real_root, true, &target))?;
            absolute_path(&joined(root, target.get(real_root.len()..)?.trim_start_matches(['/', '\\'])), "")
        });
        Some(respelt.unwrap_or(target))
    }
}
