//! Numbers and lists in `.txt` files: `7`, `{1, 2, 3}`.

use anyhow::{Context, Result, bail};
use llmdump::{DType, Form, Scalar, Tensor};

/// The form and the items, if the text is laid out as a number or a list.
fn items(text: &[u8]) -> Option<(Form, impl Iterator<Item = &str> + Clone)> {
    let text = str::from_utf8(text).ok()?.trim_start_matches('\u{feff}');
    let (form, inner) = match text.trim().strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
        Some(inner) => (Form::List, inner.trim()),
        // " 7" and "1," are pieces of text that a token decodes to.
        None if text.is_empty() || text.starts_with(char::is_whitespace) || text.contains(',') => return None,
        None => (Form::Number, text),
    };
    Some((form, inner.split_terminator(',').map(str::trim)))
}

/// What a file with no index holds: `None` for text.
pub fn guess(text: &[u8]) -> Option<(Form, DType, usize)> {
    let (form, items) = items(text)?;
    let all = |parses: fn(&str) -> bool| items.clone().all(parses);
    // A lone word such as "infinity", or "007", is more likely a token's text.
    let written_as_number = |item: &str| {
        let digits = item.strip_prefix('-').unwrap_or(item).as_bytes();
        matches!(digits, [b'0'] | [b'0', b'.', _, ..] | [b'1'..=b'9', ..] | b"NaN" | b"nan" | b"inf")
    };
    if form == Form::Number && !all(written_as_number) {
        return None;
    }
    let dtype = if all(|item| item.parse::<i64>().is_ok()) {
        DType::I64
    } else if all(|item| item.parse::<u64>().is_ok()) {
        DType::U64
    } else {
        all(|item| item.parse::<f64>().is_ok()).then_some(DType::F64)?
    };
    Some((form, dtype, items.count()))
}

/// The dense bytes of the numbers in `text`, each of which must be a value of `dtype`.
pub fn parse(text: &[u8], dtype: DType) -> Result<Vec<u8>> {
    let (_, items) = items(text).context("it is not a number or a {list}")?;
    let Some((1, bits)) = dtype.block() else { bail!("a list cannot hold {dtype}") };
    let mut bytes = Vec::new();
    for (index, item) in items.enumerate() {
        let code = encode(item, dtype, bits).with_context(|| format!("item {index} is not a value of {dtype}"))?;
        match (index * bits % 8, bytes.last_mut()) {
            (shift @ 1.., Some(last)) => *last |= (code as u8) << shift,
            _ => bytes.extend_from_slice(&code.to_le_bytes()[..bits.div_ceil(8)]),
        }
    }
    Ok(bytes)
}

fn encode(item: &str, dtype: DType, bits: usize) -> Option<u64> {
    let decode = |code: u64| {
        Tensor::from_bytes(dtype, &code.to_le_bytes()[..bits.div_ceil(8)], &[]).ok().and_then(|tensor| tensor.get(0))
    };
    match decode(0)? {
        Scalar::F64(_) => item.parse().ok().map(f64::to_bits),
        Scalar::F32(_) if bits == 32 => item.parse::<f32>().ok().map(|value| value.to_bits().into()),
        Scalar::F32(_) => encode_small_float(item.parse().ok()?, bits, |code| decode(code).map(Scalar::to_f64)),
        _ => {
            let value = item.parse::<i128>().ok()?;
            let code = value as u64 & (u64::MAX >> (64 - bits));
            let stored = match decode(code)? {
                Scalar::Int(stored) => i128::from(stored),
                Scalar::UInt(stored) => stored.into(),
                other => other.to_f64() as i128,
            };
            (stored == value).then_some(code)
        }
    }
}

/// A float's codes rise with its magnitude and end in NaNs, so a binary search finds the one that decodes to `value`.
fn encode_small_float(value: f32, bits: usize, decode: impl Fn(u64) -> Option<f64>) -> Option<u64> {
    let sign = 1 << (bits - 1);
    if value.is_nan() {
        return Some(sign - 1);
    }
    let magnitude = f64::from(value.abs());
    let (mut low, mut high) = (0, sign - 1);
    while low < high {
        let middle = (low + high) / 2;
        if decode(middle)? < magnitude { low = middle + 1 } else { high = middle }
    }
    (decode(low)? == magnitude).then_some(if value.is_sign_negative() { low | sign } else { low })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_pieces_stay_text() {
        for text in ["", " 7", "007", "1,", "infinity", "+1", "\n", "{a}", "7 cats"] {
            assert_eq!(guess(text.as_bytes()), None, "{text:?}");
        }
        assert_eq!(guess(b"-7"), Some((Form::Number, DType::I64, 1)));
        assert_eq!(guess(b"{}"), Some((Form::List, DType::I64, 0)));
        assert_eq!(guess("\u{feff}{1, 2.5,nan }\r\n".as_bytes()), Some((Form::List, DType::F64, 3)));
    }

    #[test]
    fn every_small_value_reads_back_from_its_text() {
        for (dtype, width) in [(DType::F16, 2), (DType::BF16, 2), (DType::F8E4M3, 1), (DType::I8, 1)] {
            for code in (0..=u16::MAX >> (16 - 8 * width)).step_by(if width == 1 { 1 } else { 7 }) {
                let bytes = &code.to_le_bytes()[..width];
                let value = Tensor::from_bytes(dtype, bytes, &[]).unwrap().get(0).unwrap();
                if !value.to_f64().is_nan() {
                    assert_eq!(parse(value.to_string().as_bytes(), dtype).unwrap(), bytes, "{dtype} {value}");
                }
            }
        }
        assert_eq!(parse(b"{1, -2, 0, -1, 1}", DType::I2).unwrap(), [0b1100_1001, 1]);
        assert!(parse(b"{256}", DType::U8).is_err());
    }
}
