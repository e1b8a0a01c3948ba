//! `llmdump show`.

mod json;
mod text;

use std::process::ExitCode;

use anyhow::{Context, Result};
use llmdump::{Summary, Tensor};

use crate::report::ReportArgs;
use crate::select::{FilterArgs, RunArgs};
use crate::terminal;
use llmdump_host::inspect::{Distribution, Slice};
use llmdump_host::run::select;
use llmdump_host::run::values::{self, Values};
use llmdump_host::run::{Details, Dump, Run, Stored};

/// Show one dump's values and statistics.
///
/// This prints the dump's dtype, shape, scale and token axis, and the place in the source that made it. Its statistics,
/// a histogram and its values follow. They are real values: scales are applied, and GGML's blocks are decoded.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  llmdump show run inference/0/chunk_11/output
  llmdump show run output --step 0 --chunk 11 --slice '0, -1, :8'
  llmdump show run 'inference/3/response/logits[..., 500:510]'
  llmdump show run inference/0/chunk_0/output --describe npu.toml --raw")]
pub struct Args {
    #[command(flatten)]
    input: RunArgs,
    /// The dump to show.
    ///
    /// Give its path as `ls -l` lists it, such as inference/3/chunk_7/output. The end of a path or a name will do if
    /// only one dump has it. A slice in brackets may follow.
    dump: String,
    /// Show only this part, written as in NumPy: '0, -1, :8'.
    ///
    /// A slice takes indices, start:stop:step and `...`. The statistics are then of the slice, and their indices are
    /// those of the whole tensor.
    #[arg(long, allow_hyphen_values = true)]
    slice: Option<String>,
    /// Show the values as they are stored, with no scale applied and with GGML's blocks as bytes.
    #[arg(long)]
    raw: bool,
    /// Print every value, as --json does.
    ///
    /// Without it, a dump of over 256 values shows only its edges.
    #[arg(short, long)]
    all: bool,
    /// Choose among dumps of one name and place in a recording, from 0 [default: the last].
    #[arg(long, value_name = "N")]
    repeat: Option<usize>,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    report: ReportArgs,
}

/// All that is shown of a dump.
struct Shown<'a> {
    run: &'a Run,
    dump: &'a Dump,
    details: &'a Details,
    /// The slice's values, if the run has the data.
    tensor: Option<Tensor<'a>>,
    statistics: Option<Summary>,
    spread: Option<(&'a Slice, Distribution)>,
}

impl Shown<'_> {
    /// The indices in the whole tensor of the slice's first minimum, maximum and NaN.
    fn extremes(&self) -> [Option<Vec<usize>>; 3] {
        let Some((slice, found)) = &self.spread else { return Default::default() };
        found.extremes.map(|position| position.map(|position| slice.locate(position)))
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let run = args.input.open()?;
    if let Some(problem) = run.catalog().problems.listed.first() {
        terminal::warn(format_args!("the run is not whole: {}: {}", problem.place, problem.what));
    }
    let (dump, slice_text) = choose(&run, &args)?;
    let details = run.describe(dump)?;
    let mut shown = Shown { run: &run, dump, details: &details, tensor: None, statistics: None, spread: None };

    let (loaded, values, slice);
    if dump.stored == Stored::Summary && slice_text.is_none() {
        shown.statistics = if args.raw { details.counted_summary() } else { values::scaled_summary(&details) };
    } else {
        loaded = run.load(dump)?;
        values = Values::of(&loaded, args.raw)?;
        let text = slice_text.unwrap_or_default();
        slice = Slice::parse(text, values.info.shape()).with_context(|| format!("cannot take the slice `{text}`"))?;
        let tensor = slice.view(&values)?;
        shown.tensor = Some(tensor);
        if details.is_numeric() {
            let summary = slice.statistics(&loaded, &values, slice_text.is_none())?;
            shown.spread = Some((&slice, Distribution::of(&tensor, &summary)));
            shown.statistics = Some(summary);
        }
    }

    args.report.print(&json::Report::of(&shown), |out| Ok(text::write(out, &shown, slice_text, args.all)?))?;
    Ok(ExitCode::SUCCESS)
}

/// The dump that `args` name, and the slice that they ask for.
fn choose<'a>(run: &'a Run, args: &'a Args) -> Result<(&'a Dump, Option<&'a str>)> {
    let mut dumps = run.sequence_with_repeats(args.input.read.sequence)?;
    args.filter.filter().apply(run, &mut dumps);
    let (mut wanted, mut slice) = (args.dump.as_str(), args.slice.as_deref());
    let mut found = select::matching(run, &dumps, wanted);
    // A name may itself end in brackets.
    if let Some(open) = wanted.rfind('[').filter(|_| found.is_empty() && slice.is_none() && wanted.ends_with(']')) {
        (wanted, slice) = (&wanted[..open], Some(&wanted[open..]));
        found = select::matching(run, &dumps, wanted);
    }
    select::require_one(run, &found, wanted)?;
    let last = found.len() - 1;
    if last > 0 && args.repeat.is_none() {
        terminal::note(format_args!(
            "it was dumped {} times; showing the last. Choose another with --repeat",
            last + 1
        ));
    }
    let dump =
        found.get(args.repeat.unwrap_or(last)).with_context(|| format!("--repeat goes from 0 to {last} here"))?;
    Ok((dump, slice))
}
