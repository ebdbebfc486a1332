use std::process::ExitCode;

fn main() -> ExitCode {
    // The image's build links statically with a flag that only this crate is compiled with.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if cfg!(target_feature = "crt-static") {
        use_built_in_name_services();
    }
    argocd_templating::run()
}

/// Keeps a static glibc from loading the modules that `/etc/nsswitch.conf` names. They belong to the host's glibc,
/// and can crash ours.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
fn use_built_in_name_services() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // Users are looked up to find the home folder when HOME is not set.
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        // SAFETY: glibc has no other way to choose these. Both strings are static, and no other thread runs yet.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
