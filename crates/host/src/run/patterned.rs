//! Another tool's folder, read as a plain tree through a description's patterns.

use std::fmt::{self, Display};
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::catalog::{Catalog, Ending, Format};
use super::pattern::Pattern;
use super::plain::PlainTree;

/// The error for a pattern that matches no file.
#[derive(Debug)]
pub struct NoMatch(String);

impl Display for NoMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoMatch {}

pub fn open(path: &Path, patterns: &[Pattern]) -> Result<(Catalog, PlainTree)> {
    // A little deeper than any pattern, so that a forgotten folder shows among the nearest names.
    let depth = patterns.iter().map(Pattern::depth).max().unwrap_or(0) + 2;
    let (mut tree, files) = PlainTree::list(path, &[""], depth)?;
    let (mut catalog, mut matched) = (Catalog::new(Format::PlainTree, Ending::Unknown), vec![false; patterns.len()]);
    for (file, bytes) in &files {
        let mut first = None;
        for (number, (pattern, matched)) in (1..).zip(patterns.iter().zip(&mut matched)) {
            if first.is_none() {
                first = pattern.dump_of(file).with_context(|| format!("[[file]] {number} matches the file {file}"))?;
                *matched |= first.is_some();
            } else if !*matched {
                *matched = pattern.dump_of(file).is_ok_and(|dump| dump.is_some());
            }
        }
        if let Some((kind, position, name)) = first {
            tree.add_as(file, kind, position, &name, &mut catalog).with_context(|| file.to_string())?;
            catalog.count_file(*bytes);
        }
    }
    let is_missed = |at: &usize| !matched[*at] && (!patterns[*at].is_optional || catalog.dumps.is_empty());
    if let Some(at) = (0..patterns.len()).find(is_missed) {
        let nearest = match patterns[at].nearest(files.iter().map(|(file, _)| &**file)) {
            names if names.is_empty() => "the folder has no files".to_owned(),
            names => format!("the nearest names are {}", names.join(", ")),
        };
        bail!(NoMatch(format!("[[file]] {}, `{}`, matches no file; {nearest}", at + 1, patterns[at].path)));
    }
    catalog.sort_as_made();
    let mut places: Vec<_> = catalog.dumps.iter().map(|it| ((it.step, it.chunk, it.kind, it.name_id), it)).collect();
    places.sort_by_key(|(place, _)| *place);
    if let Some([(_, first), (_, second)]) = places.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let address = super::address::Place::named(first, catalog.name(first)).path;
        let [first, second] = [first, second].map(|dump| tree.paths_of(dump).0);
        bail!("{first} and {second} would both be {address}; narrow the [[file]] that matches them");
    }
    Ok((catalog, tree))
}
