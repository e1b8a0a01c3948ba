//! Picks the processor's vector kernels, if it has any.

cfg_if::cfg_if! {
    if #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))] {
        mod avx2;
        mod blocks;
        mod portable;
        mod runs;
        use avx2 as native;
        pub(super) use runs::Kernels;
    } else if #[cfg(all(target_arch = "aarch64", target_feature = "neon"))] {
        mod blocks;
        mod neon;
        mod portable;
        mod runs;
        use neon as native;
        pub(super) use runs::Kernels;
    } else {
        /// There are none for this processor.
        #[derive(Clone, Copy)]
        pub(super) enum Kernels {}

        impl Kernels {
            pub fn detect() -> Option<Self> {
                None
            }

            pub fn add(self, _: &mut super::Tally, _: crate::value::DType, _: &[u8]) -> usize {
                match self {}
            }
        }
    }
}
