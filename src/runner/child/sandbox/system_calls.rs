//! The seccomp filter allows only the system calls that this program, Kustomize and a shell script need.
//!
//! Above all it denies opening or connecting a socket, since on most kernels Landlock does not guard the broker's.

use std::collections::BTreeMap;
use std::{env, io};

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // These calls manage memory.
    SYS_brk, SYS_madvise, SYS_mincore, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap,
    // These calls take paths, which Landlock guards.
    SYS_chdir, SYS_faccessat, SYS_faccessat2, SYS_fchdir, SYS_getcwd, SYS_mkdirat, SYS_newfstatat, SYS_openat,
    SYS_readlinkat, SYS_renameat2, SYS_statx, SYS_symlinkat, SYS_linkat, SYS_umask, SYS_unlinkat,
    // These calls use open files and pipes. Rust learns through a pair of sockets whether a program has started.
    SYS_close, SYS_close_range, SYS_dup, SYS_dup3, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_eventfd2,
    SYS_fcntl, SYS_fstat, SYS_ftruncate, SYS_getdents64, SYS_ioctl, SYS_lseek, SYS_pipe2, SYS_ppoll, SYS_pread64,
    SYS_pwrite64, SYS_read, SYS_readv, SYS_recvfrom, SYS_socketpair, SYS_write, SYS_writev,
    // These calls manage processes and threads.
    SYS_execve, SYS_exit, SYS_exit_group, SYS_futex, SYS_getegid, SYS_geteuid, SYS_getgid, SYS_getpgid, SYS_getpid,
    SYS_getppid, SYS_gettid, SYS_getuid, SYS_prlimit64, SYS_rseq, SYS_sched_getaffinity, SYS_sched_yield,
    SYS_set_robust_list, SYS_set_tid_address, SYS_setpgid, SYS_wait4, SYS_waitid,
    // These calls send and handle signals.
    SYS_kill, SYS_restart_syscall, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigsuspend,
    SYS_sigaltstack, SYS_tgkill,
    // These calls provide the clock, random numbers and the kernel's version.
    SYS_clock_gettime, SYS_clock_nanosleep, SYS_getrandom, SYS_gettimeofday, SYS_nanosleep, SYS_uname,
];

/// These are older forms of the calls in `ALLOWED`, which the C library still uses where they exist.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const ALLOWED_HERE: &[c_long] = &[
    SYS_access, SYS_arch_prctl, SYS_dup2, SYS_epoll_wait, SYS_fork, SYS_getpgrp, SYS_getrlimit, SYS_lstat, SYS_mkdir,
    SYS_open, SYS_pipe, SYS_poll, SYS_readlink, SYS_rename, SYS_renameat, SYS_rmdir, SYS_setrlimit, SYS_stat,
    SYS_symlink, SYS_unlink, SYS_vfork,
];

/// These are `renameat`, `getrlimit` and `setrlimit`, which the `libc` crate does not name on every target.
#[cfg(target_arch = "aarch64")]
const ALLOWED_HERE: &[c_long] = &[38, 163, 164];

/// Applies the filter to the calling thread, and returns whether the kernel supports seccomp filters.
pub fn restrict() -> io::Result<bool> {
    match seccompiler::apply_filter(&filter().map_err(io::Error::other)?) {
        Ok(()) => Ok(true),
        Err(seccompiler::Error::Seccomp(error)) if matches!(error.raw_os_error(), Some(ENOSYS | EINVAL)) => Ok(false),
        Err(error) => Err(io::Error::other(error)),
    }
}

fn filter() -> Result<BpfProgram, seccompiler::BackendError> {
    let mut rules: BTreeMap<_, _> = ALLOWED.iter().chain(ALLOWED_HERE).map(|call| (*call, Vec::new())).collect();
    let has_user_namespace = SeccompCmpOp::MaskedEq(CLONE_NEWUSER as u64);
    let no_user_namespace = SeccompCondition::new(0, SeccompCmpArgLen::Dword, has_user_namespace, 0)?;
    rules.insert(SYS_clone, vec![SeccompRule::new(vec![no_user_namespace])?]);
    // A library that is told that a call does not exist tries an older one.
    let refusal = SeccompAction::Errno(ENOSYS as u32);
    SeccompFilter::new(rules, refusal, SeccompAction::Allow, env::consts::ARCH.try_into()?)?.try_into()
}
