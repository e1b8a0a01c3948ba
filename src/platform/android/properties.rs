//! System properties, through the calls that bionic has had since API 23.

use core::ffi::{CStr, c_char, c_int, c_void};

/// `PROP_VALUE_MAX`: 91 bytes and a NUL.
const VALUE_BYTES: usize = 92;

unsafe extern "C" {
    fn __system_property_area_serial() -> u32;
    fn __system_property_find(name: *const c_char) -> *const c_void;
    fn __system_property_serial(property: *const c_void) -> u32;
    fn __system_property_read(property: *const c_void, name: *mut c_char, value: *mut c_char) -> c_int;
}

#[derive(Clone, Copy)]
struct Watched {
    /// The address of bionic's `prop_info`, or 0 while the property does not exist.
    handle: usize,
    serial: Option<u32>,
}

/// Watches `N` properties for changes.
pub(crate) struct Properties<const N: usize> {
    area_serial: Option<u32>,
    fork_generation: usize,
    watched: [Watched; N],
}

impl<const N: usize> Properties<N> {
    pub const fn new() -> Self {
        Self { area_serial: None, fork_generation: 0, watched: [Watched { handle: 0, serial: None }; N] }
    }

    /// Calls `changed` with the index and value of each property that was set since the last poll.
    pub fn poll(&mut self, names: &[&CStr; N], changed: &mut dyn FnMut(usize, &[u8])) {
        // The zygote may remap the property area, so handles do not outlive a fork.
        let fork_generation = crate::platform::fork_generation();
        if self.fork_generation != fork_generation {
            *self = Self { fork_generation, ..Self::new() };
        }
        // SAFETY: it has no preconditions.
        let area_serial = Some(unsafe { __system_property_area_serial() });
        if core::mem::replace(&mut self.area_serial, area_serial) == area_serial {
            return;
        }
        for (index, (name, watched)) in names.iter().zip(&mut self.watched).enumerate() {
            if watched.handle == 0 {
                // SAFETY: the name ends in a NUL.
                watched.handle = unsafe { __system_property_find(name.as_ptr()) }.expose_provenance();
            }
            if watched.handle == 0 {
                continue;
            }
            let property = core::ptr::with_exposed_provenance(watched.handle);
            // The serial is read before the value, so a change in between shows at the next poll.
            // SAFETY: `find` returned the handle in this process, and properties are never removed.
            let serial = Some(unsafe { __system_property_serial(property) });
            if core::mem::replace(&mut watched.serial, serial) != serial {
                let mut value = [0u8; VALUE_BYTES];
                // SAFETY: the handle is as above, the name may be null, and bionic writes at most `VALUE_BYTES`.
                let length =
                    unsafe { __system_property_read(property, core::ptr::null_mut(), value.as_mut_ptr().cast()) };
                changed(index, value.get(..length as usize).unwrap_or_default());
            }
        }
    }
}
