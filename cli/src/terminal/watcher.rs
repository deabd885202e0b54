//! Shows the progress, warnings and failures of long work.

use std::ops::ControlFlow;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use sessionlog_audit::{Error, Observer, Progress};

use super::warn;
use crate::failure::{Failure, Result, Status};

/// Work that is over sooner than this shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(200);

/// Reports a file or session that fails, and lets the work go on with the others.
pub(crate) struct Watcher {
    /// It draws only on a terminal.
    bar: ProgressBar,
    status: Status,
}

type Answer<T> = sessionlog_audit::Result<T>;

impl Watcher {
    /// Runs `work`, and gives its answer with the worst status of the failures on the way.
    pub(crate) fn over_sessions<T>(work: impl FnOnce(&mut Self) -> Answer<T>) -> Result<(T, Status)> {
        Self::run(bar("{spinner} reading {wide_bar} {pos}/{len} sessions"), work)
    }

    pub(crate) fn over_bytes<T>(
        doing: &str,
        work: impl FnOnce(&mut Self) -> Answer<T>,
    ) -> Result<(T, Status)> {
        Self::run(bar(&format!("{{spinner}} {doing} {{wide_bar}} {{bytes}}/{{total_bytes}}")), work)
    }

    /// For work that prints as it goes, which a bar would get in the way of.
    pub(crate) fn quiet<T>(work: impl FnOnce(&mut Self) -> Answer<T>) -> Result<(T, Status)> {
        Self::run(ProgressBar::hidden(), work)
    }

    fn run<T>(bar: ProgressBar, work: impl FnOnce(&mut Self) -> Answer<T>) -> Result<(T, Status)> {
        let mut watcher = Self { bar, status: Status::Success };
        let answer = work(&mut watcher);
        watcher.bar.finish_and_clear();
        Ok((answer?, watcher.status))
    }
}

fn bar(template: &str) -> ProgressBar {
    ProgressBar::no_length()
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

impl Observer for Watcher {
    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        if !self.bar.is_hidden() && self.bar.elapsed() > BAR_DELAY {
            if progress.total == 0 {
                self.bar.tick();
            } else if self.bar.length() != Some(progress.total) {
                self.bar.set_length(progress.total);
            }
            self.bar.set_position(progress.done);
        }
        ControlFlow::Continue(())
    }

    fn warning(&mut self, text: &str) {
        self.bar.suspend(|| warn(text));
    }

    fn failure(&mut self, error: Error) -> Answer<()> {
        self.status = self.status.max(self.bar.suspend(|| Failure::from(error).report()));
        Ok(())
    }
}
