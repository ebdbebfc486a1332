use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;

use super::*;

/// Both parts of the sandbox hold for one thread, so the test's other threads stay outside.
#[test]
fn a_confined_thread_reaches_its_source_and_its_scratch_folder_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let [own, other, scratch, socket] = ["own", "other", "scratch", "socket"].map(|name| folder.path().join(name));
    fs::write(&own, "own").unwrap();
    fs::write(&other, "other").unwrap();
    fs::create_dir(&scratch).unwrap();
    let _broker = UnixListener::bind(&socket).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let shell = |script: &str| {
        let output = Command::new("/bin/sh").args(["-c", script]).current_dir(folder.path()).output()?;
        if output.status.success() { Ok(()) } else { Err(io::Error::other("the script has failed")) }
    };
    symlink(&other, scratch.join("link")).unwrap();
    let attempts = || {
        [
            ("read another source", fs::read(&other).map(drop)),
            ("read it through a link", fs::read(scratch.join("link")).map(drop)),
            ("read it by a program", shell("cat other")),
            ("list the sources", fs::read_dir(folder.path()).map(drop)),
            ("change its source", fs::write(&own, "own")),
            ("change a file's mode", fs::set_permissions(&other, Permissions::from_mode(0o600))),
            ("write a file", fs::write(folder.path().join("new"), "")),
            ("read its parent's environment", shell("cat /proc/$PPID/environ")),
            ("connect to a socket", UnixStream::connect(&socket).map(drop)),
            ("connect to a port", TcpStream::connect(address).map(drop)),
            ("open a port", UdpSocket::bind("127.0.0.1:0").map(drop)),
        ]
    };

    for (what, result) in attempts() {
        assert!(result.is_ok(), "outside the sandbox it must be possible to {what}: {result:?}");
    }
    let confined = || {
        let sandbox = enter([&own].into_iter(), scratch.clone()).unwrap();
        assert!(sandbox.landlock && sandbox.seccomp, "this test needs a kernel with Landlock and seccomp");
        assert_eq!(fs::read(&own).unwrap(), b"own");
        shell("mkdir scratch/folder && cat own > scratch/folder/copy && rm -r scratch/folder").unwrap();
        for (what, result) in attempts() {
            assert!(result.is_err(), "it could {what}");
        }
    };
    thread::scope(|scope| scope.spawn(confined).join().unwrap());
}
