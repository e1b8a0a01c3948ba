//! The report for a terminal.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};

use super::{Answer, Fault, Verdict};
use crate::words::{Escaped, counted, percent, ranges};

/// Of lines, and of names in a line. The page and the JSON have them all.
const MAX_UNMATCHED: usize = 5;

/// The verdict's word and the rest of its line.
pub fn headline(report: &Verdict) -> (&'static str, String) {
    match (&report.first, report.answer) {
        (Some(first), _) => ("Diverged", format!(" at {}", place(first))),
        (None, Answer::Match) => ("Match", ": no fault found".to_owned()),
        (None, _) => {
            ("Cannot tell", report.reasons.first().map(|reason| format!(": {}", reason.text)).unwrap_or_default())
        }
    }
}

fn place(first: &Fault) -> String {
    let chunk = first.chunk.map(|chunk| match first.layers {
        Some((from, to)) if from != to => format!("chunk {chunk} (layers {from}-{to}), "),
        _ => format!("chunk {chunk}, "),
    });
    let cache = if first.kind == llmdump::Kind::Cache.name() { "cache " } else { "" };
    format!("step {}, {}{cache}`{}`", first.step, chunk.unwrap_or_default(), first.name)
}

fn numbered(noun: &str, numbers: impl ExactSizeIterator<Item = u64>) -> Option<String> {
    let plural = if numbers.len() == 1 { "" } else { "s" };
    (numbers.len() > 0).then(|| format!("{noun}{plural} {}", ranges(numbers)))
}

fn extent(first: &Fault) -> Option<String> {
    let heads = numbered("head", first.heads.iter().map(|head| u64::from(*head))).map(|heads| heads + ", ");
    Some(heads.unwrap_or_default() + &numbered("position", first.positions.iter().copied())?)
}

/// What follows the headline, as labels and their text.
pub fn details(report: &Verdict) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    let mut add = |label, text: Option<String>| lines.extend(text.map(|text| (label, text)));
    if let Some(first) = &report.first {
        add("where", extent(first));
        add(
            "source",
            first.context.as_ref().map(|at| format!("{}:{} in {} ({})", at.file, at.line, at.function, at.path)),
        );
        add("likely cause", first.cause.as_ref().map(|cause| cause.text.clone()));
        first.evidence.iter().for_each(|line| add("evidence", Some(line.clone())));
    }
    for alike in report.also.chunk_by(|a, b| extent(a) == extent(b)) {
        let names: Vec<String> = alike.iter().map(|other| format!("`{}`", other.name)).collect();
        add("then", Some(names.join(", ") + &extent(&alike[0]).map(|at| format!(" at {at}")).unwrap_or_default()));
    }
    report.reasons.iter().skip(1).for_each(|reason| add("also", Some(reason.text.clone())));
    add(
        "noise floor",
        report.noise_floor.as_ref().map(|floor| {
            if floor.worst == 0.0 {
                return "none: the median token of every layer is exact".to_owned();
            }
            let worst = floor.worst_chunk.map(|chunk| format!(" ({} in chunk {chunk})", percent(floor.worst)));
            format!(
                "a fault that changes a layer's update by less than {}{} could have gone unseen",
                percent(floor.typical),
                worst.unwrap_or_default()
            )
        }),
    );
    add(
        "tolerance",
        report.tolerance.map(|limit| {
            if limit.is_exact() { "exact".into() } else { format!("atol {:e}, rtol {:e}", limit.atol, limit.rtol) }
        }),
    );
    let compared = &report.compared;
    add(
        "compared",
        Some(format!(
            "{} over {} and {}",
            counted(compared.dump_count, "dump"),
            counted(compared.layer_count, "layer output"),
            counted(compared.token_count, "token")
        )),
    );
    add(
        "stopped",
        report.fork.map(|fork| {
            format!(
                "at position {} (step {}), where the tokens fork: {} in the run, {} in the reference",
                fork.position, fork.step, fork.run_token_id, fork.reference_token_id
            )
        }),
    );
    report.notes.iter().for_each(|note| add("aligned", Some(note.text.clone())));
    report.warnings.iter().for_each(|warning| add("warning", Some(warning.text.clone())));
    lines
}

/// Names that share their chunks and their reason share a line.
pub fn unmatched(report: &Verdict, most_names: usize) -> Vec<String> {
    let mut groups: Vec<(Option<String>, &str, Vec<String>)> = Vec::new();
    for entry in &report.unmatched {
        let (chunks, name) = (numbered("chunk", entry.chunks.iter().copied()), format!("`{}`", entry.name));
        match groups
            .iter_mut()
            .rev()
            .take(MAX_UNMATCHED * MAX_UNMATCHED)
            .find(|group| group.0 == chunks && group.1 == entry.reason.text)
        {
            Some(group) => group.2.push(name),
            None => groups.push((chunks, &entry.reason.text, vec![name])),
        }
    }
    let line = |(chunks, reason, mut names): (Option<String>, &str, Vec<String>)| {
        shorten(&mut names, most_names, "");
        format!("{reason}: {}{}", names.join(", "), chunks.map(|chunks| format!(" in {chunks}")).unwrap_or_default())
    };
    groups.into_iter().map(line).collect()
}

fn shorten(items: &mut Vec<String>, most: usize, suffix: &str) {
    if items.len() > most {
        let more = format!("and {} more{suffix}", items.len() - (most - 1));
        items.splice(most - 1.., [more]);
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colour = match self.answer {
            Answer::Match => AnsiColor::Green,
            Answer::Diverged => AnsiColor::Red,
            Answer::Inconclusive => AnsiColor::Yellow,
        };
        let [answer, warning] = [colour, AnsiColor::Yellow].map(|colour| colour.on_default().bold());
        let styles = [answer, warning, Style::new().bold(), Style::new().dimmed()];
        let [answer, warning, strong, faint] = if f.alternate() { styles } else { Default::default() };
        let (word, rest) = headline(self);
        writeln!(f, "{answer}{word}{answer:#}{strong}{}{strong:#}", Escaped(rest))?;
        let mut unmatched = unmatched(self, MAX_UNMATCHED);
        shorten(&mut unmatched, MAX_UNMATCHED, ", which --json and --html list");
        let mut last_label = "";
        for (label, text) in details(self).into_iter().chain(unmatched.into_iter().map(|line| ("unmatched", line))) {
            let style = if label == "warning" { warning } else { faint };
            writeln!(f, "  {style}{:13}{style:#}{}", if label == last_label { "" } else { label }, Escaped(text))?;
            last_label = label;
        }
        Ok(())
    }
}
