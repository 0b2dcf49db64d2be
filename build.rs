//! Compiles the library that `hopring bench` preloads into MPI ranks, for the same target as hopring.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "preload/mpi_timer.rs";
const OPTIONS: &str =
    "--edition=2024 --crate-type=cdylib -Cpanic=abort -Copt-level=2 -Clto -Cstrip=symbols";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets it"));
    rustc.arg(SOURCE).args(OPTIONS.split(' '));
    rustc.args(["--target", &env::var("TARGET").expect("cargo sets it")]);
    rustc.arg("-o").arg(folder.join("mpi_timer.so"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status().expect("rustc can be run");
    assert!(status.success(), "{SOURCE} could not be compiled");
}
