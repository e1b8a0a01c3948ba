//! Output: colour, progress, and text that cannot be trusted.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use llmdump_host::progress::{self, Progress, Unit};
use llmdump_host::words::steers_terminal;
pub use llmdump_host::words::{Escaped, counted};

// Use as `write!(out, "{BAD}text{BAD:#}")`.
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

/// Holds the bars, so that they make way for a message.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Buffered standard output, which drops colour in a pipe and under `NO_COLOR`. Flush it, to see errors.
pub fn stdout() -> impl Write {
    BufWriter::new(anstream::stdout().lock())
}

/// Prints one JSON document.
pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut out, InertJson))?;
    writeln!(out)?;
    out.flush()
}

/// JSON escapes only the C0 controls, but terminals also act on others.
struct InertJson;

impl serde_json::ser::Formatter for InertJson {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, mut text: &str) -> io::Result<()> {
        while let Some((at, control)) = text.char_indices().find(|&(_, c)| steers_terminal(c)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(control))?;
            text = &text[at + control.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}

/// Reports on standard error. Like `warn` and `note`, it escapes the whole message.
pub fn error(message: impl Display) {
    report(BAD, "error", &message);
}

pub fn warn(message: impl Display) {
    report(WARNING, "warning", &message);
}

pub fn note(message: impl Display) {
    report(STRONG, "note", &message);
}

fn report(style: Style, label: &str, message: &dyn Display) {
    // With standard error gone there is nobody left to tell.
    let _ = BARS.suspend(|| writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", Escaped(message)));
}

/// Shows the host library's notes, warnings and progress on standard error.
pub fn listen() {
    struct Messages;
    impl log::Log for Messages {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with("llmdump_host")
        }

        fn log(&self, record: &log::Record<'_>) {
            match record.level() {
                _ if !self.enabled(record.metadata()) => {}
                log::Level::Info => note(record.args()),
                _ => warn(record.args()),
            }
        }

        fn flush(&self) {}
    }
    if log::set_logger(&Messages).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
    progress::watch(bar);
}

/// It is no error if whoever read our output has gone, as `head` does.
pub fn ignore_closed_pipe(written: anyhow::Result<()>) -> anyhow::Result<()> {
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    written.or_else(|error| if error.downcast_ref().is_some_and(is_closed) { Ok(()) } else { Err(error) })
}

/// A bar on standard error, if that is a terminal. It is cleared when dropped.
fn bar(label: &'static str, length: u64, unit: Unit) -> Progress {
    let style = ProgressStyle::with_template(match unit {
        Unit::Items => "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left",
        Unit::Bytes => "{msg} {wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left",
    });
    let bar = BARS.add(ProgressBar::new(length)).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let bar = bar.with_message(label).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    Box::new(move |amount| bar.inc(amount))
}

/// Indented rows in aligned columns. The cells are escaped.
pub fn write_table<const N: usize>(out: &mut dyn Write, rows: &[[String; N]]) -> io::Result<()> {
    /// One very long cell should not push every row's next one out of sight.
    const MAX_WIDTH: usize = 80;
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| Escaped(cell).to_string())).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(MAX_WIDTH);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        let line: String = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
