//! TOML files, as people type and save them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use llmdump::__private::to_utf8;
use serde::de::DeserializeOwned;
use toml::Table;

use super::input::explain;

const MAX_BYTES: u64 = 4 << 20;

/// The file may be UTF-8, or UTF-16 with a byte order mark.
pub fn read(path: &Path) -> Result<Table> {
    let mut bytes = Vec::new();
    File::open(path).map_err(explain)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of 4 MiB");
    let text = String::from_utf8_lossy(&to_utf8(&bytes)).into_owned();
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
