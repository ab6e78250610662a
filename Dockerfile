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
# The versions that the tests run (tests/sandbox/tools/kubernetes.conda): on x86-64 the very same builds, from
# conda-forge, and on arm64 the projects' own releases.
RUN fetch() { \
      curl --fail --silent --show-error --location --retry 3 --output package "$1"; \
      echo "$2  package" | sha256sum --check --strict; \
    }; \
    from_conda() { \
      fetch "${CONDA_FORGE}/linux-64/$1.conda" "$2"; \
      unzip -p package 'pkg-*.tar.zst' | tar --extract --zstd bin info/licenses; \
      mv info/licenses "licenses/$1"; \
    }; \
    mkdir bin licenses; \
    case $(uname -m) in \
      x86_64) \
        from_conda kubernetes-helm-4.2.0-h519d9b9_0 3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b; \
        from_conda kustomize-5.8.1-ha8f183a_0 be2209a7226f840c39efa6a794706dbabcea5638fa4c31c658b513a95d3c8856 ;; \
      aarch64) \
        fetch https://get.helm.sh/helm-v4.2.0-linux-arm64.tar.gz \
          1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670; \
        tar --extract --no-same-owner --file package; \
        mv linux-arm64/helm bin; \
        mv linux-arm64 licenses/helm; \
        fetch https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v5.8.1/kustomize_v5.8.1_linux_arm64.tar.gz \
          0953ea3e476f66d6ddfcd911d750f5167b9365aa9491b2326398e289fef2c142; \
        tar --extract --no-same-owner --file package --directory bin kustomize ;; \
      *) echo "helm and kustomize are pinned for x86_64 and aarch64 only" >&2; exit 1 ;; \
    esac; \
    bin/helm version --short; \
    bin/kustomize version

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
