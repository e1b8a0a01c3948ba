//! Labelled lines, in which a run's text is inert and of bounded length.

use serde::Serialize;

use crate::words::Escaped;

#[derive(Serialize)]
pub struct Section {
    pub title: &'static str,
    pub lines: Vec<Line>,
    #[serde(skip)]
    pub most: usize,
}

#[derive(Default, Serialize)]
pub struct Line {
    pub label: String,
    pub text: String,
    /// It is the user's own text, where a backtick marks no name.
    pub is_verbatim: bool,
    pub state: Option<State>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(into = "&'static str")]
pub enum State {
    Passed,
    Failed,
    InDoubt,
    Unchecked,
}

impl State {
    pub fn words(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::InDoubt => "cannot tell",
            Self::Unchecked => "not checked",
        }
    }
}

impl From<State> for &'static str {
    fn from(state: State) -> Self {
        state.words()
    }
}

impl Section {
    /// It lists at most `most` lines under one label.
    pub fn new(title: &'static str, most: usize) -> Self {
        Self { title, lines: Vec::new(), most }
    }

    pub fn add(&mut self, label: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        let texts = texts.into_iter().map(|text| inert(text.as_ref())).collect();
        let line = |text| Line { label: inert(label), text, ..Line::default() };
        self.lines.extend(shortened(texts, self.most, ", which --json lists").into_iter().map(line));
    }

    pub fn add_verbatim(&mut self, label: &str, text: Option<String>) {
        let line = |text: String| Line { label: inert(label), text: inert(&text), is_verbatim: true, state: None };
        self.lines.extend(text.map(line));
    }
}

pub fn shortened(mut items: Vec<String>, most: usize, suffix: &str) -> Vec<String> {
    if items.len() > most {
        let more = format!("and {} more{suffix}", items.len() - (most - 1));
        items.splice(most - 1.., [more]);
    }
    items
}

/// With its controls spelled out, and without its middle if it is long.
pub fn inert(text: &str) -> String {
    const KEPT: usize = 300;
    let (start, end) = (text.char_indices().nth(KEPT), text.char_indices().nth_back(KEPT));
    match start.zip(end).filter(|(start, end)| start.0 + KEPT < end.0) {
        Some(((start, _), (end, _))) => {
            let left_out = text[start..end].chars().count();
            format!("{} [... {left_out} more characters ...] {}", Escaped(&text[..start]), Escaped(&text[end..]))
        }
        None => Escaped(text).to_string(),
    }
}
