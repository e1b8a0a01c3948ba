//! The table of a run's sequences.

use std::io::{self, Write};

use llmdump_host::inspect::Start;

use crate::terminal::write_table;

const MOST_ROWS: usize = 40;
const SHOWN_CHARACTERS: usize = 60;
/// How much is shown of what all prompts begin with.
const SHOWN_OF_SHARED: usize = 12;

pub fn write(out: &mut dyn Write, starts: &[Start]) -> io::Result<()> {
    if starts.len() < 2 {
        return Ok(());
    }
    let (earlier, last) = starts.split_at(starts.len().saturating_sub(MOST_ROWS));
    // Chats begin with one system prompt, which tells none from another.
    let shared = shared_characters(last.iter().filter_map(|start| start.text.as_deref()));
    let skipped = if shared > SHOWN_CHARACTERS / 2 { shared - SHOWN_OF_SHARED } else { 0 };
    let row = |start: &Start| {
        let position = start.first_position.map(|position| position.to_string()).unwrap_or_default();
        [start.sequence.to_string(), start.step_count.to_string(), position, beginning(start, skipped)]
    };
    let header = ["sequence", "steps", "from position", "start"].map(String::from);
    writeln!(out)?;
    write_table(out, &[header].into_iter().chain(last.iter().map(row)).collect::<Vec<_>>())?;
    if earlier.is_empty() { Ok(()) } else { writeln!(out, "  and {} earlier ones, which --json lists", earlier.len()) }
}

/// 0 unless they differ somewhere.
fn shared_characters<'a>(mut texts: impl Iterator<Item = &'a str>) -> usize {
    let first = texts.next().unwrap_or_default();
    let shared = |text: &str| first.chars().zip(text.chars()).take_while(|(a, b)| a == b).count();
    texts.filter(|text| *text != first).map(shared).min().unwrap_or(0)
}

fn beginning(start: &Start, skipped: usize) -> String {
    match (&start.text, &start.token_ids) {
        (Some(text), _) => {
            let mut rest = text.chars().skip(skipped);
            let shown: String = rest.by_ref().take(SHOWN_CHARACTERS).collect();
            let dots = |is_cut| if is_cut { "..." } else { "" };
            format!("{}{shown:?}{}", dots(skipped > 0), dots(rest.next().is_some()))
        }
        (None, Some(ids)) => format!("tokens {}", ids.iter().map(i64::to_string).collect::<Vec<_>>().join(" ")),
        (None, None) => String::new(),
    }
}
