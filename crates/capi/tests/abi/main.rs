//! Tests the C ABI from C and C++: the programs of tests/programs check results, and these check their files.

#![cfg(unix)]

mod c;
mod contexts;
mod cpp;
mod every_function;
mod hosts;
mod libraries;
mod manual;
mod mtk;
mod outcome;
mod released;
mod toolchain;
