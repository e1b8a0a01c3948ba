//! A dump, for people.

use std::fmt::Display;
use std::io::{self, Write};

use llmdump::print::Printer;
use llmdump::{Form, Scalar, Summary, Tensor, TokenAxis, Value};

use super::Shown;
use crate::terminal::{BAD, Escaped, FAINT, STRONG};
use llmdump_host::inspect::Bin;
use llmdump_host::run::values::{Short, alarms};

/// Up to this many values, all are printed.
const FEW_VALUES: usize = 256;

pub fn write(out: &mut dyn Write, shown: &Shown<'_>, slice: Option<&str>, all: bool) -> io::Result<()> {
    write_heading(out, shown)?;
    if let Some(slice) = slice {
        field(out, "slice", Escaped(slice))?;
    }
    if let Some(summary) = &shown.statistics {
        write_statistics(out, shown, summary)?;
    }
    let Some(tensor) = &shown.tensor else { return writeln!(out, "\nOnly a summary was stored.") };
    if let Some((_, distribution)) = shown.spread.as_ref().filter(|(_, found)| found.histogram.len() > 1)
        && shown.details.form == Form::Tensor
    {
        writeln!(out)?;
        write_histogram(out, &distribution.histogram)?;
    }
    writeln!(out)?;
    let all = all || tensor.info().elements() <= FEW_VALUES;
    let printer = match shown.details.form {
        Form::Text => {
            let text = String::from_utf8_lossy(&bytes_of(tensor)).into_owned();
            return text.split('\n').try_for_each(|line| writeln!(out, "{}", Escaped(line)));
        }
        _ if !shown.details.is_numeric() => return write_hex(out, tensor, all),
        Form::Tensor => Printer::new(*tensor).nested(),
        form => Printer::new(Value::with_form(form, *tensor)).edge_items(20),
    };
    writeln!(out, "{}", if all { printer.unelided() } else { printer })
}

/// The bars are logarithmic, so that one outlier shows beside a million ordinary values.
fn write_histogram(out: &mut dyn Write, bins: &[Bin]) -> io::Result<()> {
    const BAR_WIDTH: f64 = 40.0;
    let most = bins.iter().map(|bin| bin.count).max().unwrap_or(0);
    let digits = most.to_string().len().max("count".len());
    writeln!(out, "{:>14}  {:>digits$}  (logarithmic)", "from", "count")?;
    for Bin { from, count } in bins {
        let bar = "█".repeat((BAR_WIDTH * ((*count as f64).ln_1p() / (most as f64).ln_1p())).ceil() as usize);
        writeln!(out, "{}", format!("{:>14}  {count:digits$}  {bar}", Short(*from)).trim_end())?;
    }
    Ok(())
}

fn field(out: &mut dyn Write, label: &str, text: impl Display) -> io::Result<()> {
    writeln!(out, "{FAINT}{label:9}{FAINT:#} {text}")
}

fn write_heading(out: &mut dyn Write, Shown { run, dump, details, .. }: &Shown<'_>) -> io::Result<()> {
    let info = details.info();
    writeln!(out, "{STRONG}{}{STRONG:#}", Escaped(run.address(dump)))?;
    field(out, details.form.name(), format_args!("{} {:?}", info.dtype(), info.shape()))?;
    match info.quantization().map(|scales| (scales.axis(), scales.get(0))) {
        Some((None, (scale, zero_point))) => field(out, "scale", format_args!("{scale}, zero point {zero_point}"))?,
        Some((Some(axis), _)) => field(out, "scale", format_args!("one for each index of axis {axis}"))?,
        None => {}
    }
    if let Some(TokenAxis { axis, first_position, padding_before, padding_after, .. }) = info.tokens() {
        let padding = match (padding_before, padding_after) {
            (0, 0) => String::new(),
            (before, after) => format!(", with {before} of padding before and {after} after"),
        };
        field(out, "tokens", format_args!("axis {axis}, from position {first_position}{padding}"))?;
    }
    if let Some(origin) = details.origin() {
        let place = format_args!(
            "{} (id {}), in {} at {}:{}",
            origin.path, origin.id, origin.function, origin.file, origin.line
        );
        field(out, "context", Escaped(place))?;
    }
    Ok(())
}

fn write_statistics(out: &mut dyn Write, shown: &Shown<'_>, summary: &Summary) -> io::Result<()> {
    let [min_at, max_at, nan_at] = shown.extremes().map(|index| index.map(|index| format!(" at {index:?}")));
    if shown.details.form == Form::Tensor || shown.tensor.is_none() {
        field(out, "min", format_args!("{}{}", Short(summary.min), min_at.unwrap_or_default()))?;
        field(out, "max", format_args!("{}{}", Short(summary.max), max_at.unwrap_or_default()))?;
        field(out, "mean", Short(summary.mean))?;
        field(out, "rms", Short(summary.rms))?;
        field(out, "zeros", summary.zeros)?;
    }
    let alarms = alarms(summary);
    if !alarms.is_empty() {
        let first = nan_at.map(|at| format!("; the first NaN is{at}")).unwrap_or_default();
        field(out, "holds", format_args!("{BAD}{alarms}{BAD:#}{first}"))?;
    }
    Ok(())
}

/// The elements of a tensor of bytes.
pub fn bytes_of(tensor: &Tensor<'_>) -> Vec<u8> {
    (0..).map_while(|index| tensor.get(index)).map(|byte| byte.to_f64() as u8).collect()
}

fn write_hex(out: &mut dyn Write, tensor: &Tensor<'_>, all: bool) -> io::Result<()> {
    const PER_LINE: usize = 16;
    let length = tensor.info().elements();
    for start in (0..if all { length } else { FEW_VALUES }).step_by(PER_LINE) {
        write!(out, "{FAINT}{start:08x}{FAINT:#} ")?;
        for byte in (start..start + PER_LINE).map_while(|index| tensor.get(index)).map(Scalar::to_f64) {
            write!(out, " {:02x}", byte as u8)?;
        }
        writeln!(out)?;
    }
    if !all {
        writeln!(out, "... of {length} bytes. To read raw bytes as numbers, give --describe FILE.")?;
    }
    Ok(())
}
