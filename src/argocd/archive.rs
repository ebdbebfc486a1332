//! Works out whether the repo server could send much less of a repository for each render.

const MIB: u64 = 1 << 20;
/// Packing less than this takes the repo server about as long as the rest of a refresh.
const WORTH_SAVING: u64 = 4 * MIB;

/// Holds the unpacked sizes, in bytes, of what the repo server has sent for one render.
#[derive(Clone, Copy, Debug, Default)]
pub struct Archive {
    pub bytes: u64,
    /// This many of the bytes are in `.git`.
    pub git_bytes: u64,
    /// This many of the bytes are in the source's own folder, not counting `.git`.
    pub folder_bytes: u64,
    /// This is false if `manifest-generate-paths` has narrowed the archive to a subfolder.
    pub is_whole_repository: bool,
}

impl Archive {
    /// Names the settings that would at least halve the archive, if it is large enough for that to matter.
    ///
    /// The text has no sizes, because a text that changed with each commit would be announced again each time.
    pub fn advice(&self) -> Option<String> {
        let other_bytes = self.bytes.saturating_sub(self.git_bytes + self.folder_bytes);
        let other_bytes = if self.is_whole_repository { other_bytes } else { 0 };
        let spare = self.git_bytes + other_bytes;
        if spare < WORTH_SAVING || spare < self.bytes / 2 {
            return None;
        }
        let mut remedies = Vec::new();
        if self.git_bytes >= MIB {
            remedies.push("Give the repo server --plugin-tar-exclude=.git.");
        }
        if other_bytes >= MIB {
            remedies.push(
                "List the folders that the source reads in the Application's annotation \
                 argocd.argoproj.io/manifest-generate-paths, and run the repo server with \
                 --plugin-use-manifest-generate-paths.",
            );
        }
        Some(format!(
            "Argo CD packs a large repository for each render, and most of it is outside this source's folder. {} \
             See \"Large repositories\" in docs/install.md.",
            remedies.join(" ")
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_settings_that_would_save_much_are_advised() {
        // The sizes are in MiB: the whole archive, `.git` and the source's folder.
        for ((all, git, folder), is_whole_repository, expected) in [
            ((3, 1, 0), true, None),
            ((40, 2, 36), true, None),
            ((14, 0, 0), false, None),
            ((14, 3, 0), true, Some((true, true))),
            ((14, 0, 0), true, Some((false, true))),
            ((14, 13, 1), true, Some((true, false))),
        ] {
            let archive =
                Archive { bytes: all * MIB, git_bytes: git * MIB, folder_bytes: folder * MIB, is_whole_repository };
            let named = archive.advice().map(|text| (text.contains("tar-exclude"), text.contains("generate-paths")));
            assert_eq!(named, expected, "{archive:?}");
        }
    }
}
