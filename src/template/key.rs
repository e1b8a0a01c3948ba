//! The keys, and the splitting of a template into keys and text.

use super::{Number, parse_digits, split_run};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Key {
    CommandLine,
    TagAndArguments,
    Arguments,
    Tag,
    Argument(usize),
    Number(Number),
    Job,
    Rank,
    Size,
    RankOrPid,
    LaunchTime,
}

/// Each key's spelling and description, in the order in which they are listed. The shorthands
/// come last, so the first match is the longest.
pub(super) const KEYS: [(&str, Key, &str); 18] = [
    ("%argv%", Key::CommandLine, "the command line"),
    ("%argt%", Key::TagAndArguments, "the tag, then the arguments"),
    ("%args%", Key::Arguments, "the command line without the program"),
    ("%tag%", Key::Tag, "the given tag, or the program's base name"),
    ("%pid%", Key::Number(Number::Pid), "the process id"),
    ("%ppid%", Key::Number(Number::Parent), "the parent's process id"),
    ("%pgid%", Key::Number(Number::Group), "the process group id"),
    ("%psid%", Key::Number(Number::Session), "the session id"),
    ("%psize%", Key::Number(Number::Siblings), "how many children the parent has"),
    ("%job%", Key::Job, "the Slurm job id"),
    ("%rank%", Key::Rank, "the Slurm or MPI rank"),
    ("%size%", Key::Size, "the MPI size"),
    ("%nid%", Key::RankOrPid, "the rank if there is one, else the process id"),
    ("%launch_time%", Key::LaunchTime, "when the process started"),
    ("%p", Key::Number(Number::Pid), "short for %pid%"),
    ("%j", Key::Job, "short for %job%"),
    ("%r", Key::Rank, "short for %rank%"),
    ("%s", Key::Size, "short for %size%"),
];

#[derive(Clone, Copy)]
pub(super) enum Token {
    Text,
    Key(Key),
    /// `$env{` or `%env{`, in either case.
    OpenVariable,
    /// `}`, whether or not a variable is open.
    Brace,
}

/// The first token of a template that is not empty, and its length.
pub(super) fn first_token(template: &[u8]) -> (Token, usize) {
    match template {
        [b'}', ..] => (Token::Brace, 1),
        [b'%' | b'$', rest @ ..] if rest.starts_with(b"env{") || rest.starts_with(b"ENV{") => (Token::OpenVariable, 5),
        _ => first_key(template).map_or_else(
            || {
                let rest = template.get(1..).unwrap_or_default();
                (Token::Text, 1 + split_run(rest, |byte| !matches!(byte, b'%' | b'$' | b'}')).0.len())
            },
            |(key, length)| (Token::Key(key), length),
        ),
    }
}

fn first_key(template: &[u8]) -> Option<(Key, usize)> {
    if let Some(rest) = template.strip_prefix(b"%arg")
        && let (digits @ [first, ..], [b'%', ..]) = split_run(rest, u8::is_ascii_digit)
    {
        // `%arg01%` has the form of a key, but names no argument.
        let index = if *first == b'0' && digits.len() > 1 { u64::MAX } else { parse_digits(digits) };
        return Some((Key::Argument(index.try_into().unwrap_or(usize::MAX)), digits.len() + "%arg%".len()));
    }
    // One letter rules out most keys without a call to `memcmp`.
    let [b'%', letter, ..] = template else { return None };
    KEYS.iter()
        .find(|(spelling, ..)| spelling.as_bytes().get(1) == Some(letter) && template.starts_with(spelling.as_bytes()))
        .map(|&(spelling, key, _)| (key, spelling.len()))
}
