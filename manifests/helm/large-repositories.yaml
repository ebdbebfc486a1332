# Makes the repo server send less of each repository. This affects every plugin: see docs/install.md.
configs:
  params:
    reposerver.plugin.tar.exclusions: .git
    reposerver.plugin.use.manifest.generate.paths: true
