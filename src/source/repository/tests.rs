use std::fs;
use std::os::unix::fs::symlink;

use super::*;

fn tar_of(folder: &Path) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    tar.follow_symlinks(false);
    tar.append_dir_all(".", folder).unwrap();
    tar.into_inner().unwrap()
}

fn example() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let large: String = (0..400_000).map(|number| format!("{number} ")).collect();
    for (name, text) in
        [("apps/shop/a.yaml", "a"), ("apps/shop-2/b", ""), ("apps/large", &large), ("common/c", "c"), ("z", "z")]
    {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    for (name, target) in
        [("apps/shop/common", "../../common"), ("gone", "nothing"), ("loop", "loop"), ("up", ".."), ("abs", "/none")]
    {
        symlink(target, folder.path().join(name)).unwrap();
    }
    folder
}

#[test]
fn a_snapshot_answers_as_the_folder_that_it_was_made_from() {
    let folder = example();
    let snapshot = Repository::from_tar(&*tar_of(folder.path()), Path::new("/snapshot")).unwrap();
    let repositories = [Repository::open(folder.path()).unwrap(), snapshot];
    let names = ["apps", "shop", "common", "a.yaml", "large", "c", "z", "gone", "loop", "up", "abs", "..", ".", "x"];
    let pairs = names.iter().flat_map(|first| names.map(|second| format!("{first}/{second}")));
    let deep = names.iter().flat_map(|first| names.map(|second| format!("apps/shop/{first}/{second}")));
    for path in pairs.chain(deep).chain(names.map(String::from)).chain(["z/".into(), "apps/shop-2/b".into()]) {
        let [on_disk, in_snapshot] = repositories.each_ref().map(|repository| {
            let path = repository.root().join(&path);
            let found = repository.find(&path).map(|real| real.map(|real| repository.show(&real)));
            (found, repository.is_folder(&path), repository.read(&path))
        });
        assert!(on_disk == in_snapshot, "{path}: {:?} and {:?}", on_disk.0, in_snapshot.0);
    }
    let [on_disk, in_snapshot] = repositories.map(|repository| {
        let found = repository.walk(&repository.root().join("apps"), &mut |_| true).unwrap();
        found.into_iter().map(|file| (file.name, repository.show(&file.path))).collect::<Vec<_>>()
    });
    assert_eq!(on_disk.len(), 4);
    assert_eq!(on_disk, in_snapshot);
}

#[test]
fn a_part_of_a_repository_keeps_its_place_and_the_rest_names_the_annotation() {
    let folder = example();
    let block = tempfile::NamedTempFile::new().unwrap();
    let tar = tar_of(&folder.path().join("apps/shop"));
    let unpacked = unpack(&*tar, 1 << 30, &mut |bytes| fs::write(&block, bytes)).unwrap();
    assert_eq!(unpacked.outermost_link, Some((2, "common".into())));
    let snapshot = Snapshot::open(&unpacked.index, vec![block.path().into()], Path::new("apps/shop")).unwrap();
    let repository = Repository::from_snapshot(Arc::new(snapshot));
    let read = |path: &str| repository.read(&repository.root().join(path));

    assert_eq!(read("apps/shop/../shop/a.yaml").unwrap(), b"a");
    assert_eq!(repository.find(&repository.root().join("apps/shop/absent")), Ok(None));
    for path in ["a.yaml", "apps", "apps/large", "apps/shop/common/c", "apps/shop/../../z"] {
        assert!(read(path).unwrap_err().message().contains("manifest-generate-paths"), "{path}");
    }
    let only_yaml = repository.walk(repository.top(), &mut |entry| entry.is_folder || entry.name.ends_with(".yaml"));
    assert!(only_yaml.err().unwrap().message().contains("manifest-generate-paths"));
}

/// Builds an archive without checking its names, to get names that only a hostile archive has.
fn raw_tar(entries: &[(&str, tar::EntryType, usize)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (name, kind, size) in entries {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(*size as u64);
        header.set_cksum();
        tar.append(&header, &*vec![0; *size]).unwrap();
    }
    tar.into_inner().unwrap()
}

#[test]
fn an_archive_that_leaves_its_root_or_is_too_large_or_cut_short_is_refused() {
    use tar::EntryType::{Regular, Symlink};
    let refusal = |tar: &[u8]| unpack(tar, 10_000, &mut |_| Ok(())).err().unwrap().to_string();
    assert_eq!(refusal(&raw_tar(&[("a/../../b", Regular, 1)])), "a/../../b leads out of the repository");
    assert_eq!(refusal(&raw_tar(&[("/b", Regular, 1)])), "/b leads out of the repository");
    assert_eq!(refusal(&raw_tar(&[("a", Symlink, 0), ("a/b", Regular, 1)])), "a/b leads out of the repository");
    assert_eq!(refusal(&raw_tar(&[("a", Regular, 6000), (".git/b", Regular, 6000)])), "it holds more than 10000 bytes");
    assert_eq!(refusal(&raw_tar(&[("a", Regular, 0); 200])), "it holds more than 10000 bytes");
    assert!(refusal(&raw_tar(&[("a", Regular, 6000)])[..4000]).starts_with("it is damaged"));
}

#[test]
fn gits_own_files_are_left_out() {
    let tar = raw_tar(&[(".git/HEAD", tar::EntryType::Regular, 7), (".gitignore", tar::EntryType::Regular, 2)]);
    let unpacked = unpack(&*tar, 10_000, &mut |_| Ok(())).unwrap();
    let snapshot = Snapshot::open(&unpacked.index, Vec::new(), Path::new("")).unwrap();
    assert_eq!((unpacked.git_bytes, snapshot.bytes_under(Path::new(""))), (7, 2));
}
