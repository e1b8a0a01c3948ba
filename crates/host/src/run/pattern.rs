//! A description's `[[file]]` table, which says which dumps another tool's files are.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use llmdump::{Kind, Position};
use regex_lite::Regex;
use serde::Deserialize;

use super::toml_file::keyword;

const MAX_PATH_BYTES: usize = 1024;
const MAX_PLACEHOLDERS: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    path: String,
    kind: Option<String>,
    name: Option<String>,
    step: Option<u64>,
    chunk: Option<u64>,
    step_offset: Option<i64>,
    chunk_offset: Option<i64>,
    #[serde(default)]
    optional: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Placeholder {
    Step,
    Chunk,
    Name,
}

/// A step or a chunk, where the path has none, and what is added to it.
#[derive(Clone, Copy)]
struct Number {
    fixed: u64,
    offset: i64,
}

pub struct Pattern {
    /// With `/` between its parts.
    pub path: String,
    pub is_optional: bool,
    regex: Regex,
    /// One for each group of `regex`.
    placeholders: Vec<Placeholder>,
    kind: Kind,
    name: String,
    step: Number,
    chunk: Number,
}

pub fn kind(name: &str) -> Result<Kind> {
    let kind = Kind::ALL.iter().copied().find(|kind| kind.name() == keyword(name));
    kind.with_context(|| format!("kind `{name}` is not prompt, inputs, chunk_output, cache or response"))
}

impl Pattern {
    pub fn new(fields: Fields) -> Result<Self> {
        let path = fields.path.trim().replace('\\', "/");
        let path = path.trim_start_matches("./").to_owned();
        ensure!(path.len() <= MAX_PATH_BYTES, "path is over the limit of {MAX_PATH_BYTES} bytes");
        ensure!(
            path.split('/').all(|part| !matches!(part, "" | "." | "..")),
            "path `{path}` must lead from the run's folder down to a file"
        );
        let (regex, placeholders) = compile(&path).with_context(|| format!("path `{path}`"))?;
        let has = |placeholder| placeholders.contains(&placeholder);
        let kind = match fields.kind {
            Some(name) => kind(&name)?,
            None if has(Placeholder::Chunk) || fields.chunk.is_some() => Kind::ChunkOutput,
            None => bail!("it needs a kind: prompt, inputs, chunk_output, cache or response"),
        };
        let name = fields.name.map_or("{name}".into(), |name| name.trim().to_owned());
        ensure!(
            !name.is_empty() && (has(Placeholder::Name) || !name.contains("{name}")),
            "it needs a name, such as name = \"output\", or `{{name}}` in its path"
        );
        let number = |key, placeholder, fixed: Option<u64>, offset: Option<i64>| {
            ensure!(fixed.is_none() || !has(placeholder), "give either {key}, or `{{{key}}}` in the path");
            Ok(Number { fixed: fixed.unwrap_or(0), offset: offset.unwrap_or(0) })
        };
        let step = number("step", Placeholder::Step, fields.step, fields.step_offset)?;
        let chunk = number("chunk", Placeholder::Chunk, fields.chunk, fields.chunk_offset)?;
        Ok(Self { path, is_optional: fields.optional, regex, placeholders, kind, name, step, chunk })
    }

    /// How many folders lie above the files that it matches.
    pub fn depth(&self) -> usize {
        self.path.matches('/').count()
    }

    /// The dump that `file` is. One whose number an offset takes below 0 is left to other patterns.
    pub fn dump_of(&self, file: &str) -> Result<Option<(Kind, Position, String)>> {
        let Some(captures) = self.regex.captures(file) else { return Ok(None) };
        let captured = |wanted| {
            let groups = (1..).zip(&self.placeholders).filter(move |(_, placeholder)| **placeholder == wanted);
            groups.map(|(group, _)| &captures[group])
        };
        for digits in captured(Placeholder::Step).chain(captured(Placeholder::Chunk)) {
            // No description could name a larger one.
            ensure!(digits.parse::<i64>().is_ok(), "{digits} is too large for a step or a chunk; match it with `*`");
        }
        let number = |placeholder, Number { fixed, offset }| {
            let mut found = captured(placeholder).filter_map(|digits| digits.parse::<u64>().ok());
            let first = found.next().unwrap_or(fixed);
            first.checked_add_signed(offset).filter(|_| found.all(|other| other == first))
        };
        let numbers = number(Placeholder::Step, self.step).zip(number(Placeholder::Chunk, self.chunk));
        let name = captured(Placeholder::Name).next().unwrap_or_default();
        let is_one_name = captured(Placeholder::Name).all(|other| other == name);
        let position = numbers.filter(|_| is_one_name).map(|(step, chunk)| Position { sequence: 0, step, chunk });
        Ok(position.map(|position| (self.kind, position, self.name.replace("{name}", name))))
    }

    /// The few of `files` that it comes closest to. Of those that differ only in their numbers, the first.
    pub fn nearest<'a>(&self, files: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        const SHOWN: usize = 3;
        /// Bounds the time, which grows with both lengths.
        const MAX_WEIGHED: usize = 5000;
        let digits = Regex::new(r"(?i)[0-9]+|\{ *(step|chunk) *\}").expect("it is a regular expression");
        let outline = |path: &str| digits.replace_all(path, "0").to_lowercase().chars().take(200).collect::<String>();
        let (wanted, mut outlines) = (outline(&self.path), BTreeMap::new());
        for file in files {
            if outlines.len() < MAX_WEIGHED {
                outlines.entry(outline(file)).or_insert(file);
            }
        }
        let mut ranked: Vec<_> = outlines.iter().map(|(it, file)| (strsim::levenshtein(it, &wanted), *file)).collect();
        ranked.sort_unstable();
        ranked.into_iter().take(SHOWN).map(|(_, file)| file).collect()
    }
}

fn compile(path: &str) -> Result<(Regex, Vec<Placeholder>)> {
    let (mut regex, mut placeholders, mut rest) = (String::from("^"), Vec::new(), path);
    while let Some(at) = rest.find(['{', '*']) {
        regex += &regex_lite::escape(&rest[..at]);
        if let Some(after) = rest[at..].strip_prefix('*') {
            ensure!(!after.starts_with('*'), "`**` is not known; write `*/` for each folder");
            // It takes as little as it can, so that a number after it keeps all its digits.
            regex += "[^/]*?";
            rest = after;
            continue;
        }
        let (word, after) = rest[at + 1..].split_once('}').context("a `{` is never closed")?;
        let placeholder = match keyword(word).as_str() {
            "step" => Placeholder::Step,
            "chunk" => Placeholder::Chunk,
            "name" => Placeholder::Name,
            _ => bail!("`{{{word}}}` is not {{step}}, {{chunk}} or {{name}}"),
        };
        ensure!(!after.starts_with('{'), "nothing shows where `{{{word}}}` ends and the next begins");
        regex += if placeholder == Placeholder::Name { "([^/]+?)" } else { "([0-9]+)" };
        placeholders.push(placeholder);
        rest = after;
    }
    ensure!(placeholders.len() <= MAX_PLACEHOLDERS, "it is over the limit of {MAX_PLACEHOLDERS} placeholders");
    Ok((Regex::new(&format!("{regex}{}$", regex_lite::escape(rest)))?, placeholders))
}
