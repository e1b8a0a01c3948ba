//! Expansion: one pass, left to right.

use core::fmt::{self, Write};

use super::arguments::{self, Event};
use super::facts::read_variable;
use super::key::{KEYS, Key, Token, first_token};
use super::mpi::{integer_variable, rank_for_keys, size_for_keys};
use super::output::{Buffer, Output};
use super::{Facts, Number, Put, decimal, split_run, strftime};
use crate::value::{Cause, Error};

const SLURM_RANK: &str = "SLURM_PROCID";
const TIME_FORMAT_VARIABLES: [&str; 2] = ["LLMDUMP_TIME_FORMAT", "ROCP_TIME_FORMAT"];

/// Expands templates with the facts of one process.
///
/// Templates and results are bytes, as paths are: what is not UTF-8 passes through unchanged.
#[derive(Clone, Copy)]
#[must_use]
pub struct Expander<'a> {
    pub(super) facts: &'a dyn Facts,
    tag: &'a [u8],
}

/// A key, as [`Expander::for_each_key`] lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyInfo<'a> {
    /// How it is written, such as `%pid%`.
    pub key: &'a str,
    /// What it expands to.
    pub value: &'a [u8],
    /// What it means, in a few words.
    pub description: &'static str,
}

/// Something in a template that its author is unlikely to have meant.
pub(super) enum Surprise<'a> {
    UnsetVariable(&'a str),
    EmptyVariable(&'a str),
    /// A shorthand and the letters after it, as in `%step`.
    Shorthand(&'a str),
    /// A `%` or `$` and the word after it.
    NoKey(&'a str),
    MalformedVariable,
}

impl<'a> Expander<'a> {
    /// Takes its values from `facts`, which is [`&Process`](super::Process) for the real ones.
    pub const fn new(facts: &'a dyn Facts) -> Self {
        Self { facts, tag: b"" }
    }

    /// Sets `%tag%`. An empty tag leaves it the program's base name.
    pub fn tag(self, tag: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { tag: tag.as_ref(), ..self }
    }

    /// Expands `template` into the start of `buffer`.
    ///
    /// A result that does not fit, or a variable's name of over 255 bytes, is
    /// [`Cause::TooLong`](crate::Cause::TooLong), and the buffer is zeroed so that no cut path is left.
    pub fn expand<'b>(&self, template: impl AsRef<[u8]>, buffer: &'b mut [u8]) -> Result<&'b [u8], Error> {
        self.expand_noting(template.as_ref(), buffer, &mut |_| {})
    }

    /// Hands `put` the result in pieces, however long it is.
    pub fn expand_with(&self, template: impl AsRef<[u8]>, put: &mut dyn FnMut(&[u8])) -> Result<(), Error> {
        self.run(template.as_ref(), put, &mut |_| {})
    }

    /// Expands `template` into a new string. A result that is not UTF-8 is
    /// [`Cause::BadName`](crate::Cause::BadName).
    #[cfg(feature = "std")]
    pub fn expand_to_string(&self, template: &str) -> Result<std::string::String, Error> {
        let mut bytes = std::vec::Vec::with_capacity(template.len() + 64);
        self.expand_with(template, &mut |piece| bytes.extend_from_slice(piece))?;
        bytes.try_into().map_err(|_| NOT_UTF8)
    }

    /// Lists every key with its value, and `%argN%` for each argument. It stops with an error at
    /// a value that does not fit `scratch`.
    pub fn for_each_key(&self, scratch: &mut [u8], visit: &mut dyn FnMut(KeyInfo<'_>)) -> Result<(), Error> {
        let mut value = Buffer::new(scratch);
        for (spelling, key, description) in KEYS {
            value.clear();
            self.write_key(key, &mut |piece| value.put(piece));
            visit(KeyInfo { key: spelling, value: value.text()?, description });
            if key == Key::Tag {
                self.list_arguments(&mut value, visit);
            }
        }
        Ok(())
    }

    /// Each argument fits `value`, since the whole command line has.
    fn list_arguments(&self, value: &mut Buffer<'_>, visit: &mut dyn FnMut(KeyInfo<'_>)) {
        let mut end_argument = |index: Option<usize>, value: &mut Buffer<'_>| {
            let mut key = heapless::String::<32>::new();
            if let (Some(index), Ok(value)) = (index, value.text())
                && write!(key, "%arg{index}%").is_ok()
            {
                visit(KeyInfo { key: &key, value, description: "one argument" });
            }
            value.clear();
        };
        let mut current = None;
        arguments::visit(self.facts, 0..usize::MAX, &mut |event| match event {
            Event::Start(index) => end_argument(current.replace(index), value),
            Event::Text(text) => value.put(text),
        });
        end_argument(current, value);
    }

    pub(super) fn expand_noting<'b>(
        &self,
        template: &[u8],
        buffer: &'b mut [u8],
        note: &mut dyn FnMut(Surprise<'_>),
    ) -> Result<&'b [u8], Error> {
        let mut buffer = Buffer::new(buffer);
        match self.run(template, &mut |piece| buffer.put(piece), note) {
            Ok(()) => buffer.finish(),
            Err(error) => Err(buffer.abandon(error)),
        }
    }

    fn run(&self, mut template: &[u8], put: Put<'_>, note: &mut dyn FnMut(Surprise<'_>)) -> Result<(), Error> {
        let mut output = Output::new(put);
        while !template.is_empty() {
            let (token, length) = first_token(template);
            let (text, mut rest) = template.split_at(length);
            match token {
                Token::Text => {
                    if let [b'%' | b'$', b'a'..=b'z' | b'A'..=b'Z' | b'{', ..] = text {
                        note(Surprise::NoKey(word_at(template)));
                    }
                    output.put(text);
                }
                Token::Key(key) => {
                    if length == "%p".len() && rest.first().is_some_and(u8::is_ascii_alphabetic) {
                        note(Surprise::Shorthand(word_at(template)));
                    }
                    if !self.write_key(key, &mut |piece| output.put(piece)) {
                        output.drop_separators();
                    }
                }
                Token::OpenVariable => output.open_variable(text),
                Token::Brace => match output.close_variable(rest.starts_with(b"%")) {
                    Some((name, takes_percent)) => {
                        rest = &rest[takes_percent.into()..];
                        self.write_variable(str::from_utf8(&name).unwrap_or_default(), &mut output, note);
                    }
                    None => output.put(text),
                },
            }
            template = rest;
        }
        output.finish()?;
        if output.kept_variable {
            note(Surprise::MalformedVariable);
        }
        Ok(())
    }

    fn write_variable(&self, name: &str, output: &mut Output<'_>, note: &mut dyn FnMut(Surprise<'_>)) {
        let set = read_variable(self.facts, name, &mut |value| {
            if value.is_empty() {
                note(Surprise::EmptyVariable(name));
            }
            output.put(value);
        });
        if !set {
            note(Surprise::UnsetVariable(name));
        }
    }

    /// Returns `false` for an argument that is missing.
    fn write_key(&self, key: Key, put: Put<'_>) -> bool {
        let facts = self.facts;
        let digits = &mut [0; 20];
        match key {
            Key::Argument(index) => return arguments::write_joined(facts, index..index.saturating_add(1), put),
            Key::CommandLine => _ = arguments::write_joined(facts, 0..usize::MAX, put),
            Key::Arguments => _ = arguments::write_joined(facts, 1..usize::MAX, put),
            Key::TagAndArguments => return self.write_key(Key::Tag, put) && self.write_key(Key::Arguments, put),
            Key::Tag if self.tag.is_empty() => arguments::write_program_name(facts, put),
            Key::Tag => put(self.tag),
            Key::Number(which) => put(decimal(facts.number(which).into(), digits)),
            Key::Job => {
                if !read_variable(facts, "SLURM_JOB_ID", put) {
                    put(b"0");
                }
            }
            Key::Rank => {
                if !read_variable(facts, SLURM_RANK, put) {
                    put(decimal(rank_for_keys(facts).unwrap_or(0).into(), digits));
                }
            }
            Key::Size => put(decimal(size_for_keys(facts).unwrap_or(1).into(), digits)),
            Key::RankOrPid if integer_variable(facts, SLURM_RANK) >= Some(0) => facts.variable(SLURM_RANK, put),
            Key::RankOrPid => {
                let rank = rank_for_keys(facts).or_else(|| size_for_keys(facts).map(|_| 0));
                put(decimal(rank.unwrap_or_else(|| facts.number(Number::Pid)).into(), digits));
            }
            Key::LaunchTime => {
                let time = facts.launch_time().0;
                let mut write = |format: &[u8]| strftime::write(format, &time, put);
                if !TIME_FORMAT_VARIABLES.iter().any(|name| read_variable(facts, name, &mut write)) {
                    strftime::write_default(&time, put);
                }
            }
        }
        true
    }
}

impl fmt::Debug for Expander<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expander").field("tag", &self.tag).finish_non_exhaustive()
    }
}

pub(super) const NOT_UTF8: Error =
    Error::new(Cause::BadName, "an argument, a variable or a folder in the expanded path is not UTF-8");

/// The `%` or `$` that `template` starts with, and the word after it.
fn word_at(template: &[u8]) -> &str {
    let word = split_run(&template[1..], |byte| byte.is_ascii_alphanumeric() || b"_{}".contains(byte)).0;
    str::from_utf8(&template[..=word.len()]).unwrap_or_default()
}
