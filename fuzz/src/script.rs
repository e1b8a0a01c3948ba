//! Takes an input as a runtime's calls, so that the real writers make a run of it, which must read back.

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use llmdump::settings::Key;
use llmdump::{DType, Dumper, Form, Kind, Origin, Position, Quantization, Site, Tensor, TensorInfo, TokenAxis, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::folder::Folder;
use crate::reading;
use llmdump_host::run::{Run, Stored};

/// After this many the script ends, since short runs are tried faster. One call on a cache may still make many.
const MAX_DUMPS: usize = 8;

const DTYPES: &str = "f64 f32 f16 bf16 f8e4m3 f8e5m2 i64 i32 i16 i8 u64 u32 u16 u8 bool i4 u4 i2 u2";

/// A dump that was acknowledged.
struct Made {
    about: String,
    data: Vec<u8>,
}

pub struct Script<'a> {
    input: Unstructured<'a>,
    dumper: Dumper,
    position: Position,
    /// Two caches, in which one byte stands for each position's content.
    caches: [Vec<u8>; 2],
    made: Vec<Made>,
}

/// The same bytes for the same `seed`.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    (0..length).map(|index| xxh3_64_with_seed(&index.to_le_bytes(), seed) as u8).collect()
}

/// Writes the run that `input` spells, and reads it through the tool, live or closed.
pub fn check_round_trip(input: &[u8], format: &str) {
    let folder = Folder::default();
    let script = Script::play(input, &folder, format);
    if input.len().is_multiple_of(2) {
        script.close();
    }
    script.check(&reading::open(folder.path()).unwrap());
}

impl<'a> Script<'a> {
    /// The run stays open until this is closed or dropped.
    pub fn play(input: &'a [u8], folder: &Folder, format: &str) -> Self {
        let (input, dumper) = (Unstructured::new(input), folder.dumper(format));
        let mut script = Self { input, dumper, position: Position::default(), caches: [vec![], vec![]], made: vec![] };
        script.dump(Kind::Prompt, "text", Value::text(b"Hello"), None);
        while !script.input.is_empty() && script.made.len() < MAX_DUMPS && script.call().is_ok() {}
        script
    }

    pub fn close(&self) {
        self.dumper.close().unwrap();
    }

    fn call(&mut self) -> Result<()> {
        match self.input.int_in_range(0..=15u8)? {
            0 => self.position.step = self.input.arbitrary()?,
            1 => (self.position.sequence, self.position.chunk) = self.input.arbitrary()?,
            2 => {
                let (key, value) = (self.text()?, self.text()?);
                _ = self.dumper.set_fact(key, value);
            }
            3 => self.dumper.pin(Key::Data, self.input.choose(&["full", "full", "summary", "nan"])?).unwrap(),
            4..=8 => self.dump_cache()?,
            _ => self.dump_any()?,
        }
        Ok(())
    }

    fn text(&mut self) -> Result<&'a str> {
        let length = self.input.int_in_range(0..=7)?;
        Ok(self.input.bytes(length)?.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
    }

    fn dump_any(&mut self) -> Result<()> {
        let dtype = match self.input.arbitrary::<u8>()? {
            number @ ..190 => DTYPES.split(' ').nth(usize::from(number) / 10).unwrap().parse().unwrap(),
            number => DType::from_ggml((number - 190).into()),
        };
        let rank = self.input.int_in_range(0..=3)?;
        let mut shape =
            (0..rank).map(|_| self.input.choose(&[1, 2, 3, 1, 0, 9]).copied()).collect::<Result<Vec<_>>>()?;
        shape.last_mut().into_iter().for_each(|row| *row *= dtype.block().map_or(1, |block| block.0));
        let Ok(mut info) = TensorInfo::new(dtype, &shape) else { return Ok(()) };
        let (flags, axis): (u8, usize) = (self.input.arbitrary()?, self.input.int_in_range(0..=rank)?);
        let channels = 0..shape.get(axis).map_or(1, |&size| size.min(9));
        let (scales, zero_points): (Vec<f32>, Vec<i32>) = match flags & 3 {
            0 => channels.map(|_| self.input.arbitrary::<(f32, i32)>()).collect::<Result<_>>()?,
            _ => Default::default(),
        };
        if let ([scale, ..], [zero_point, ..]) = (&scales[..], &zero_points[..]) {
            let per_axis = info.with_quantization(Quantization::per_axis(axis, &scales, &zero_points));
            info = per_axis.or(info.with_quantization(Quantization::per_tensor(*scale, *zero_point))).unwrap();
        }
        if flags & 4 != 0 {
            let tokens = TokenAxis::new(axis, self.input.arbitrary()?).padded(usize::from(flags >> 7), 0);
            info = info.with_tokens(tokens).unwrap_or(info);
        }
        let origin = match flags & 24 {
            0 => {
                let (id, line) = self.input.arbitrary()?;
                Some(Origin::new(id, self.text()?).at(self.text()?, self.text()?, line))
            }
            _ => None,
        };
        let mut data = noise(flags.into(), info.byte_len().unwrap_or(5));
        let chosen = data.len().min(8);
        self.input.fill_buffer(&mut data[..chosen])?;
        let tensor = Tensor::from_info(info, &data).unwrap();
        let value = Value::with_form(*self.input.choose(Form::ALL)?, tensor).or(Value::with_form(Form::Tensor, tensor));
        let (kind, name) = (*self.input.choose(Kind::ALL)?, self.text()?);
        self.dump(kind, name, value.unwrap(), origin);
        Ok(())
    }

    /// Changes a cache in one way over some steps, and dumps it at each.
    fn dump_cache(&mut self) -> Result<()> {
        let [which, change, at, mut content]: [u8; 4] = self.input.arbitrary()?;
        let (outer, row_bytes, name) = [(2, 2, "v"), (1, 5, "k")][usize::from(which & 1)];
        self.dumper.pin(Key::Kv, &format!("{outer}x{row_bytes}")).unwrap();
        // 70 passes the longest chain of records.
        for _ in 0..if which >= 0xfc { 70 } else { 1 + (which >> 6) } {
            let cache = &mut self.caches[usize::from(which & 1)];
            let at = usize::from(at) % (cache.len() + 1);
            match change % 7 {
                0 => cache.push(content),
                1 => cache.extend([content; 4]),
                2 => cache.truncate(at),
                3 => cache.rotate_left(at),
                4 => cache[at..].reverse(),
                5 => cache.get_mut(at).into_iter().for_each(|position| *position = content),
                _ => drop(cache.drain(..at.min(1))),
            }
            content = content.wrapping_add(change / 7);
            let rows = |plane| cache.iter().flat_map(move |content| std::iter::repeat_n(content ^ plane, row_bytes));
            let data: Vec<u8> = (0..outer).flat_map(rows).collect();
            let shape = [outer.into(), cache.len(), row_bytes];
            let tensor = Tensor::from_bytes(DType::F8E5M2, &data, &shape).unwrap().with_tokens(TokenAxis::new(1, 0));
            let value =
                if which & 2 == 0 { Value::with_form(Form::Tensor, tensor.unwrap()) } else { Ok(Value::bytes(&data)) };
            self.position.step = self.position.step.wrapping_add(1);
            self.dump(Kind::Cache, name, value.unwrap(), None);
        }
        Ok(())
    }

    fn dump(&mut self, kind: Kind, name: &str, value: Value<'_>, origin: Option<Origin<'_>>) {
        let site = Site::from(kind).at(self.position);
        if self.dumper.dump(origin.map_or(site, |origin| site.under(origin)), name, value).is_ok() {
            let Position { sequence, step, chunk } = self.position;
            let at = Position {
                sequence,
                step: step * u64::from(kind.has_step()),
                chunk: chunk * u64::from(kind.has_chunk()),
            };
            let (form, tensor) = (value.form(), value.tensor());
            self.made
                .push(Made { about: about(kind, at, name, form, tensor.info(), origin), data: data(form, &tensor) });
        }
    }

    fn check(&self, run: &Run) {
        assert_eq!(run.problems().unwrap().listed.first().map(|problem| &problem.what), None);
        assert_eq!(run.dumps().len(), self.made.len());
        assert_eq!(run.catalog().drops.values().sum::<u64>(), self.dumper.status().drops.total());
        for (dump, made) in run.dumps().iter().zip(&self.made) {
            let details = run.describe(dump).unwrap();
            let read = about(dump.kind, dump.position(), run.name(dump), dump.form, &details.info(), details.origin());
            assert_eq!(read, made.about);
            if dump.stored == Stored::Data {
                assert_eq!(data(dump.form, &run.load(dump).unwrap().tensor()), made.data, "{read}");
            }
        }
    }
}

/// All that a dump is, but its data.
fn about(
    kind: Kind,
    at: Position,
    name: &str,
    form: Form,
    info: &TensorInfo<'_>,
    origin: Option<Origin<'_>>,
) -> String {
    let scales = info.quantization().map(|quantization| {
        let channels = (0..quantization.channels()).map(|channel| quantization.get(channel));
        // JSON has one `null` for every scale that is not finite.
        let channels = channels.map(|(scale, zero_point)| (scale.is_finite().then_some(scale), zero_point));
        (quantization.axis(), channels.collect::<Vec<_>>())
    });
    format!("{:?}", (kind, at, name, form, info.dtype(), info.shape(), info.tokens(), scales, origin))
}

/// Numbers may be stored as text, which keeps their values but not a NaN's payload.
fn data(form: Form, tensor: &Tensor<'_>) -> Vec<u8> {
    match form {
        Form::Number | Form::List => {
            format!("{:?}", (0..).map_while(|index| tensor.get(index)).collect::<Vec<_>>()).into()
        }
        _ => tensor.dense_bytes().unwrap().to_vec(),
    }
}
