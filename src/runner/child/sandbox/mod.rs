//! The sandbox limits what a child and the programs that it starts can do if one of them is compromised.
//!
//! Landlock restricts them to their own source, their scratch folder and the system's programs. A seccomp filter stops
//! them from opening a socket. So their only way out is the channel that the runner has bound to the job.

#[cfg(target_os = "linux")]
mod files;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod system_calls;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::path::PathBuf;
use std::{env, io, thread};

use crate::sidecar::protocol::Sandbox;

/// Confines the calling thread, and all that it starts from now on, as far as the kernel can.
///
/// The thread may then read the files in `source`, and work freely in the folder `scratch`.
#[cfg_attr(not(target_os = "linux"), expect(unused))]
pub fn enter<'a>(source: impl Iterator<Item = &'a PathBuf>, scratch: PathBuf) -> io::Result<Sandbox> {
    let mut sandbox = Sandbox::default();
    #[cfg(target_os = "linux")]
    {
        sandbox.landlock = files::restrict(source, scratch)?;
    }
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    {
        sandbox.seccomp = system_calls::restrict()?;
    }
    Ok(sandbox)
}

/// Finds out what this kernel can do, on a thread that is then thrown away.
pub fn probe() -> Sandbox {
    let entered = thread::spawn(|| enter([].iter(), env::temp_dir())).join();
    entered.ok().and_then(Result::ok).unwrap_or_default()
}
