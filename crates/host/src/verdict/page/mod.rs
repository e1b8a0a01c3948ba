//! The report as one page that needs no network.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{Verdict, text};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// Every version's page has this near its start.
const MARK: &[u8] = b"<title>llmdump diff</title>";

/// Comparing again replaces the page, but a slip of the hand must not cost another file.
pub fn check_page_target(path: &Path) -> Result<()> {
    let Ok(existing) = path.symlink_metadata() else { return Ok(()) };
    let mut start = Vec::new();
    let was_read =
        existing.is_file() && File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start)).is_ok();
    ensure!(
        was_read && (start.is_empty() || memchr::memmem::find(&start, MARK).is_some()),
        "{} exists and is not a page of `llmdump diff`; choose another --html",
        path.display()
    );
    Ok(())
}

impl Verdict {
    /// Writes the page for its owner only. It may replace an earlier page, but no other file.
    pub fn write_page(&self, path: &Path) -> Result<()> {
        check_page_target(path)?;
        let text = json!({
            "headline": text::headline(self),
            "details": text::details(self),
            "unmatched": text::unmatched(self, usize::MAX),
        });
        let data = json!({"report": {"verdict": self.answer, "first": self.first}, "text": text});
        // Nothing can end or confuse a script element without a `<`, and JSON has that only inside strings.
        let data = data.to_string().replace('<', "\\u003c");
        let page = PAGE.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", SCRIPT).replace("/*DATA*/", &data);
        replace_privately(path, &page).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// The page holds the prompt's tokens, and a temporary file is for its owner only.
fn replace_privately(path: &Path, page: &str) -> Result<()> {
    let mut file = NamedTempFile::with_prefix_in(".llmdump-partial-", path.parent().unwrap_or(path))?;
    file.write_all(page.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
