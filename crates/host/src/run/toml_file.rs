//! TOML files, as people type and save them.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::Table;

use super::input::read_text;

const MAX_MIB: u64 = 4;

pub fn read(path: &Path) -> Result<Table> {
    let text = read_text(path, MAX_MIB)?;
    text.parse::<Table>().map_err(|error| {
        let line = 1 + text.bytes().take(error.span().unwrap_or(0..0).start).filter(|&byte| byte == b'\n').count();
        anyhow!("line {line}: {}", error.message())
    })
}

/// Keys may be in any letter case.
pub fn fields<T: DeserializeOwned>(table: Table) -> Result<T> {
    let mut folded = Table::new();
    for (key, value) in table {
        let earlier = folded.insert(keyword(&key), value);
        ensure!(earlier.is_none(), "`{key}` is also spelled in another letter case");
    }
    folded.try_into().map_err(|error| anyhow!("{}", error.to_string().trim().replace('\n', " ")))
}

pub(super) fn keyword(text: &str) -> String {
    text.trim().to_lowercase().replace(['-', ' '], "_")
}
