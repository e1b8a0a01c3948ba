//! Picking dumps out of a run.

use anyhow::{Result, bail, ensure};
use llmdump::__private::{Names, Ranges};
use llmdump::Form;

use super::{Dump, Run};

/// The same filters as the settings of those names.
#[derive(Default)]
pub struct Filter {
    /// Only these steps.
    pub steps: Option<Ranges>,
    /// Only these chunks.
    pub chunks: Option<Ranges>,
    /// Only these names.
    pub names: Option<Names>,
}

impl Filter {
    /// Whether any filter is set.
    pub fn is_given(&self) -> bool {
        self.steps.is_some() || self.chunks.is_some() || self.names.is_some()
    }

    /// A filter on steps or chunks leaves out the dumps that have none.
    pub fn apply(&self, run: &Run, dumps: &mut Vec<&Dump>) {
        let names: Option<Vec<_>> =
            self.names.as_ref().map(|names| run.catalog().names().map(|name| names.contains(name)).collect());
        dumps.retain(|dump| {
            self.steps.as_ref().is_none_or(|steps| dump.kind.has_step() && steps.contains(dump.step))
                && self.chunks.as_ref().is_none_or(|chunks| dump.kind.has_chunk() && chunks.contains(dump.chunk))
                && names.as_ref().is_none_or(|names| names[dump.name_id as usize])
        });
    }
}

/// Those of `dumps` that `wanted` names, by path, by the end of a path or by name, with or without an extension.
pub fn matching<'a>(run: &Run, dumps: &[&'a Dump], wanted: &str) -> Vec<&'a Dump> {
    let with = |path: &str, forms: &[Form]| -> Vec<&Dump> {
        let ends_in =
            |text: &str, end: &str| text.strip_suffix(end).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'));
        let possible: Vec<_> = run.catalog().names().map(|name| ends_in(path, name)).collect();
        let possible =
            dumps.iter().copied().filter(|dump| possible[dump.name_id as usize] && forms.contains(&dump.form));
        possible.filter(|dump| run.address_ends_in(dump, path)).collect()
    };
    let found = with(wanted, Form::ALL);
    match wanted.rsplit_once('.').filter(|_| found.is_empty()) {
        Some((path, "txt")) => with(path, &[Form::Text, Form::Number, Form::List]),
        Some((path, "npy" | "npz")) => with(path, &[Form::Tensor]),
        Some((path, "bin" | "raw")) => Some(with(path, &[Form::Bytes]))
            .filter(|raw| !raw.is_empty())
            .unwrap_or_else(|| with(path, &[Form::Tensor])),
        _ => found,
    }
}

/// Fails unless `found` is one dump, which a recording may hold more than once.
pub fn require_one(run: &Run, found: &[&Dump], wanted: &str) -> Result<()> {
    let path = run.path().display();
    let Some(first) = found.first() else { bail!("{path} has no dump `{wanted}`; `llmdump ls -l {path}` lists them") };
    let Some(other) = found.iter().rfind(|dump| dump.slot() != first.slot()) else { return Ok(()) };
    let (first, other) = (run.address(first), run.address(other));
    ensure!(first != other, "`{wanted}` was dumped in more than one form; add .npy, .bin or .txt");
    bail!("`{wanted}` matches {} dumps, from {first} to {other}; give a whole path, or --step and --chunk", found.len())
}
