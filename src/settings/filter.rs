//! The settings that pick steps, chunks and names. Each is a list with commas, and empty means all.

use super::bad_setting;
use crate::text::glob;
use crate::value::Error;

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim_ascii).filter(|item| !item.is_empty())
}

/// Numbers and ranges, as in `0,5-9,100-`.
#[derive(Clone, Debug)]
pub struct Ranges(heapless::String<256>);

impl Ranges {
    /// The filter that lets everything through.
    pub const ALL: Self = Self(heapless::String::new());

    /// Reads the filter as its setting is written.
    pub fn parse(text: &str) -> Result<Self, Error> {
        if text.is_empty() || text == "*" || text.eq_ignore_ascii_case("all") {
            return Ok(Self::ALL);
        }
        if items(text).next().is_none() || items(text).any(|item| bounds(item).is_none()) {
            return Err(bad_setting("expected numbers and rising ranges, as in 0,5-9,100-"));
        }
        text.try_into().map(Self).map_err(|_| bad_setting("the list is longer than 256 bytes"))
    }

    /// Whether the filter lets `number` through.
    pub fn contains(&self, number: u64) -> bool {
        self.0.is_empty() || items(&self.0).filter_map(bounds).any(|(first, last)| (first..=last).contains(&number))
    }
}

fn bounds(item: &str) -> Option<(u64, u64)> {
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    let first = first.trim_ascii().parse().ok()?;
    let last = if last.is_empty() { u64::MAX } else { last.trim_ascii().parse().ok()? };
    (first <= last).then_some((first, last))
}

/// Globs, as in `*,-cache_*`. The last one that matches decides, and a list that starts by
/// excluding starts from every name.
#[derive(Clone, Debug)]
pub struct Names(heapless::String<512>);

impl Names {
    /// The filter that lets everything through.
    pub const ALL: Self = Self(heapless::String::new());

    /// Reads the filter as its setting is written.
    pub fn parse(text: &str) -> Result<Self, Error> {
        text.try_into().map(Self).map_err(|_| bad_setting("the list is longer than 512 bytes"))
    }

    /// Whether the filter lets `name` through.
    pub fn contains(&self, name: &str) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let unmatched = items(&self.0).next().is_none_or(|first| first.starts_with('-'));
        items(&self.0).fold(unmatched, |so_far, item| match item.strip_prefix('-') {
            Some(pattern) => so_far && !glob::matches(pattern, name),
            None => so_far || glob::matches(item, name),
        })
    }
}
