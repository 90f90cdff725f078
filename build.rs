//! Chooses the linker for the hook programs in release builds.
//!
//! They use a small part of the library. rustc's default linker on x86-64 Linux, lld, keeps the
//! unwinding tables of all of it, which makes each hook a megabyte larger. GNU ld drops the unused ones.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |variable: &str, value: &str| std::env::var(variable).is_ok_and(|found| found == value);
    let target = "x86_64-unknown-linux-gnu";
    // A linker that the user chose stays.
    let is_default_linker = std::env::var_os("RUSTC_LINKER").is_none() && is("CARGO_ENCODED_RUSTFLAGS", "");
    if is("PROFILE", "release") && is("HOST", target) && is("TARGET", target) && is_default_linker {
        for hook in ["agentcov-hook", "agentcov-claude-hook", "agentcov-codex-hook", "agentcov-pi-hook"] {
            println!("cargo::rustc-link-arg-bin={hook}=-fuse-ld=bfd");
        }
    }
}
