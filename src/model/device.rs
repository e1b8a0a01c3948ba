//! The kinds of device that a model is compiled for.

use core::fmt;

/// A kind of device, by its DLPack code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Device(pub i32);

impl Device {
    /// `cpu`.
    pub const CPU: Self = Self(1);
    /// `gpu`.
    pub const GPU: Self = Self(2);
    /// `opencl`.
    pub const OPENCL: Self = Self(4);
    /// Any other name. It matches only itself.
    pub const OTHER: Self = Self(12);

    const NAMED: [(Self, &'static str); 3] = [(Self::CPU, "cpu"), (Self::GPU, "gpu"), (Self::OPENCL, "opencl")];

    /// The device with exactly this name, or [`OTHER`](Self::OTHER).
    pub fn from_name(name: &str) -> Self {
        Self::NAMED.iter().find(|named| named.1 == name).map_or(Self::OTHER, |named| named.0)
    }

    /// Its name, if it has one.
    pub fn name(self) -> Option<&'static str> {
        Self::NAMED.iter().find(|named| named.0 == self).map(|named| named.1)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => f.write_str(name),
            None => write!(f, "device type {}", self.0),
        }
    }
}
