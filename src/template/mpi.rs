//! A process's place in an MPI job, from its launcher's variables.

use super::{Facts, is_space, parse_digits, split_run};

/// In order of precedence. The last of each counts only for composing.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MPI_SIZE"];
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "MPI_RANK"];

/// The size of an MPI job, and a process's rank in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mpi {
    /// How many processes the job has. 0 or less: there is no job.
    pub size: i32,
    /// Negative if it is not known.
    pub rank: i32,
}

impl Mpi {
    /// What composing a file name uses. The size and the rank are each the first that parses of
    /// `OMPI_COMM_WORLD_*`, `MV2_COMM_WORLD_*` and `MPI_*`, else 0 and -1.
    pub fn detect(facts: &dyn Facts) -> Self {
        Self {
            size: first_integer(facts, &SIZE_VARIABLES).unwrap_or(0),
            rank: first_integer(facts, &RANK_VARIABLES).unwrap_or(-1),
        }
    }
}

/// The size that keys show, if there is a job.
pub(super) fn size_for_keys(facts: &dyn Facts) -> Option<u32> {
    first_integer(facts, &SIZE_VARIABLES[..2])?.try_into().ok().filter(|&size| size > 0)
}

/// The rank that keys show, if it is known.
pub(super) fn rank_for_keys(facts: &dyn Facts) -> Option<u32> {
    first_integer(facts, &RANK_VARIABLES[..2])?.try_into().ok()
}

fn first_integer(facts: &dyn Facts, names: &[&str]) -> Option<i32> {
    names.iter().find_map(|name| integer_variable(facts, name))
}

/// The integer that a variable starts with, as C++'s `stoi` reads it.
pub(super) fn integer_variable(facts: &dyn Facts, name: &str) -> Option<i32> {
    let mut integer = None;
    facts.variable(name, &mut |value| {
        let (sign, unsigned) = match split_run(value, is_space).1 {
            [b'-', rest @ ..] => (-1, rest),
            [b'+', rest @ ..] | rest => (1, rest),
        };
        let digits = split_run(unsigned, u8::is_ascii_digit).0;
        let magnitude = i64::try_from(parse_digits(digits)).ok().filter(|_| !digits.is_empty());
        integer = magnitude.and_then(|magnitude| (sign * magnitude).try_into().ok());
    });
    integer
}
