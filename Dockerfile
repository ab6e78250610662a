# The image of the GitHub action and the GitLab component.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
# A stage or an image that holds /eks-deploy. Name an image to package a binary that is already built.
ARG BINARY=compile

FROM ${BUILD_IMAGE} AS compile
WORKDIR /source
COPY . .
RUN cargo build --release --locked && cp target/release/eks-deploy /eks-deploy

FROM ${BINARY} AS binary

FROM ${BASE_IMAGE} AS tools
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl unzip zstd
WORKDIR /tools
# conda-forge's static builds, of the versions that the tests run (tests/sandbox/tools/kubernetes.conda).
RUN [ "$(uname -m)" = x86_64 ] || { echo "helm and kustomize are pinned for x86_64 only" >&2; exit 1; }; \
    fetch() { \
      curl --fail --silent --show-error --location --retry 3 --output package.conda \
        "${CONDA_FORGE}/linux-64/$1.conda"; \
      echo "$2  package.conda" | sha256sum --check --strict; \
      unzip -p package.conda 'pkg-*.tar.zst' | tar --extract --zstd bin info/licenses; \
      mkdir -p licenses; \
      mv info/licenses "licenses/$1"; \
    }; \
    fetch kubernetes-helm-4.2.0-h519d9b9_0 3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b; \
    fetch kustomize-5.8.1-ha8f183a_0 be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856

# Not distroless: GitLab's runner needs `sh` and `grep`, and Actions Runner Controller `sh`, `env` and `tail`.
# No USER: GitHub mounts the workspace for root.
FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="eks-deploy" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=tools /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=tools /tools/licenses/ /usr/local/share/licenses/
COPY --from=tools /tools/bin/ /usr/local/bin/
COPY LICENSE /usr/local/share/licenses/eks-deploy/
COPY --from=binary /eks-deploy /usr/local/bin/
# No shell in between: `sh` would drop variables such as INPUT_ROLE-TO-ASSUME.
ENTRYPOINT ["/usr/local/bin/eks-deploy"]
CMD ["ci"]
