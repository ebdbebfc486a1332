# A tag such as v1.0.0 publishes the image for amd64 and arm64, manifests that name it, and the programs for
# Linux and macOS.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  names:
    runs-on: ubuntu-24.04
    outputs:
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        name: Hold the tag to the package's version
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qFx "version = \"$version\"" Cargo.toml
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}:$version" >>"$GITHUB_OUTPUT"

  build:
    needs: [check, names]
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}-${{ matrix.architecture }}
      ARCHIVE: argocd-templating-linux-${{ matrix.architecture }}.tar.gz
    steps:
      - uses: actions/checkout@v4
      - name: Build the image
        run: docker build --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --tag "$IMAGE" .
      - name: Take the binary from it, as the init container does
        run: |
          mkdir -m 777 installed
          docker run --rm --read-only --user 1000680000 --volume "$PWD/installed:/installed" "$IMAGE" install /installed
          installed/argocd-templating --version
          tar -czf "$ARCHIVE" --owner 0 --group 0 LICENSE -C installed argocd-templating plugin.yaml
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: docker push "$IMAGE"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.ARCHIVE }}
          path: ${{ env.ARCHIVE }}

  # The sidecars run on Linux alone, but the command-line tools run on people's laptops too.
  build-macos:
    needs: [check, names]
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: macos-15-intel}
          - {architecture: arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHIVE: argocd-templating-darwin-${{ matrix.architecture }}.tar.gz
    steps:
      - uses: actions/checkout@v4
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo build --locked --release
      - name: Render an example
        run: target/release/argocd-templating render examples/quickstart/source --state examples/quickstart/state.yaml
      - run: tar -czf "$ARCHIVE" LICENSE -C target/release argocd-templating
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ env.ARCHIVE }}
          path: ${{ env.ARCHIVE }}

  publish:
    needs: [names, build, build-macos]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.image }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: release
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the two images under one name
        run: docker buildx imagetools create --tag "$IMAGE" "$IMAGE-amd64" "$IMAGE-arm64"
      - name: Publish the release
        run: |
          scripts/set-image "$IMAGE"
          tar -czf release/manifests.tar.gz manifests
          (cd release && sha256sum -- *.tar.gz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes release/*
