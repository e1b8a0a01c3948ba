//! The type and the width of each raw output's rows.

use std::collections::{BTreeMap, BTreeSet};

use llmdump::DType;

use super::expected::Expected;
use super::likeness::{Likeness, Profile, is_broken_f16, is_natural};
use super::raw::{Pad, Raw, decode, size_of};
use crate::compare::align::Role;
use crate::words::ranges;

const DTYPES: [DType; 5] = [DType::I16, DType::F16, DType::BF16, DType::F32, DType::I8];
const ADVICE: &str = "give its dtype and shape with --describe";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    pub dtype: DType,
    pub width: usize,
    pub is_logits: bool,
}

impl Form {
    pub fn row_bytes(self) -> usize {
        self.width * size_of(self.dtype)
    }

    /// With the logits, or with the layer that it is most like.
    pub fn likeness(self, rows: &BTreeMap<u64, Vec<u8>>, expected: &Expected) -> Likeness {
        let profile = if self.is_logits { Profile::of_logits } else { Profile::of_hidden };
        let ours = rows.iter().map(|(position, row)| (*position, profile(&decode(row, self.dtype)))).collect();
        let theirs = if self.is_logits { std::slice::from_ref(&expected.logits) } else { &expected.layers };
        Likeness::best(theirs.iter().map(|theirs| Likeness::of(&ours, theirs)))
    }

    fn words(self) -> String {
        format!("{} rows of {} {}", self.dtype, self.width, if self.is_logits { "logits" } else { "values" })
    }
}

/// A form that the sizes allow, and what the values say of it.
#[derive(Clone, Copy)]
struct Tried {
    form: Form,
    likeness: Likeness,
    is_natural: bool,
    is_blank: bool,
    has_negatives: bool,
    /// How many rows it takes to be padding or missing.
    strain: usize,
}

/// One for each of `stages`, or why there is none.
pub fn choose(stages: &[Raw<'_>], expected: &Expected) -> Result<Vec<Form>, String> {
    let last_chunk = stages.first().and_then(|raw| raw.side.chunks().last().copied());
    let has_logits = stages.first().is_some_and(|raw| raw.side.series.keys().any(|key| key.role() == Role::Logits));
    let try_forms = |raw: &Raw<'_>| {
        let is_last = !has_logits && raw.role() == Role::Layer && Some(raw.series.key.chunk) == last_chunk;
        Some(try_forms(raw, expected, is_last)).filter(|tried| !tried.is_empty()).ok_or_else(|| no_size(raw, expected))
    };
    let all: Vec<Vec<Tried>> = stages.iter().map(try_forms).collect::<Result<_, _>>()?;
    let Some(first) = stages.first() else { return Ok(Vec::new()) };
    let usual = usual_dtype(&all).map_err(|why| format!("{} {why}; {ADVICE}", first.address()))?;
    // MediaTek's runner has only types that are tried here, so what fits none of them is a fault. Others have more.
    let is_runner = first.side.series.keys().any(|key| key.name == "input_string");
    let is_known = |it: &Tried| it.is_blank || it.likeness.fits() && (it.has_negatives || it.form.is_logits);
    let mut layers = stages.iter().zip(&all).filter(|(raw, _)| raw.role() == Role::Layer).peekable();
    if !is_runner && layers.peek().is_some() && !layers.any(|(_, tried)| tried.iter().any(is_known)) {
        return Err(format!(
            "{} is not like the model's values in any signed type, which a gross fault or another layout could each \
             cause; {ADVICE}, and any zero point",
            first.address()
        ));
    }
    let mut forms: Vec<Form> = Vec::new();
    for (raw, tried) in stages.iter().zip(all) {
        // One step has the same rows in every chunk, unless only its last is kept.
        let is_in_step = |it: &&Tried| forms.first().is_none_or(|form| have_same_rows((first, *form), (raw, it.form)));
        let tried: Vec<Tried> = tried.iter().filter(is_in_step).copied().collect();
        forms.push(settle(&tried, usual).map_err(|why| format!("{} {why}; {ADVICE}", raw.address()))?);
    }
    Ok(forms)
}

pub fn has_one(raw: &Raw<'_>, expected: &Expected) -> bool {
    !try_forms(raw, expected, false).is_empty()
}

fn try_forms(raw: &Raw<'_>, expected: &Expected, may_be_logits: bool) -> Vec<Tried> {
    let hidden = (raw.role() != Role::Logits).then_some((expected.width, false));
    let logits = expected.vocabularies().filter(|_| may_be_logits || raw.role() == Role::Logits);
    let widths = hidden.into_iter().chain(logits.map(|width| (width, true)));
    let forms = widths.flat_map(|(width, is_logits)| DTYPES.map(|dtype| Form { dtype, width, is_logits }));
    let is_possible = |form: &Form| {
        raw.dumps.iter().all(|dump| {
            let rows = dump.bytes / form.row_bytes();
            let is_last_row = rows == 1 && (may_be_logits || form.is_logits);
            dump.bytes.is_multiple_of(form.row_bytes()) && (rows >= dump.span.count || is_last_row)
        })
    };
    let positions = expected.positions();
    let try_form = |form: Form| {
        let readings = Pad::BOTH.map(|pad| raw.rows(&positions, form.row_bytes(), pad));
        let rows = || readings.iter().flat_map(BTreeMap::values).filter(|row| row.iter().any(|byte| *byte != 0));
        let is_natural = |row: &&Vec<u8>| {
            is_natural(&decode(row, form.dtype), form.dtype) || form.dtype == DType::F16 && is_broken_f16(row)
        };
        Tried {
            form,
            likeness: Likeness::best(readings.iter().map(|rows| form.likeness(rows, expected))),
            is_natural: rows().filter(is_natural).count() * 3 > rows().count(),
            has_negatives: rows().any(|row| decode(row, form.dtype).iter().any(|value| *value < 0.0)),
            is_blank: rows().next().is_none(),
            strain: raw.dumps.iter().map(|dump| (dump.bytes / form.row_bytes()).abs_diff(dump.span.count)).sum(),
        }
    };
    forms.filter(is_possible).map(try_form).collect()
}

fn no_size(raw: &Raw<'_>, expected: &Expected) -> String {
    let sizes: BTreeSet<u64> = raw.dumps.iter().map(|dump| dump.bytes as u64).collect();
    let width = expected.width;
    format!(
        "the dumps like {} have {} bytes, and no type makes those a row of the model's {width} values for each token; \
         give the model that the run was made with, or {}",
        raw.address(),
        ranges(sizes),
        ADVICE.trim_start_matches("give ")
    )
}

fn have_same_rows(first: (&Raw<'_>, Form), other: (&Raw<'_>, Form)) -> bool {
    let rows = |(raw, form): (&Raw<'_>, Form)| -> BTreeMap<u64, usize> {
        raw.dumps.iter().map(|dump| (dump.piece.dump.step, dump.bytes / form.row_bytes())).collect()
    };
    let first = rows(first);
    rows(other).iter().all(|(step, rows)| *rows == 1 || first.get(step).is_none_or(|first| first == rows))
}

/// Those that no other is clearly better than, the likeliest first. The values of a natural one count for more.
fn leaders(tried: &[Tried]) -> Vec<Tried> {
    let best = |tried: &mut dyn Iterator<Item = &Tried>| Likeness::best(tried.map(|it| it.likeness));
    let (overall, natural) = (best(&mut tried.iter()), best(&mut tried.iter().filter(|it| it.is_natural)));
    let needs_nature = tried.iter().any(|it| it.is_natural) && !(overall.fits() && overall.beats(natural));
    let best = if needs_nature { natural } else { overall };
    let is_leader = |it: &&Tried| (it.is_natural || !needs_nature) && !(best.fits() && best.beats(it.likeness));
    let mut leaders: Vec<Tried> = tried.iter().filter(is_leader).copied().collect();
    leaders.sort_by_key(|it| (it.strain, it.form.is_logits));
    leaders
}

/// The type of most of the run. It stands in for a chunk that is too wrong to show its own.
fn usual_dtype(all: &[Vec<Tried>]) -> Result<DType, String> {
    let leaders: Vec<Vec<Tried>> = all.iter().map(|tried| leaders(tried)).collect();
    let votes = |counts: &dyn Fn(&[Tried], &Tried) -> bool| {
        let votes =
            |dtype| leaders.iter().filter(|all| all.iter().any(|it| it.form.dtype == dtype && counts(all, it))).count();
        let most = DTYPES.map(votes).into_iter().max().unwrap_or(0);
        DTYPES.into_iter().filter(|dtype| most > 0 && votes(*dtype) == most).collect::<Vec<_>>()
    };
    let by_model = votes(&|all, it| it.likeness.fits() && all.iter().all(|other| other.form.dtype == it.form.dtype));
    let by_itself = votes(&|all, it| it.likeness.fits() || it.is_natural && it.strain == all[0].strain);
    match (&by_model[..], &by_itself[..]) {
        // Chunks that differ show their own types.
        ([dtype, ..], _) | ([], [dtype]) => Ok(*dtype),
        ([], [one, other, ..]) => Err(format!("fits as {one} and as {other}")),
        // Zeros are zeros in any type.
        ([], []) if leaders[0][0].is_blank => Ok(leaders[0][0].form.dtype),
        ([], []) => Err("is like the model's values in no type, and like no other activations".into()),
    }
}

fn settle(tried: &[Tried], usual: DType) -> Result<Form, String> {
    let of_usual: Vec<Tried> = tried.iter().filter(|it| it.form.dtype == usual).copied().collect();
    let (own, usual) = (leaders(tried), leaders(&of_usual));
    let usual_likeness = Likeness::best(usual.iter().map(|it| it.likeness));
    let has_own = own.iter().any(|it| it.likeness.fits() && it.likeness.beats(usual_likeness));
    match &(if has_own || usual.is_empty() { own } else { usual })[..] {
        [] => Err("has other rows than the first chunk's output".into()),
        [one, other, ..] if one.likeness.fits() && other.likeness.fits() => {
            Err(format!("fits as {} and as {}", one.form.words(), other.form.words()))
        }
        [one, others @ ..] => Ok(others.iter().find(|it| it.likeness.fits()).unwrap_or(one).form),
    }
}

pub fn note(stages: &[Raw<'_>], forms: &[Form]) -> Option<String> {
    let (first, form) = (stages.first()?, forms.first()?);
    let mut words: Vec<String> = forms.iter().map(|form| form.words()).collect();
    words.dedup();
    let rows: BTreeSet<u64> = first.dumps.iter().map(|dump| (dump.bytes / form.row_bytes()) as u64).collect();
    let rows: Vec<String> = rows.iter().rev().take(4).map(u64::to_string).collect();
    Some(format!("the raw dumps were read as {}, with {} rows a step", words.join(", then "), rows.join(" or ")))
}
