//! `strftime` as glibc has it in the C locale, so that a template gives one path on every platform.

use super::{Put, decimal, parse_digits, split_run};
use crate::platform::facts::ZonedTime;

const WEEKDAYS: &[u8] = b"Sunday Monday Tuesday Wednesday Thursday Friday Saturday";
const MONTHS: &[u8] = b"January February March April May June July August September October November December";
const SECONDS_PER_DAY: i64 = 86_400;
/// A wider field is no conversion, and is copied.
const MAX_WIDTH: u64 = 255;

pub(super) fn write(format: &[u8], time: &ZonedTime, put: Put<'_>) {
    // Most pieces are two bytes, which are cheaper to gather here than to hand on one by one.
    let mut out = Batch { put, bytes: [0; 32], length: 0 };
    Calendar::new(time).write(format, false, &mut out);
    out.flush();
}

/// Writes seconds since 1970 in UTC.
pub(crate) fn write_utc(format: &[u8], unix_seconds: i64, put: Put<'_>) {
    write(format, &ZonedTime::new(unix_seconds, 0, b"UTC"), put);
}

/// Writes `%F_%H.%M`. Interpreting that format would be a quarter of a usual template's time.
pub(super) fn write_default(time: &ZonedTime, put: Put<'_>) {
    let Calendar { year: year @ 1000..=9999, month, day, second_of_day, .. } = Calendar::new(time) else {
        return write(b"%F_%H.%M", time, put);
    };
    let mut text = *b"YYYY-mm-dd_HH.MM";
    let (hour, minute) = (second_of_day / 3600, second_of_day / 60 % 60);
    for (at, value) in [(0, year / 100), (2, year % 100), (5, month), (8, day), (11, hour), (14, minute)] {
        [text[at], text[at + 1]] = [b'0' + value as u8 / 10, b'0' + value as u8 % 10];
    }
    put(&text);
}

struct Batch<'a> {
    put: Put<'a>,
    bytes: [u8; 32],
    length: usize,
}

impl Batch<'_> {
    fn push(&mut self, byte: u8) {
        if self.length >= self.bytes.len() {
            self.flush();
        }
        self.bytes[self.length] = byte;
        self.length += 1;
    }

    fn pad(&mut self, byte: u8, count: usize) {
        (0..count).for_each(|_| self.push(byte));
    }

    fn flush(&mut self) {
        (self.put)(&self.bytes[..self.length]);
        self.length = 0;
    }
}

/// What a conversion stands for.
enum Field<'a> {
    /// The value, its usual width, and what pads it.
    Number(i64, usize, u8),
    Text(&'a [u8]),
    /// Other conversions.
    Format(&'static [u8]),
}

/// What stands between a `%` and its letter.
#[derive(Default)]
struct Flags {
    /// The last of `-`, `_` and `0`.
    padding: Option<u8>,
    upper: bool,
    swap_case: bool,
    width: usize,
}

struct Calendar<'a> {
    time: &'a ZonedTime,
    year: i64,
    /// From 1.
    month: i64,
    day: i64,
    /// From 0.
    day_of_year: i64,
    /// 0 is Sunday.
    weekday: i64,
    second_of_day: i64,
}

fn days_in_year(year: i64) -> i64 {
    365 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0))
}

impl<'a> Calendar<'a> {
    fn new(time: &'a ZonedTime) -> Self {
        const DAYS_PER_400_YEARS: i64 = 146_097;
        const DAYS_BEFORE_1970: i64 = 719_162;
        let local = time.unix_seconds.saturating_add(time.utc_offset.into());
        let days = local.div_euclid(SECONDS_PER_DAY);
        // Counted from the year 1, each cycle of years has its odd day at its very end.
        let since_year_1 = days + DAYS_BEFORE_1970;
        let mut year = 1 + 400 * since_year_1.div_euclid(DAYS_PER_400_YEARS);
        let mut day_of_year = since_year_1.rem_euclid(DAYS_PER_400_YEARS);
        for (years, length, most) in [(100, 36_524, 3), (4, 1461, 24), (1, 365, 3)] {
            let cycles = (day_of_year / length).min(most);
            year += years * cycles;
            day_of_year -= length * cycles;
        }
        let (mut month, mut day) = (1, day_of_year + 1);
        for length in [31, days_in_year(year) - 337, 31, 30, 31, 30, 31, 31, 30, 31, 30] {
            if day <= length {
                break;
            }
            (month, day) = (month + 1, day - length);
        }
        let (weekday, second_of_day) = ((days + 4).rem_euclid(7), local.rem_euclid(SECONDS_PER_DAY));
        Self { time, year, month, day, day_of_year, weekday, second_of_day }
    }

    /// ISO 8601's year and week, which are those of the week's Thursday.
    fn iso_week(&self) -> (i64, i64) {
        let thursday = self.day_of_year - (self.weekday + 6) % 7 + 3;
        if thursday < 0 {
            (self.year - 1, (thursday + days_in_year(self.year - 1)) / 7 + 1)
        } else if thursday >= days_in_year(self.year) {
            (self.year + 1, 1)
        } else {
            (self.year, thursday / 7 + 1)
        }
    }

    fn field(&self, letter: u8) -> Option<Field<'a>> {
        let name = |names: &'static [u8], index: i64| names.split(|&byte| byte == b' ').nth(index as usize);
        let two_digits = |value| Field::Number(value, 2, b'0');
        let hour = self.second_of_day / 3600;
        Some(match letter {
            b'Y' => Field::Number(self.year, 1, b'0'),
            b'y' => two_digits(self.year.rem_euclid(100)),
            b'C' => two_digits(self.year.div_euclid(100)),
            b'G' => Field::Number(self.iso_week().0, 1, b'0'),
            b'g' => two_digits(self.iso_week().0.rem_euclid(100)),
            b'V' => two_digits(self.iso_week().1),
            b'U' => two_digits((self.day_of_year + 7 - self.weekday) / 7),
            b'W' => two_digits((self.day_of_year + 7 - (self.weekday + 6) % 7) / 7),
            b'm' => two_digits(self.month),
            b'B' => Field::Text(name(MONTHS, self.month - 1)?),
            b'b' | b'h' => Field::Text(name(MONTHS, self.month - 1)?.get(..3)?),
            b'd' => two_digits(self.day),
            b'e' => Field::Number(self.day, 2, b' '),
            b'j' => Field::Number(self.day_of_year + 1, 3, b'0'),
            b'A' => Field::Text(name(WEEKDAYS, self.weekday)?),
            b'a' => Field::Text(name(WEEKDAYS, self.weekday)?.get(..3)?),
            b'u' => Field::Number((self.weekday + 6) % 7 + 1, 1, b'0'),
            b'w' => Field::Number(self.weekday, 1, b'0'),
            b'H' => two_digits(hour),
            b'k' => Field::Number(hour, 2, b' '),
            b'I' => two_digits((hour + 11) % 12 + 1),
            b'l' => Field::Number((hour + 11) % 12 + 1, 2, b' '),
            b'p' | b'P' => Field::Text(if hour < 12 { b"AM" } else { b"PM" }),
            b'M' => two_digits(self.second_of_day / 60 % 60),
            b'S' => two_digits(self.second_of_day % 60),
            b's' => Field::Number(self.time.unix_seconds, 1, b' '),
            b'z' => {
                let minutes = i64::from(self.time.utc_offset).abs() / 60;
                Field::Number(minutes / 60 * 100 + minutes % 60, 4, b'0')
            }
            b'Z' => Field::Text(split_run(&self.time.zone, |&byte| byte != 0).0),
            b'c' => Field::Format(b"%a %b %e %T %Y"),
            b'D' | b'x' => Field::Format(b"%m/%d/%y"),
            b'F' => Field::Format(b"%Y-%m-%d"),
            b'R' => Field::Format(b"%H:%M"),
            b'r' => Field::Format(b"%I:%M:%S %p"),
            b'T' | b'X' => Field::Format(b"%H:%M:%S"),
            b'n' => Field::Text(b"\n"),
            b't' => Field::Text(b"\t"),
            b'%' => Field::Text(b"%"),
            _ => return None,
        })
    }

    fn write(&self, mut format: &[u8], upper: bool, out: &mut Batch<'_>) {
        while let [first, rest @ ..] = format {
            let converted = if *first == b'%' { self.convert(rest, upper, out) } else { None };
            format = converted.unwrap_or_else(|| {
                out.push(*first);
                rest
            });
        }
    }

    /// Writes the conversion that follows a `%`, and returns the rest. `None` if there is none.
    fn convert<'f>(&self, format: &'f [u8], upper: bool, out: &mut Batch<'_>) -> Option<&'f [u8]> {
        let (flags, letter, rest) = Flags::parse(format, upper)?;
        let filler = if flags.padding == Some(b'0') { b'0' } else { b' ' };
        match self.field(letter)? {
            Field::Number(value, usual_width, usual_filler) => {
                if letter == b'z' || value < 0 {
                    out.push(if value < 0 || self.time.utc_offset < 0 { b'-' } else { b'+' });
                }
                let buffer = &mut [0; 20];
                let digits = decimal(value.unsigned_abs(), buffer);
                let width = if flags.padding == Some(b'-') { flags.width } else { flags.width.max(usual_width) };
                out.pad(flags.padding.map_or(usual_filler, |_| filler), width.saturating_sub(digits.len()));
                digits.iter().for_each(|&digit| out.push(digit));
            }
            Field::Text(text) => {
                out.pad(filler, flags.width.saturating_sub(text.len()));
                let lower = letter == b'P' || flags.swap_case && matches!(letter, b'p' | b'Z');
                let upper = flags.upper || flags.swap_case;
                for byte in text {
                    out.push(match (lower, upper) {
                        (true, _) => byte.to_ascii_lowercase(),
                        (_, true) => byte.to_ascii_uppercase(),
                        _ => *byte,
                    });
                }
            }
            Field::Format(format) => {
                if flags.width > 0 {
                    let mut length = 0;
                    write(format, self.time, &mut |piece| length += piece.len());
                    out.pad(filler, flags.width.saturating_sub(length));
                }
                self.write(format, flags.upper, out);
            }
        }
        Some(rest)
    }
}

impl Flags {
    /// The flags, the conversion's letter, and what follows it.
    fn parse(format: &[u8], upper: bool) -> Option<(Self, u8, &[u8])> {
        let mut flags = Self { upper, ..Self::default() };
        let (marks, rest) = split_run(format, |byte| matches!(byte, b'-' | b'_' | b'0' | b'^' | b'#'));
        for &mark in marks {
            match mark {
                b'^' => flags.upper = true,
                b'#' => flags.swap_case = true,
                _ => flags.padding = Some(mark),
            }
        }
        let (width, rest) = split_run(rest, u8::is_ascii_digit);
        flags.width = Some(parse_digits(width)).filter(|&width| width <= MAX_WIDTH)? as usize;
        // The C locale has no other eras or digits for `E` and `O` to choose.
        let ([b'E' | b'O', letter, rest @ ..] | [letter, rest @ ..]) = rest else { return None };
        Some((flags, *letter, rest))
    }
}
