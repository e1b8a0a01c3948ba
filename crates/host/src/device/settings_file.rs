//! The file that `LLMDUMP_PROPS` names.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use llmdump::__private::{read_properties, to_utf8};
use llmdump::settings::Key;

/// Settings with their values. An empty value is one that is not set.
pub type Values = Vec<(Key, String)>;

/// Past the library's limit, so that its parser is the one to refuse.
const READ_LIMIT: u64 = 2 << 20;

/// The file's bytes, and every setting. A missing file sets nothing.
fn load(path: &Path) -> Result<(Vec<u8>, Values)> {
    let mut bytes = Vec::new();
    let read = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(0),
        opened => opened.and_then(|file| file.take(READ_LIMIT).read_to_end(&mut bytes)),
    };
    let found = read.map_err(Into::into).and_then(|_| parse(&bytes));
    let found = found.with_context(|| format!("cannot read {}", path.display()))?;
    Ok((bytes, in_force(&found)))
}

/// Every setting, as the last of `lines` that names it has it.
fn in_force(lines: &Values) -> Values {
    let last = |key: Key| lines.iter().rfind(|line| line.0 == key).map(|line| line.1.clone()).unwrap_or_default();
    Key::ALL.iter().map(|&key| (key, last(key))).collect()
}

fn parse(text: &[u8]) -> Result<Values> {
    let mut found = Vec::new();
    read_properties(&mut text.iter().copied(), &mut |key, value| {
        found.push((key, String::from_utf8_lossy(value).into()))
    })?;
    Ok(found)
}

pub fn read(path: &Path) -> Result<Values> {
    Ok(load(path)?.1)
}

/// Keeps every line but those of the settings that change.
pub fn write(path: &Path, changes: &Values) -> Result<()> {
    let (old, before) = load(path)?;
    let old = to_utf8(&old);
    let newline = ["\r\n", "\r"].into_iter().find(|end| memchr::memmem::find(&old, end.as_bytes()).is_some());
    let newline = newline.unwrap_or("\n").as_bytes();

    let mut new = Vec::new();
    for line in old.chunk_by(|&byte, &next| !(byte == b'\n' || byte == b'\r' && next != b'\n')) {
        if !parse(line)?.iter().any(|(key, _)| changes.iter().any(|change| change.0 == *key)) {
            new.extend(line);
        }
    }
    if new.last().is_some_and(|last| !b"\r\n".contains(last)) {
        new.extend(newline);
    }
    for change in changes.iter().filter(|(_, value)| !value.is_empty()) {
        new.extend(line_for(change)?.bytes().chain(newline.iter().copied()));
    }
    ensure!(
        in_force(&parse(&new)?) == in_force(&[before, changes.clone()].concat()),
        "{} has bytes that are not text, so editing it would change other settings; remove them",
        path.display()
    );
    replace(path, &new).with_context(|| format!("cannot write {}", path.display()))
}

/// The plainest line that reads back as `setting`.
fn line_for(setting: &(Key, String)) -> Result<String> {
    let (name, value) = (setting.0.property(), &setting.1);
    let mut lines = ["", "\"", "'"].into_iter().map(|quote| format!("{name}={quote}{value}{quote}"));
    lines
        .find(|line| parse(line.as_bytes()).is_ok_and(|read| read.first() == Some(setting)))
        .with_context(|| format!("a settings file cannot hold `{value}`, for its mix of quotes"))
}

/// In one step, since a running process may read the file at any moment.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    // A new file takes its rights from the umask, and a link keeps pointing at the file.
    File::options().create(true).append(true).open(path)?;
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(content)?;
    fs::set_permissions(file.path(), metadata.permissions())?;
    file.persist(&path)?;
    Ok(())
}
