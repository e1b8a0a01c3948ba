//! The report for a terminal.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};

use super::{Answer, Verdict, wording};

/// Of lines under one label, and of names in a line.
const MAX_LISTED: usize = 6;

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
        let (word, sentence) = wording::headline(self);
        writeln!(f, "{answer}{word}{answer:#}{strong}: {sentence}{strong:#}")?;
        for section in wording::sections(self, MAX_LISTED) {
            if !section.title.is_empty() {
                writeln!(f, "\n{strong}{}{strong:#}", section.title)?;
            }
            let width = section
                .lines
                .iter()
                .map(|line| line.label.chars().count())
                .filter(|width| *width > 0)
                .map(|width| width.max(11) + 2)
                .max()
                .unwrap_or(0);
            let mut last_label = "";
            for line in &section.lines {
                let style = if line.label == "warning" { warning } else { faint };
                let label = if line.label == last_label { "" } else { &line.label };
                let state = line.state.map(|state| format!("{:13}", state.words())).unwrap_or_default();
                writeln!(f, "  {style}{label:width$}{style:#}{state}{}", line.text)?;
                last_label = &line.label;
            }
        }
        Ok(())
    }
}
