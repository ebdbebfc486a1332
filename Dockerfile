# The static program and plugin.yaml, and nothing else. It builds for the platform that it runs on: amd64 or arm64.

# Any image with Rust, a C compiler and glibc's static libraries.
ARG BUILDER=rust:1.95-bookworm

FROM ${BUILDER} AS build
ARG PROFILE=release
WORKDIR /source
COPY . .
RUN cargo rustc --locked --profile "$PROFILE" --bin argocd-templating -- -C target-feature=+crt-static -C relocation-model=static \
    && "${CARGO_TARGET_DIR:-target}/$(echo "$PROFILE" | sed 's/^dev$/debug/')/argocd-templating" install /installed

FROM scratch
LABEL org.opencontainers.image.title="argocd-templating" \
      org.opencontainers.image.description="An Argo CD plugin that renders with live cluster lookups" \
      org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /installed/ /
# Any other user works as well. A number lets the kubelet check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/argocd-templating"]
CMD ["--help"]
