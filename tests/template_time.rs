//! `%launch_time%`, and its formats against glibc's `strftime`.

use llmdump::template::{Expander, Given, LocalTime};

fn launch_time(variables: &[(&str, &str)], time: LocalTime) -> String {
    let mut facts = Given::new(&[]);
    (facts.variables, facts.launch_time) = (variables, time);
    Expander::new(&facts).expand_to_string("%launch_time%").unwrap()
}

fn formatted(format: &str, time: LocalTime) -> String {
    launch_time(&[("LLMDUMP_TIME_FORMAT", format)], time)
}

#[test]
fn our_format_variable_wins() {
    assert_eq!(launch_time(&[("ROCP_TIME_FORMAT", "%m"), ("LLMDUMP_TIME_FORMAT", "%Y")], LocalTime::utc(0)), "1970");
}

#[test]
fn the_default_is_the_date_and_the_minute() {
    for step in -400..3000 {
        let time = LocalTime::new(step * 99_999_989, 3600, "CET");
        assert_eq!(launch_time(&[], time), formatted("%F_%H.%M", time));
    }
}

#[test]
fn the_time_is_local() {
    assert_eq!(formatted("%F %R %z %Z %s", LocalTime::new(60, -12_600, "NST")), "1969-12-31 20:31 -0330 NST 60");
}

#[test]
fn what_is_no_conversion_is_copied() {
    assert_eq!(formatted("%q %999999999999Y %-", LocalTime::utc(0)), "%q %999999999999Y %-");
}

#[test]
fn the_ends_of_time_do_not_overflow() {
    assert_eq!(formatted("%F %G", LocalTime::new(i64::MAX, i32::MAX, "")), "292277026596-12-04 292277026596");
    assert_eq!(formatted("%F", LocalTime::new(i64::MIN, i32::MIN, "")), "-292277022657-01-27");
}

#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod glibc {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn strftime(format: &str, unix_seconds: i64) -> String {
        let (format, mut buffer) = (std::ffi::CString::new(format).unwrap(), [0u8; 512]);
        // SAFETY: a `tm` may be all zeros, and each pointer is to a whole value or a C string.
        let length = unsafe {
            let mut time: libc::tm = std::mem::zeroed();
            libc::gmtime_r(&unix_seconds, &mut time);
            time.tm_zone = c"UTC".as_ptr();
            libc::strftime(buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr(), &time)
        };
        String::from_utf8(buffer[..length].into()).unwrap()
    }

    #[test]
    fn every_day_of_a_cycle_of_calendars() {
        const FORMAT: &str = "%F %j %a %U %W %G-%V";
        for day in (10_000..21_000).chain(47_400..47_600) {
            assert_eq!(formatted(FORMAT, LocalTime::utc(day * 86_400)), strftime(FORMAT, day * 86_400));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn conversions_with_flags_and_widths(
            format in "(%[-_0^#]{0,2}(1|3|12)?[aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyYZ%]|%z|%E[cxYy]|%O[dHm]|[.é]){0,3}",
            unix_seconds in -10_000_000_000..20_000_000_000i64,
        ) {
            prop_assert_eq!(formatted(&format, LocalTime::utc(unix_seconds)), strftime(&format, unix_seconds));
        }
    }
}
