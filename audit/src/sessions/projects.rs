//! Which project a session belongs to.

use std::collections::HashMap;
use std::path::Path;

use sessionlog::Store;
use sessionlog::session::Summary;

use crate::Result;

const NO_PROJECT: &str = "(no project)";
/// Where tools put worktrees inside a repository, or beside it under its name.
const WORKTREES_AFTER: [&str; 6] = [
    "/.claude/worktrees/",
    "/.gemini/worktrees/",
    "/.worktrees/",
    "/.git/worktrees/",
    ".worktrees/",
    "-worktrees/",
];
/// Where they put them elsewhere, and how many folders further on the repository's name comes.
const WORKTREES_BEFORE: [(&str, usize); 4] = [
    ("/.codex/worktrees/", 1),
    ("/.cursor/worktrees/", 0),
    ("/conductor/workspaces/", 0),
    ("/.claude-worktrees/", 0),
];

/// Gives every session a project, which the worktrees of one repository share.
///
/// It is the session's own `project_id`. Without one it is the name of the repository that an import found for
/// its workspace or a folder above, and else that of the workspace's folder, in lower case.
#[derive(Debug, Clone, Default)]
pub struct Projects {
    repositories: HashMap<String, String>,
}

impl Projects {
    /// Learns the repositories from a store's sessions.
    ///
    /// # Errors
    ///
    /// If the store cannot be listed.
    pub fn read(store: &Store) -> Result<Self> {
        Ok(Self::of_all(super::summaries(store)?.iter().map(|(_, summary)| summary)))
    }

    /// The same from a listing of all of them.
    pub(crate) fn of_all<'a>(summaries: impl Iterator<Item = &'a Summary>) -> Self {
        let mut repositories = HashMap::new();
        for summary in summaries {
            if let Some(name) = recorded(summary) {
                repositories.entry(main_folder(&summary.workspace_root)).or_insert_with(|| name.to_owned());
            }
        }
        repositories.remove("");
        Self { repositories }
    }

    /// The project of a session.
    pub fn of(&self, summary: &Summary) -> String {
        if let Some(id) = &summary.project_id {
            return id.to_string();
        }
        let folder = main_folder(&summary.workspace_root);
        let mut above = std::iter::successors(Some(&*folder), |path| Some(path.rsplit_once('/')?.0));
        let known =
            recorded(summary).or_else(|| above.find_map(|path| Some(&**self.repositories.get(path)?)));
        known
            .or(folder.rsplit('/').next())
            .filter(|name| !name.is_empty())
            .unwrap_or(NO_PROJECT)
            .to_lowercase()
    }
}

fn recorded(summary: &Summary) -> Option<&str> {
    summary.provenance.description.as_ref().map(|it| &*it.repository).filter(|name| !name.is_empty())
}

/// A workspace without the part of its path that names a worktree.
fn main_folder(workspace: &str) -> String {
    let mut path = workspace.replace('\\', "/");
    let elsewhere = WORKTREES_BEFORE.iter().find_map(|(mark, skipped)| {
        let name = path.split_once(mark)?.1.split('/').nth(*skipped)?;
        Some(format!("{mark}{name}"))
    });
    path.truncate(WORKTREES_AFTER.iter().filter_map(|mark| path.find(mark)).min().unwrap_or(path.len()));
    elsewhere.unwrap_or_else(|| path.trim_end_matches('/').into())
}

/// The name of the repository that a folder of this machine is in, or is a worktree of.
pub(crate) fn repository_of(workspace: &Path) -> Option<String> {
    let home = std::env::home_dir();
    // A repository of dotfiles in the home folder is not the project of all that lies below it.
    let mut folders = workspace.ancestors().take_while(|it| it.is_absolute() && Some(*it) != home.as_deref());
    let root = folders.find(|folder| folder.join(".git").exists()).filter(|_| workspace.is_dir())?;
    let pointer = crate::import::read_side_file(root, ".git").and_then(|bytes| String::from_utf8(bytes).ok());
    let pointer = pointer.unwrap_or_default().replace('\\', "/");
    match pointer.split_once("/worktrees/") {
        Some((main, _)) => Some(
            main.trim_end_matches(".bare")
                .trim_end_matches(".git")
                .trim_end_matches('/')
                .rsplit('/')
                .next()?
                .into(),
        ),
        None => Some(root.file_name()?.to_string_lossy().into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worktrees_have_their_repository_s_name() {
        let project = |workspace: &str| {
            let mut summary = Summary::default();
            summary.workspace_root = workspace.into();
            Projects::default().of(&summary)
        };
        for workspace in [
            "/a/Shop/",
            "/a/shop/.claude/worktrees/fix/src",
            "C:\\a\\shop.worktrees\\fix",
            "/h/.codex/worktrees/1f/shop/src",
            "/h/conductor/workspaces/shop/oslo",
        ] {
            assert_eq!(project(workspace), "shop", "{workspace}");
        }
        assert_eq!(project(""), NO_PROJECT);
    }
}
