//! Everything that is printed passes through here, so that stored text cannot drive the terminal.

mod table;
mod watcher;

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use sessionlog::permissions::Verdict;

pub(crate) use self::table::{Cell, Table};
use self::text::harmless;
pub(crate) use self::watcher::Watcher;
pub(crate) use crate::view::text;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const ACCENT: Style = AnsiColor::Cyan.on_default();

pub(crate) fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Allow => GOOD,
        Verdict::Deny => BAD,
        _ => WARN,
    }
}

/// How wide lines may be in a pipe or a file.
const DEFAULT_COLUMNS: usize = 200;

/// Standard output, below the buffer.
struct Pipe {
    stdout: Stdout,
    may_close: bool,
}

impl Pipe {
    fn forgive<T>(&self, result: io::Result<T>, instead: T) -> io::Result<T> {
        match result {
            Err(error) if self.may_close && error.kind() == io::ErrorKind::BrokenPipe => Ok(instead),
            result => result,
        }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.stdout.write(bytes);
        self.forgive(written, bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let flushed = self.stdout.flush();
        self.forgive(flushed, ())
    }
}

/// Standard output.
pub(crate) struct Out {
    writer: BufWriter<Pipe>,
    has_color: bool,
    columns: usize,
}

impl Out {
    pub(crate) fn new() -> Self {
        let size = console::Term::stdout().size_checked();
        Self {
            writer: BufWriter::with_capacity(64 << 10, Pipe { stdout: io::stdout(), may_close: false }),
            has_color: console::colors_enabled(),
            columns: size.map_or(DEFAULT_COLUMNS, |(_, columns)| columns.into()),
        }
    }

    /// From now on a closed pipe discards the output, and does not end the command.
    pub(crate) fn outlive_reader(&mut self) {
        self.writer.get_mut().may_close = true;
    }

    pub(crate) fn columns(&self) -> usize {
        self.columns
    }

    /// Prints text for people, without ending the line.
    pub(crate) fn paint(&mut self, style: Style, text: impl Display) -> io::Result<()> {
        let style = if self.has_color { style } else { PLAIN };
        write!(self.writer, "{style}{}{style:#}", harmless(&text.to_string()))
    }

    pub(crate) fn line(&mut self, text: impl Display) -> io::Result<()> {
        self.paint(PLAIN, format_args!("{text}\n"))
    }

    /// Prints a label and its value, which may have several lines. An empty value prints nothing.
    pub(crate) fn field(&mut self, label: &str, value: impl Display) -> io::Result<()> {
        for (index, line) in value.to_string().lines().enumerate() {
            self.paint(DIM, format_args!("{:<12} ", if index == 0 { label } else { "" }))?;
            self.line(line)?;
        }
        Ok(())
    }

    /// Starts a section after a blank line.
    pub(crate) fn heading(&mut self, text: impl Display) -> io::Result<()> {
        self.line("")?;
        self.paint(BOLD, text)?;
        self.line("")
    }

    /// Prints one line for programs.
    pub(crate) fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut self.writer, OneLine))?;
        writeln!(self.writer)
    }

    /// For output that has a format, and so an escaping, of its own.
    pub(crate) fn raw(&mut self) -> &mut impl Write {
        &mut self.writer
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Keeps embedded JSON on the line. It has its own layout, and a line break in valid JSON can only be layout.
struct OneLine;

impl serde_json::ser::Formatter for OneLine {
    fn write_raw_fragment<W: Write + ?Sized>(&mut self, writer: &mut W, json: &str) -> io::Result<()> {
        writer.write_all(json.replace(['\n', '\r'], " ").as_bytes())
    }
}

/// Prints a line on standard error. If that is closed there is nobody left to tell.
pub(crate) fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", harmless(&text.to_string()));
}

pub(crate) fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Like standard error itself, the form of errors belongs to the whole process.
static JSON_ERRORS: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_json_errors(is_json: bool) {
    JSON_ERRORS.store(is_json, Ordering::Relaxed);
}

/// Prints an error on standard error: with `--json`, as one line of JSON.
pub(crate) fn error(kind: &str, message: &str) {
    if JSON_ERRORS.load(Ordering::Relaxed) {
        // Made harmless before it is quoted, so that the line stays valid JSON.
        note(serde_json::json!({"kind": kind, "message": harmless(message)}));
    } else {
        note(format_args!("error: {message}"));
    }
}

/// Shows what the engine logs as an error: something that the user must act on, though the call went on.
pub(crate) fn show_engine_errors() {
    struct Shown;

    impl log::Log for Shown {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target() == "sessionlog"
        }

        fn log(&self, record: &log::Record<'_>) {
            if self.enabled(record.metadata()) {
                warn(record.args());
            }
        }

        fn flush(&self) {}
    }

    // A program that embeds the command may have a logger of its own.
    if log::set_logger(&Shown).is_ok() {
        log::set_max_level(log::LevelFilter::Error);
    }
}
