//! Expands rocprofiler's keys in a path, composes the names of output files, and shortens C++ symbols.
//!
//! The dump folder is a template, so this gives each run a folder of its own:
//!
//! ```sh
//! adb shell "setprop debug.llm.dumpdir '/data/local/tmp/%tag%/%launch_time%'"
//! ```
//!
//! An [`Expander`] needs neither `std` nor a heap. It takes its values from [`Process`], which is the real process;
//! from [`Given`], which holds fixed values; or from your own [`Facts`].
//!
//! ```
//! use llmdump::template::{Expander, FileName, Given, LocalTime};
//!
//! let mut facts = Given::new(&["./bin/chat", "--model", "/data/tiny.gguf"]);
//! facts.variables = &[("OMPI_COMM_WORLD_SIZE", "8"), ("OMPI_COMM_WORLD_RANK", "3"), ("GPU_3", "adreno")];
//! facts.launch_time = LocalTime::utc(1_709_647_629);
//! facts.current_dir = Some("/home/me");
//! let expander = Expander::new(&facts);
//!
//! let mut buffer = [0; 256];
//! assert_eq!(expander.expand("%tag%/%launch_time%", &mut buffer)?, b"chat/2024-03-05_14.07");
//! assert_eq!(expander.expand("%arg2%/%arg3%/$env{GPU_%rank%}", &mut buffer)?, b"data_tiny.gguf/adreno");
//!
//! let file = FileName::new("%tag%").folder("out").extension("csv");
//! assert_eq!(expander.compose_path(&file, &mut buffer)?, b"/home/me/out/chat.3.csv");
//! # Ok::<(), llmdump::Error>(())
//! ```
//!
//! [`Expander::compose_path`] gives the rules for a file's name, and [`demangle()`] and [`function_name`] those for
//! symbols.
//!
//! # Keys
//!
//! | Key | Value |
//! |---|---|
//! | `%tag%` | the tag given to `Expander::tag`, else the program's base name |
//! | `%argv%` | the command line, joined by `_` |
//! | `%args%` | the same without the program |
//! | `%argt%` | `%tag%%args%` |
//! | `%arg0%`, `%arg1%`, … | one argument |
//! | `%pid%` or `%p`, `%ppid%`, `%pgid%`, `%psid%` | the process, parent, group and session ids |
//! | `%psize%` | how many children the parent has |
//! | `%job%` or `%j` | `SLURM_JOB_ID`, else 0 |
//! | `%rank%` or `%r` | `SLURM_PROCID`, else the MPI rank, else 0 |
//! | `%size%` or `%s` | the MPI size, else 1 |
//! | `%nid%` | the rank in a Slurm or MPI job, else the process id |
//! | `%launch_time%` | when the process started, in local time |
//! | `$env{NAME}`, `%env{NAME}%` | an environment variable, or nothing if it is unset; `ENV` works too |
//!
//! # Rules
//!
//! - A template is read once, from left to right, longest key first. Inserted text is not read again, and what is no
//!   key stays as it is.
//! - A shorthand also matches the start of a word: `%step%` is `%s` and `tep%`. There is no escape, so put a path that
//!   holds `%p` in a variable and write `$env{NAME}`.
//! - An argument loses its whitespace, has `/` turned into `_`, and then loses its leading dots, then its leading
//!   underscores. A `--` straight after the program does not count.
//! - A missing `%argN%` vanishes with the `-`, `/` and `_` that follow it, even where they come from values. An empty
//!   argument is not missing.
//! - Keys inside `env{…}` expand first. The name must then match `[A-Z0-9_]+`, or it stays as text. Together with the
//!   names that it is nested in, it may have 255 bytes.
//! - The MPI size and rank are each the first of `OMPI_COMM_WORLD_*` and `MV2_COMM_WORLD_*` that starts with an
//!   integer.
//! - The time's format is `LLMDUMP_TIME_FORMAT`, else `ROCP_TIME_FORMAT`, else `%F_%H.%M`. It takes the conversions,
//!   flags and widths (up to 255) of glibc's `strftime`, in the C locale on every platform. Runs that start in the same
//!   minute share the default; add `%pid%` to part them.
//! - A template, argument or variable need not be UTF-8, and its bytes pass through. Only where text is needed is that
//!   [`BadName`](crate::Cause::BadName): in [`Expander::expand_to_string`], in the folder that [`Expander::compose`]
//!   creates, and in the dump folder.
//!
//! # The dump folder
//!
//! The log warns of an unset or empty variable, of a shorthand at the start of a word, and of anything else that looks
//! like a key and is none. A dump folder of over 1,024 bytes is [`TooLong`](crate::Cause::TooLong), and one that
//! expands to nothing is [`BadFolder`](crate::Cause::BadFolder).

mod arguments;
mod compose;
#[cfg(feature = "demangle")]
mod demangle;
mod dump_dir;
mod expander;
mod facts;
mod key;
mod mpi;
mod output;
mod strftime;
mod symbol;

pub use compose::FileName;
#[cfg(feature = "demangle")]
pub use demangle::demangle;
pub(crate) use dump_dir::{expand_dump_dir, reads_private_facts};
pub use expander::{Expander, KeyInfo};
pub use facts::{Facts, Given, LocalTime, Number, Process};
pub use mpi::Mpi;
pub(crate) use strftime::write_utc;
pub use symbol::function_name;

/// Takes the next piece of a text.
type Put<'a> = &'a mut dyn FnMut(&[u8]);

/// C's `isspace`, which unlike Rust's counts the vertical tab.
fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// Splits `text` after the bytes at its start that are `wanted`.
fn split_run(text: &[u8], wanted: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !wanted(byte)).unwrap_or(text.len()))
}

/// The number that ASCII `digits` spell, or the greatest if it is too large.
fn parse_digits(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |number: u64, digit| number.saturating_mul(10).saturating_add((digit - b'0').into()))
}

/// Spells `number` at the end of `buffer`, several times faster than `core::fmt` would.
fn decimal(mut number: u64, buffer: &mut [u8; 20]) -> &[u8] {
    let mut start = buffer.len();
    loop {
        start -= 1;
        buffer[start] = b'0' + (number % 10) as u8;
        number /= 10;
        if number == 0 {
            return &buffer[start..];
        }
    }
}
