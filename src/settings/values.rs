//! What each setting's text means.

use super::filter::{Names, Ranges};
use super::{Key, bad_setting};
use crate::platform::MAX_PATH;
use crate::value::{Error, Level};

const DEFAULT_BUDGET: u64 = 4 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Tree,
    Recording,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Data {
    Full,
    Summary,
    AroundFirstNan,
}

/// What stops dumping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Until {
    pub nan: bool,
    pub token_loop: bool,
}

impl Until {
    pub const NONE: Self = Self { nan: false, token_loop: false };

    fn parse(text: &str) -> Option<Self> {
        let mut until = Self::NONE;
        for word in text.split([',', ' ']).filter(|word| !word.is_empty()) {
            match ["nan", "loop", "none"].iter().position(|known| known.eq_ignore_ascii_case(word))? {
                0 => until.nan = true,
                1 => until.token_loop = true,
                _ => {}
            }
        }
        Some(until)
    }
}

/// A cache of raw bytes is `[outer, positions, row_bytes]`.
#[derive(Clone, Copy)]
pub(crate) struct RawCacheLayout {
    pub outer: usize,
    pub row_bytes: usize,
}

pub(crate) struct Settings {
    pub level: Level,
    /// Empty for the platform's default.
    pub dir: heapless::String<MAX_PATH>,
    pub format: Format,
    pub data: Data,
    pub steps: Ranges,
    pub chunks: Ranges,
    pub names: Names,
    pub kv: Option<RawCacheLayout>,
    budget: Option<u64>,
    /// Edge items, or 0 for no echo.
    pub echo: usize,
    pub app: Names,
    pub keeps_last: bool,
    pub until: Until,
}

impl Settings {
    pub const fn new() -> Self {
        Self {
            level: Level::Off,
            dir: heapless::String::new(),
            format: Format::Tree,
            data: Data::Full,
            steps: Ranges::ALL,
            chunks: Ranges::ALL,
            names: Names::ALL,
            kv: None,
            budget: None,
            echo: 0,
            app: Names::ALL,
            keeps_last: false,
            until: Until::NONE,
        }
    }

    pub fn budget(&self) -> u64 {
        self.budget.unwrap_or(DEFAULT_BUDGET)
    }

    /// Sets one setting; empty text gives its default. An error changes nothing.
    pub fn set(&mut self, key: Key, text: &str) -> Result<(), Error> {
        let text = text.trim_ascii();
        let is = |keyword: &str| text.eq_ignore_ascii_case(keyword);
        match key {
            Key::Level if is("") || is("off") => self.level = Level::Off,
            Key::Level => self.level = level(text).ok_or(bad_setting("expected 0, 1 or 2"))?,
            Key::Dir => self.dir = text.try_into().map_err(|_| bad_setting("the path is longer than 1024 bytes"))?,
            Key::Format if is("") || is("tree") => self.format = Format::Tree,
            Key::Format if is("recording") => self.format = Format::Recording,
            Key::Format => return Err(bad_setting("expected tree or recording")),
            Key::Data if is("") || is("full") => self.data = Data::Full,
            Key::Data if is("summary") => self.data = Data::Summary,
            Key::Data if is("nan") => self.data = Data::AroundFirstNan,
            Key::Data => return Err(bad_setting("expected full, summary or nan")),
            Key::Steps => self.steps = Ranges::parse(text)?,
            Key::Chunks => self.chunks = Ranges::parse(text)?,
            Key::Names => self.names = Names::parse(text)?,
            Key::Kv if is("") || is("none") => self.kv = None,
            Key::Kv => self.kv = Some(layout(text).ok_or(bad_setting("expected OUTERxROWBYTES, as in 32x256"))?),
            Key::Budget if is("") => self.budget = None,
            Key::Budget => {
                self.budget = Some(budget(text).ok_or(bad_setting("expected a whole size, as in 512M or 4G"))?)
            }
            Key::Echo if is("") || is("off") => self.echo = 0,
            Key::Echo => {
                self.echo = text.parse().map_err(|_| bad_setting("expected a number of edge items, or off"))?
            }
            Key::App => self.app = Names::parse(text)?,
            Key::Keep if is("") || is("first") || is("last") => self.keeps_last = is("last"),
            Key::Keep => return Err(bad_setting("expected first or last")),
            Key::Until => self.until = Until::parse(text).ok_or(bad_setting("expected nan, loop, both or none"))?,
        }
        Ok(())
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn level(text: &str) -> Option<Level> {
    let digits = split_digits(text).0;
    (!digits.is_empty()).then(|| match digits.trim_start_matches('0') {
        "" => Level::Off,
        "1" => Level::Outputs,
        _ => Level::Caches,
    })
}

fn layout(text: &str) -> Option<RawCacheLayout> {
    let (outer, row_bytes) = text.split_once(['x', 'X'])?;
    let (outer, row_bytes): (usize, usize) = (outer.trim_ascii().parse().ok()?, row_bytes.trim_ascii().parse().ok()?);
    (outer.checked_mul(row_bytes)? > 0).then_some(RawCacheLayout { outer, row_bytes })
}

/// Units are powers of 1024, whether they are written `M`, `MB` or `MiB`.
fn budget(text: &str) -> Option<u64> {
    let (digits, unit) = split_digits(text);
    let unit = unit.trim_ascii().as_bytes();
    let power = unit.first().and_then(|letter| b"KMGT".iter().position(|known| known.eq_ignore_ascii_case(letter)));
    let (shift, suffix) = power.map_or((0, unit), |power| (10 * (power + 1), &unit[1..]));
    if ![&b""[..], b"B", b"iB"].iter().any(|known| known.eq_ignore_ascii_case(suffix)) {
        return None;
    }
    match digits.parse::<u64>().ok()? {
        0 => Some(u64::MAX),
        count => count.checked_mul(1 << shift),
    }
}
