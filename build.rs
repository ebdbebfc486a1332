//! Links the optimised program so that it starts quickly: Argo CD starts it anew for every render.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let setting = |name| env::var(name).unwrap_or_default();
    let is_static = setting("CARGO_CFG_TARGET_FEATURE").contains("crt-static");
    if setting("PROFILE") == "release" && setting("TARGET") == "x86_64-unknown-linux-gnu" && !is_static {
        // Relocating a position-independent program takes a fifth of a small chart's render. At a fixed address, as
        // Go programs such as Helm are, only its heap, stacks and libraries are placed at random.
        println!("cargo::rustc-link-arg-bins=-Wl,--no-pie");
        // One shared library less to load.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
