//! `llmdump diff`, and the ways to show a verdict.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use llmdump_host::compare::{self, Mapping, Options};
use llmdump_host::verdict::{Answer, Tolerance, Verdict, check_targets};

use crate::exit;
use crate::report::ReportArgs;
use crate::select::ReadArgs;

/// Find where a run first departs from a reference run.
///
/// The two are lined up by token position, and the first layer whose error is more than noise is named. This needs no
/// Python and no model. For a quantized run of a model that Transformers knows, `llmdump diagnose` sees far smaller
/// faults.
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 0 for a match, 1 for a divergence, 2 on an error, and 3 if it cannot tell.

Examples:
  llmdump diff phone reference                   Name the first faulty layer
  llmdump diff phone reference --baseline good   See smaller faults, given a known-good run
  llmdump diff phone reference --html diff.html  Also write a page with a chart
  llmdump diff today yesterday --exact           In CI: fail on any change")]
pub struct Args {
    /// The run to check, in any form that `llmdump ls` reads.
    run: PathBuf,
    /// The run to check it against.
    ///
    /// It has the same tokens through a model that you trust, such as what `llmdump-reference` writes with PyTorch in
    /// f32.
    reference: PathBuf,
    /// Take the normal noise from this known-good run, to see smaller faults.
    ///
    /// It has the same tokens at about the run's precision, and best the same weights, as on a desktop CPU.
    #[arg(long, value_name = "KNOWN_GOOD", conflicts_with_all = ["exact", "atol", "rtol"])]
    baseline: Option<PathBuf>,
    /// Match the run's names and chunks to the reference's as this TOML file says.
    ///
    /// Its keys are `layers_per_chunk`, `interleaved`, `head_dim`, `ignore` and the table `names`. It applies to the
    /// baseline too.
    #[arg(long, value_name = "FILE")]
    map: Option<PathBuf>,
    /// Require equal values, and allow no noise.
    ///
    /// Under this, --atol or --rtol, choosing another token is a divergence, and nothing is inferred about raw dumps.
    #[arg(long, conflicts_with_all = ["atol", "rtol"])]
    exact: bool,
    /// Require |run - reference| <= ATOL + RTOL * |reference| of every value.
    #[arg(long, value_parser = parse_limit, allow_negative_numbers = true)]
    atol: Option<f64>,
    /// Set the relative part of that limit. Of the two, one that is not given is 0.
    #[arg(long, value_parser = parse_limit, allow_negative_numbers = true)]
    rtol: Option<f64>,
    #[command(flatten)]
    verdict: VerdictArgs,
    #[command(flatten)]
    read: ReadArgs,
}

fn parse_limit(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().parse().ok();
    number.filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("give a number of 0 or more, such as 1e-3")
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.verdict.check_targets()?;
    let mapping = args.map.as_deref().map(Mapping::read).transpose()?.unwrap_or_default();
    let tolerance = (args.exact || args.atol.or(args.rtol).is_some())
        .then(|| Tolerance { atol: args.atol.unwrap_or(0.0), rtol: args.rtol.unwrap_or(0.0) });
    let (run, reference) = (args.read.open(&args.run)?, args.read.open_beside(&args.reference)?);
    let baseline = args.baseline.as_deref().map(|path| args.read.open_beside(path)).transpose()?;
    let (baseline, sequence, for_page) = (baseline.as_ref(), args.read.sequence, args.verdict.has_figures());
    let verdict = compare::diff(&run, &reference, &Options { baseline, mapping, tolerance, sequence, for_page })?;
    args.verdict.show(&verdict)
}

#[derive(clap::Args)]
pub struct VerdictArgs {
    #[command(flatten)]
    report: ReportArgs,
    /// Also write the report as one page, with a chart of every layer and token.
    ///
    /// The page needs no network, and holds words of the prompt. It may replace an earlier page, but no other file.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the figures of each layer as a table.
    ///
    /// It may replace an earlier table, but no other file.
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Also write what was inferred about raw dumps, as a new file for --describe.
    ///
    /// Saved as describe.toml in the run's folder, it applies to every command.
    #[arg(long, value_name = "FILE")]
    save_description: Option<PathBuf>,
}

impl VerdictArgs {
    fn has_figures(&self) -> bool {
        self.html.is_some() || self.csv.is_some()
    }

    pub fn check_targets(&self) -> Result<()> {
        check_targets(self.html.as_deref(), self.csv.as_deref(), self.save_description.as_deref())
    }

    pub fn show(&self, verdict: &Verdict) -> Result<ExitCode> {
        self.report.print(verdict, |out| Ok(write!(out, "{verdict:#}")?))?;
        self.html.as_deref().map_or(Ok(()), |path| verdict.write_page(path))?;
        self.csv.as_deref().map_or(Ok(()), |path| verdict.write_csv(path))?;
        self.save_description.as_deref().map_or(Ok(()), |path| verdict.write_description(path))?;
        Ok(match verdict.answer {
            Answer::Match => ExitCode::SUCCESS,
            Answer::Diverged => exit::FAULT.into(),
            Answer::Inconclusive => exit::INCONCLUSIVE.into(),
        })
    }
}
