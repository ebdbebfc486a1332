//! This module sets up the Landlock rules.

use std::path::PathBuf;
use std::{env, io};

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};

/// An older kernel enforces the parts of this ABI that it supports.
const NEWEST_ABI: ABI = ABI::V6;

/// These paths are needed to start a dynamically linked program, or a script that stands in for one.
const SYSTEM: [&str; 7] = ["/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache"];
/// A statically linked build cannot look up glibc's `getrandom`, and so reads these.
const RANDOMNESS: [&str; 2] = ["/dev/random", "/dev/urandom"];

/// Applies the rules to the calling thread, and returns whether the kernel supports Landlock.
pub fn restrict<'a>(source: impl Iterator<Item = &'a PathBuf>, scratch: PathBuf) -> io::Result<bool> {
    let path = env::var_os("PATH").unwrap_or_default();
    let kustomize = env::split_paths(&path).map(|folder| folder.join("kustomize")).filter(|path| path.is_file());
    let programs = SYSTEM.map(PathBuf::from).into_iter().chain(kustomize).chain([env::current_exe()?]);
    let restrict = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST_ABI))?
            .handle_access(AccessNet::from_all(NEWEST_ABI))?
            .scope(Scope::from_all(NEWEST_ABI))?
            .create()?
            .add_rules(path_beneath_rules(source, AccessFs::ReadFile))?
            .add_rules(path_beneath_rules(RANDOMNESS, AccessFs::ReadFile))?
            .add_rules(path_beneath_rules(programs, AccessFs::from_read(NEWEST_ABI)))?
            .add_rules(path_beneath_rules([scratch, "/dev/null".into()], scratch_access()))?
            .restrict_self()
    };
    Ok(restrict().map_err(io::Error::other)?.ruleset != RulesetStatus::NotEnforced)
}

fn scratch_access() -> landlock::BitFlags<AccessFs> {
    AccessFs::from_all(NEWEST_ABI) & !(AccessFs::Execute | AccessFs::MakeBlock | AccessFs::MakeChar)
}
