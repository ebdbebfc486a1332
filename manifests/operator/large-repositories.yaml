# This merge patch makes the repo server send less of each repository, to every plugin: see docs/install.md.
spec:
  repo:
    extraRepoCommandArgs:
      - --plugin-tar-exclude=.git
      - --plugin-use-manifest-generate-paths
