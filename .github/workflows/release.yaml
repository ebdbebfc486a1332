# A tag such as v1.0.0 publishes the image for amd64 and arm64, the binaries, and manifests that name that image.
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

  publish:
    needs: [names, build]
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
