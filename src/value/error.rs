use core::fmt;

macro_rules! causes {
    ($($(#[$doc:meta])* $variant:ident = $code:literal, $name:literal;)*) => {
        /// Why something failed. The numbers and names are stored in runs and never change.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Cause {
            $($(#[$doc])* $variant = $code,)*
        }

        impl Cause {
            /// Every cause, in the order of their numbers, which start at 1.
            pub const ALL: &'static [Cause] = &[$(Cause::$variant),*];

            /// The name that a run's drops use, such as `disk_full`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Cause::$variant => $name,)*
                }
            }
        }
    };
}

causes! {
    /// A name would leave its folder, or is no file name.
    BadName = 1, "bad_name";
    /// A name, path or other text is over its limit, or does not fit its buffer.
    TooLong = 2, "too_long";
    /// A shape, stride, scale or token axis does not fit the tensor.
    BadTensor = 3, "bad_tensor";
    /// A null pointer, an unknown enum or another argument that makes no sense.
    BadArgument = 4, "bad_argument";
    /// A setting's value is not understood.
    BadSetting = 5, "bad_setting";
    /// The dump folder cannot be used.
    BadFolder = 6, "bad_folder";
    /// The disk is full, or its free space is below the floor.
    DiskFull = 7, "disk_full";
    /// The run's budget is spent.
    BudgetSpent = 8, "budget_spent";
    /// Any other failure of the file system or the sink.
    Io = 9, "io";
    /// The call interrupted another one on the same thread.
    Reentered = 10, "reentered";
    /// A later dump of the same name replaced this one in a tree.
    Replaced = 11, "replaced";
    /// This build or platform cannot do that.
    Unsupported = 12, "unsupported";
    /// Stored data fails its checksum or breaks the format.
    Damaged = 13, "damaged";
    /// A run was written in a format version that is newer than this reader.
    NewerVersion = 14, "newer_version";
}

/// A failure: its [`Cause`], the rule that was broken, and the OS error if there was one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error {
    cause: Cause,
    message: &'static str,
    os_code: i32,
}

impl Error {
    /// Makes an error, as a [`Sink`](crate::Sink) does when it cannot write.
    pub const fn new(cause: Cause, message: &'static str) -> Self {
        Self { cause, message, os_code: 0 }
    }

    /// Attaches the OS's error number.
    #[must_use]
    pub const fn with_os_code(mut self, code: i32) -> Self {
        self.os_code = code;
        self
    }

    /// What kind of failure this is.
    pub const fn cause(&self) -> Cause {
        self.cause
    }

    /// The OS's error number, if the failure came from there.
    pub const fn os_code(&self) -> Option<i32> {
        if self.os_code == 0 { None } else { Some(self.os_code) }
    }

    /// The same failure, counted under another cause.
    pub(crate) const fn because(mut self, cause: Cause) -> Self {
        self.cause = cause;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message)?;
        match self.os_code() {
            Some(code) => write!(f, " (os error {code})"),
            None => Ok(()),
        }
    }
}

impl core::error::Error for Error {}
