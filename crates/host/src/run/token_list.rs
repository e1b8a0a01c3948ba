//! Token ids in text, as people print or save them: `1 2`, `1,2`, one a line, `[1, 2]`, `tensor([[1, 2]])`.

use anyhow::{Context, Result, bail, ensure};
use llmdump::__private::to_utf8;

/// The tokens that a step took in.
pub const INPUT_TOKENS: &str = "input_tokens";
/// The tokens before the first dumped step, in a run that was switched on late.
pub const EARLIER_TOKENS: &str = "earlier_tokens";
pub const SAMPLED_TOKEN: &str = "sampled_token";

/// Whether a dump of this name holds ids that runs are compared by.
pub fn is_required(name: &str) -> bool {
    matches!(name, INPUT_TOKENS | EARLIER_TOKENS)
}

/// Whether it may hold ids. It may also hold the tokens' text.
pub fn is_possible(name: &str) -> bool {
    name.ends_with("tokens") || name.ends_with("_ids") || matches!(name, SAMPLED_TOKEN | "input_positions")
}

pub fn parse(file: &[u8]) -> Result<Vec<i64>> {
    let text = String::from_utf8_lossy(&to_utf8(file)).into_owned();
    let mut list = List::default();
    // DOS ends a file with Ctrl-Z.
    for (number, line) in (1..).zip(text.trim_end_matches('\x1a').replace("\r\n", "\n").split(['\n', '\r'])) {
        // `numpy.savetxt` writes a header as comments. A spreadsheet's `#N/A` is not one, and its empty row is commas.
        let line = line.split("# ").next().filter(|line| !line.trim().trim_matches([',', ';']).is_empty());
        list.read(line.unwrap_or_default()).with_context(|| format!("line {number}"))?;
    }
    ensure!(list.open.is_empty(), "it is cut short: a bracket is never closed");
    ensure!(list.rows > 0 || !list.ids.is_empty(), "it is empty");
    ensure!(list.rows <= 1 || list.rows == list.ids.len(), "it has {} rows, and a run is one sequence", list.rows);
    Ok(list.ids)
}

#[derive(Default)]
struct List {
    ids: Vec<i64>,
    /// The brackets that are yet to come, innermost last.
    open: Vec<char>,
    /// How many lists have ended that had no list inside.
    rows: usize,
    is_in_row: bool,
    /// Whether a comma may come next.
    follows_item: bool,
}

impl List {
    fn read(&mut self, mut line: &str) -> Result<()> {
        let (has_commas, mut follows_word) = (line.trim_end().trim_end_matches([',', ';']).contains([',', ';']), false);
        while let Some(end) = (!line.is_empty()).then(|| line.find(is_mark).unwrap_or(line.len())) {
            let (word, mut rest) = (&line[..end], line[end..].chars());
            let mark = rest.next();
            line = rest.as_str();
            let is_call = mark == Some('(') && is_constructor(word);
            if !word.is_empty() && !is_call {
                ensure!(!(has_commas && follows_word), "only a space comes before `{word:.40}`, and commas elsewhere");
                self.word(word)?;
            }
            follows_word = mark.is_some_and(char::is_whitespace) && (follows_word || !word.is_empty());
            match mark {
                Some(opening @ ('(' | '[' | '{')) => {
                    self.open.push(if opening == '(' {
                        ')'
                    } else if opening == '[' {
                        ']'
                    } else {
                        '}'
                    });
                    (self.is_in_row, self.follows_item) = (self.is_in_row || !is_call, false);
                }
                Some(closing @ (')' | ']' | '}')) => {
                    ensure!(self.open.pop() == Some(closing), "`{closing}` closes no bracket");
                    let ends_row = self.is_in_row && (closing != ')' || self.open.is_empty());
                    self.rows += usize::from(ends_row);
                    (self.is_in_row, self.follows_item) = (self.is_in_row && !ends_row, true);
                }
                Some(mark @ (',' | ';')) => {
                    ensure!(std::mem::take(&mut self.follows_item), "no id comes before `{mark}`")
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn word(&mut self, word: &str) -> Result<()> {
        /// Past this, a float no longer holds every whole number.
        const EXACT: f64 = (1u64 << 53) as f64;
        self.follows_item = true;
        if self.open.last() == Some(&')') && (word.starts_with("dtype=") || word.starts_with("device=")) {
            return Ok(());
        }
        // A CSV file may quote every cell. In a list, quotes mark a token's text.
        let cell = word.strip_prefix('"').and_then(|word| word.strip_suffix('"'));
        let word = cell.filter(|cell| self.open.is_empty() && !cell.is_empty()).unwrap_or(word);
        let as_float = || word.parse::<f64>().ok().filter(|id| id.fract() == 0.0 && id.abs() < EXACT);
        match word.parse().ok().or_else(|| as_float().map(|id| id as i64)) {
            Some(id) => self.ids.push(id),
            None if word == "..." => {
                bail!("`...` stands for ids that were not printed; write the list from `tolist()`")
            }
            None => bail!("`{word:.40}` is not a whole number"),
        }
        Ok(())
    }
}

fn is_mark(next: char) -> bool {
    next.is_whitespace() || "()[]{},;".contains(next)
}

/// What PyTorch, NumPy and JAX print around an array, and NumPy 2 around each item of a list: `np.int64(5)`.
fn is_constructor(word: &str) -> bool {
    let name = word.rsplit('.').next().unwrap_or(word);
    matches!(name, "tensor" | "array" | "Array") || name.starts_with("int") || name.starts_with("uint")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_ids() {
        for text in [
            "{1, 20}",
            "1 20",
            "\"1\",\"20\"\r\n",
            "1,20,\n",
            "1;20\n;\n",
            "1 , 20 # two",
            "\u{feff}1\t20\r\n\x1a",
            "1\r20\r",
            "# ids\n1.000000000000000000e+00\n2.000000000000000000e+01\n",
            "[1, 20]",
            "(1, 20)",
            "[[ 1\n  20]]",
            "[[1], [20]]",
            "[ 1. 20.]",
            "tensor([[ 1, 20]], device='cuda:0', dtype=torch.int32)",
            "array([ 1, 20], dtype=int32)",
            "[np.int64(1), np.int64(20)]",
            "[tensor(1), tensor(20)]",
        ] {
            assert_eq!(parse(text.as_bytes()).unwrap(), [1, 20], "{text:?}");
        }
        assert_eq!(parse(&[0xff, 0xfe, b'1', 0, b' ', 0, b'2', 0]).unwrap(), [1, 2]);
        assert_eq!(parse(b"[]").unwrap(), [0; 0]);
    }

    #[test]
    fn what_is_no_list_of_ids_says_why() {
        for (text, cause) in [
            (" \n", "it is empty"),
            ("1\n2.5", "line 2: `2.5` is not a whole number"),
            ("Hello world", "`Hello` is not"),
            ("['1', '2']", "`'1'` is not"),
            (r#"["1", "2"]"#, r#"`"1"` is not"#),
            (r#""1,020""#, r#"`"1` is not"#),
            ("1 nan", "`nan` is not"),
            ("1e300", "`1e300` is not"),
            ("1;4 093", "only a space comes before `093`"),
            ("1\n#N/A\n2", "line 2: `#N/A` is not"),
            ("1,,2", "no id comes before `,`"),
            ("{1, 2", "cut short"),
            ("[1, 2}", "closes no bracket"),
            ("tensor([[1, 2, ..., 9]])", "not printed"),
            ("tensor([[1, 2],\n [3, 4]])", "2 rows"),
        ] {
            let error = format!("{:#}", parse(text.as_bytes()).unwrap_err());
            assert!(error.contains(cause), "{text:?}: {error}");
        }
    }
}
