//! The verdict in words, for someone who has never read the manual. The terminal and the page show the same ones.

mod fault;
mod section;
mod stages;

pub use section::{Section, inert};

use super::advice::Advice;
use super::view::Command;
use super::{Answer, Logits, NoiseFloor, Verdict};
use crate::words::{Escaped, counted, figure, percent, ranges};
use section::{Line, shortened};

/// Several times what `diagnose` sees at 4 bits.
const COARSE_FLOOR: f32 = 0.05;

/// Each is explained where a report uses it.
const TERMS: [(&str, &str); 6] = [
    ("noise", "the error that rounding alone causes, as it does in any healthy run"),
    ("baseline", "the known-good run that shows how much noise is normal"),
    ("replay", "to compute again with the model's own code, from the input that the run had"),
    ("logits", "the scores that the model gives to every possible next token"),
    ("step", "one call of the model; step 0 reads the prompt"),
    ("chunk", "a layer, or a group of layers, as the runtime numbers them"),
];

/// The verdict's word, and one sentence.
pub fn headline(verdict: &Verdict) -> (&'static str, String) {
    let (word, sentence) = match (&verdict.first, verdict.answer, verdict.view.command) {
        (Some(first), ..) => ("Diverged", fault::sentence(first)),
        (_, Answer::Match, _) if verdict.tolerance.is_some() => {
            ("Match", "every value that was compared is within the tolerance".into())
        }
        (_, Answer::Match, Command::Diff) => {
            ("Match", "no fault was found in comparing the run with the reference".into())
        }
        (_, Answer::Match, Command::Diagnose) => {
            ("Match", "no fault was found in checking the run against the model".into())
        }
        _ => ("Cannot tell", verdict.reasons.first().map_or("too little was checked".into(), |it| it.text.clone())),
    };
    (word, inert(sentence.trim_end_matches('.')) + ".")
}

/// What follows the headline. Lists are cut at `most` items.
pub fn sections(verdict: &Verdict, most: usize) -> Vec<Section> {
    let mut sections = vec![opening(verdict, most)];
    sections.extend(verdict.first.as_ref().map(|first| fault::evidence(verdict, first, most)));
    sections.extend([text(verdict, most), stages::section(verdict)]);
    sections.extend(verdict.advice.as_ref().map(advice));
    sections.push(details(verdict, most));

    let ours = sections.iter().flat_map(|section| &section.lines).filter(|line| !line.is_verbatim);
    let said = ours.fold(headline(verdict).1, |said, line| said + " " + &line.text);
    let mut terms = Section::new("Words used here", most);
    TERMS.iter().filter(|(term, _)| said.contains(term)).for_each(|(term, meaning)| terms.add(term, [meaning]));
    sections.into_iter().chain([terms]).filter(|section| !section.lines.is_empty()).collect()
}

fn opening(verdict: &Verdict, most: usize) -> Section {
    let mut section = Section::new("", most);
    if let Some(first) = &verdict.first {
        fault::add_cause(&mut section, first);
    }
    section.add("besides", verdict.reasons.iter().skip(1).map(|reason| &reason.text));
    let floor = verdict.noise_floor.as_ref().filter(|_| verdict.answer == Answer::Match);
    section.add("sensitivity", floor.map(|floor| sensitivity(verdict, floor)));
    let is_coarse = verdict.view.command == Command::Diff && floor.is_some_and(|floor| floor.typical > COARSE_FLOOR);
    section
        .add("sensitivity", is_coarse.then_some("`llmdump diagnose` sees far smaller faults, and needs no reference"));
    let tolerance = verdict.tolerance.map(|limit| match limit.is_exact() {
        true => "exact".into(),
        false => format!("atol {:e}, rtol {:e}", limit.atol, limit.rtol),
    });
    section.add("tolerance", tolerance);
    section.most = most.max(20);
    section.add("warning", verdict.warnings.iter().map(|warning| &warning.text));
    section
}

fn sensitivity(verdict: &Verdict, floor: &NoiseFloor) -> String {
    if floor.worst == 0.0 {
        return "most tokens are exactly equal in every layer, so no noise could hide a fault".into();
    }
    let mut rows = verdict.view.rows.iter().filter(|row| row.smallest_fault.is_some());
    let worst = rows.find(|row| row.chunk == floor.worst_chunk).map_or("the noisiest layer", |row| &row.label);
    format!(
        "a fault would have been seen if it changed what a layer adds to its input by {} or more ({} in {worst}); \
         noise can hide a smaller one",
        percent(floor.typical),
        percent(floor.worst)
    )
}

fn text(verdict: &Verdict, most: usize) -> Section {
    let mut section = Section::new("Text", most);
    let texts = verdict.view.texts.iter().filter(|(_, text)| !text.is_empty());
    texts.for_each(|(label, text)| section.add_verbatim(label, Some(quoted(text))));
    let fork = verdict.fork.map(|fork| {
        format!(
            "at position {} the run has token {} and the reference {}; nothing is compared from there on",
            fork.position, fork.run_token_id, fork.reference_token_id
        )
    });
    section.add("other token", fork);
    if let Some(Logits { top1_agreement, kl_mean, kl_max }) = verdict.logits {
        let other = if verdict.view.command == Command::Diff { "reference" } else { "model" };
        // Rounded down, so that 100% means all.
        let share = (top1_agreement * 100.0 + 1e-6).floor();
        let agreement = format!("the run and the {other} find the same token likeliest {share}% of the time");
        let [mean, most] = [kl_mean, kl_max].map(|kl| figure(kl as f32));
        let divergence = match kl_mean.is_finite() && kl_max.is_finite() {
            true => format!(
                "their probabilities differ by {mean} on average and {most} at most (KL divergence; 0 is equal)"
            ),
            false => "their probabilities are too far apart to measure".into(),
        };
        section.add("next token", [agreement, divergence]);
        let is_harmless = verdict.answer == Answer::Match && top1_agreement < 1.0;
        section.add(
            "next token",
            is_harmless.then_some("rounding and quantization change some choices without any fault"),
        );
    }
    section
}

/// Its lines have their own layout, and the options among them are for copying, so they stay whole.
fn advice(advice: &Advice) -> Section {
    let line = |text| Line { text: Escaped(text).to_string(), is_verbatim: true, ..Line::default() };
    Section { title: "Advice on quantization", lines: advice.text.iter().map(line).collect(), most: 0 }
}

fn details(verdict: &Verdict, most: usize) -> Section {
    let (mut section, compared) = (Section::new("Details", most.max(20)), &verdict.compared);
    let counts =
        [(compared.dump_count, "dumped tensor"), (compared.layer_count, "layer"), (compared.token_count, "token")];
    let [dumps, layers, tokens] = counts.map(|(count, noun)| counted(count, noun));
    section.add("compared", [format!("{dumps} over {layers} and {tokens}")]);
    section.add("note", verdict.notes.iter().map(|note| &note.text));
    let offer = "--save-description RUN/describe.toml writes this reading, to correct or to use in other commands";
    section.add("note", verdict.inferred.as_ref().map(|_| offer));
    section.most = most;
    section.add("unmatched", unmatched(verdict, most));
    section
}

/// Names that share their chunks and their reason share a line.
fn unmatched(verdict: &Verdict, most: usize) -> Vec<String> {
    /// Bounds the time, where there are very many.
    const LOOK_BACK: usize = 25;
    let mut groups: Vec<(&[u64], &str, Vec<String>)> = Vec::new();
    for entry in &verdict.unmatched {
        let (chunks, reason, name) = (&*entry.chunks, &*entry.reason.text, format!("`{}`", entry.name));
        match groups.iter_mut().rev().take(LOOK_BACK).find(|group| (group.0, group.1) == (chunks, reason)) {
            Some(group) => group.2.push(name),
            None => groups.push((chunks, reason, vec![name])),
        }
    }
    let line = |(chunks, reason, names): (&[u64], &str, Vec<String>)| {
        let chunks = numbered("chunk", chunks.iter().copied()).map(|chunks| format!(" in {chunks}"));
        format!("{reason}: {}{}", shortened(names, most, "").join(", "), chunks.unwrap_or_default())
    };
    groups.into_iter().map(line).collect()
}

fn numbered(noun: &str, numbers: impl ExactSizeIterator<Item = u64>) -> Option<String> {
    let plural = if numbers.len() == 1 { "" } else { "s" };
    (numbers.len() > 0).then(|| format!("{noun}{plural} {}", ranges(numbers)))
}

/// The quotes show a token's spaces.
pub fn quoted(text: &str) -> String {
    format!("\"{text}\"")
}
