//! The process's own dumper, and the macros that use it.

use crate::dumper::{Dumper, PROCESS_DUMPER};

/// The dumper that the macros use. Its run ends when the process exits.
#[inline(always)]
pub fn global() -> &'static Dumper {
    &PROCESS_DUMPER
}

/// Dumps a value through the [`global`] dumper, or through another given as `dumper: …`.
///
/// The name is evaluated only if the site is enabled, and the value only if the name filter lets it
/// through too; off costs one load and a branch. A failure is counted and logged, and the program goes on.
///
/// ```
/// use llmdump::{Kind, Tensor, dump};
///
/// let (tokens, hidden) = ([1, 15043], [0.0f32; 128]);
/// dump!(Kind::Prompt, "text", "Hello");
/// llmdump::global().set_step(0);
/// dump!(Kind::Inputs, "input_tokens", &tokens);
/// llmdump::global().set_chunk(0);
/// dump!(Kind::ChunkOutput, "output", Tensor::new(&hidden, &[2, 64]));
/// ```
#[macro_export]
macro_rules! dump {
    (dumper: $dumper:expr, $site:expr, $name:expr, $value:expr $(,)?) => {
        // A `match` keeps the arguments' temporaries alive, and hides no name of the caller's.
        match (&$dumper, $crate::Site::from($site)) {
            (dumper, site) => {
                if dumper.enabled(site) {
                    // As an argument, the name may be anything that coerces to `&str`.
                    match ::core::convert::identity::<&::core::primitive::str>($name) {
                        name if dumper.wants(site, name) => _ = dumper.dump(site, name, $value),
                        _ => {}
                    }
                }
            }
        }
    };
    ($site:expr, $name:expr, $value:expr $(,)?) => {
        $crate::dump!(dumper: $crate::global(), $site, $name, $value)
    };
}

/// Whether the [`global`] dumper would take a dump at this site. See [`Dumper::enabled`].
#[macro_export]
macro_rules! enabled {
    ($site:expr $(,)?) => {
        $crate::global().enabled($site)
    };
}
