//! With glibc the program starts without Rust's runtime, whose set-up takes a twentieth of a typical render. Most of
//! that is for a message on stack overflow, which our own limits on depth come before.
#![cfg_attr(all(target_os = "linux", target_env = "gnu"), no_main)]

use std::process::ExitCode;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
// SAFETY: under `no_main`, nothing else has this name.
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    // SAFETY: it installs no handler. As under Rust's runtime, writing to a closed pipe is then an error like any other.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let status = argocd_templating::run();
    // An `ExitCode` does not tell its number. Unlike a return, `exit` flushes stdout.
    std::process::exit((0..=u8::MAX).find(|number| ExitCode::from(*number) == status).map_or(1, i32::from))
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn main() -> ExitCode {
    argocd_templating::run()
}
