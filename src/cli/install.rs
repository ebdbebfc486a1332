//! The command `install` copies the program and `plugin.yaml` to the volume that both sidecars run from.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::console::Failure;
use crate::runner::PLUGIN_YAML as PLUGIN;

const PROGRAM: &str = "argocd-templating";

#[derive(clap::Args)]
pub struct InstallArguments {
    /// The folder to copy them to, which is created if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn run(InstallArguments { folder }: InstallArguments) -> Result<(), Failure> {
    let program = std::env::current_exe()
        .and_then(File::open)
        .map_err(|error| Failure::new(format_args!("cannot read this program's own file: {error}")))?;
    fs::create_dir_all(&folder)
        .and_then(|()| place(&folder, PROGRAM, program, 0o755))
        .and_then(|()| place(&folder, "plugin.yaml", PLUGIN.as_bytes(), 0o644))
        .map_err(|error| {
            let folder = folder.display();
            Failure::new(format_args!("cannot install to {folder}: {error}. Give a folder that can be written to."))
        })
}

/// Renames a finished copy into place, which works over a running program and never leaves half a file.
fn place(folder: &Path, name: &str, mut content: impl Read, mode: u32) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut content, copy.as_file_mut())?;
    // The mode is set whatever the umask, because the sidecars run as another user.
    copy.as_file().set_permissions(Permissions::from_mode(mode))?;
    copy.persist(folder.join(name))?;
    Ok(())
}

#[cfg(test)]
mod tests;
