//! A context, and the place in the source that made it.

use core::fmt::{self, Display};

use super::{PATH_TOO_LONG, joined};
use crate::value::Error;

/// Makes a [`Context`](crate::context::Context) whose location includes the calling function, which only a macro can see.
///
/// It takes nothing, a name, or a parent (an info or a name-and-id) and a name.
#[macro_export]
macro_rules! context {
    () => {
        $crate::context!("")
    };
    ($name:expr $(,)?) => {
        $crate::context::Context::new($name).at($crate::context::Location::__around(|| {}))
    };
    ($parent:expr, $name:expr $(,)?) => {
        $parent.context($name).at($crate::context::Location::__around(|| {}))
    };
}

/// A place in a program's source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Location<'a> {
    function: &'a str,
    file: &'a str,
    line: u32,
}

impl<'a> Location<'a> {
    /// A location that the caller knows, such as one in C or in a model's Python source.
    #[inline]
    pub const fn new(function: &'a str, file: &'a str, line: u32) -> Self {
        Self { function, file, line }
    }

    /// The caller's file and line, with no function.
    #[inline]
    #[track_caller]
    pub const fn caller() -> Self {
        let caller = core::panic::Location::caller();
        Self::new("", caller.file(), caller.line())
    }

    /// A closure's type is named after the function around it.
    #[doc(hidden)]
    #[inline]
    #[track_caller]
    pub fn __around<F: Fn()>(_closure: F) -> Self {
        let mut function = core::any::type_name::<F>();
        while let Some(outer) = function.strip_suffix("::{{closure}}") {
            function = outer;
        }
        Self { function, ..Self::caller() }
    }

    /// The function, or `""` if it is not known.
    pub const fn function(&self) -> &'a str {
        self.function
    }

    /// The source file.
    pub const fn file(&self) -> &'a str {
        self.file
    }

    /// The line in the file, from 1.
    pub const fn line(&self) -> u32 {
        self.line
    }
}

/// A name, a source location and perhaps a parent. Making or copying one touches nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Context<'a> {
    name: &'a str,
    location: Location<'a>,
    parent_id: u64,
    /// `None` if it was too long to keep.
    pub(super) parent_path: Option<&'a str>,
}

impl<'a> Context<'a> {
    /// A context with no parent, at the caller's file and line.
    #[inline]
    #[track_caller]
    pub const fn new(name: &'a str) -> Self {
        Self::under(0, Some(""), name)
    }

    #[inline]
    #[track_caller]
    pub(super) const fn under(parent_id: u64, parent_path: Option<&'a str>, name: &'a str) -> Self {
        Self { name, location: Location::caller(), parent_id, parent_path }
    }

    /// The same context, at another location.
    #[inline]
    #[must_use]
    pub const fn at(self, location: Location<'a>) -> Self {
        Self { location, ..self }
    }

    /// The context's own name.
    pub const fn name(&self) -> &'a str {
        self.name
    }

    /// Where it was made.
    pub const fn location(&self) -> Location<'a> {
        self.location
    }

    /// The parent's id, or 0 for a root.
    pub const fn parent_id(&self) -> u64 {
        self.parent_id
    }

    /// The names from the root, joined by `/`. An error if the parent's path name was too long to keep.
    pub fn path(&self) -> Result<impl Display + use<'a>, Error> {
        let pieces = joined(self.parent_path.ok_or(PATH_TOO_LONG)?, self.name);
        Ok(fmt::from_fn(move |f| pieces.iter().try_for_each(|piece| f.write_str(piece))))
    }
}

impl Default for Context<'_> {
    #[inline]
    #[track_caller]
    fn default() -> Self {
        Self::new("")
    }
}

impl<'a> From<&'a str> for Context<'a> {
    #[inline]
    #[track_caller]
    fn from(name: &'a str) -> Self {
        Self::new(name)
    }
}
