# The image of the GitHub action and the GitLab component.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
ARG BASE_IMAGE=docker.io/library/debian:bookworm-slim
# A stage or an image that holds /eks-deploy. Name an image to package a binary that is already built.
ARG BINARY=compile
# The same for /tools/bin, with helm and kustomize, and /tools/licenses.
ARG TOOLS=download

FROM ${BUILD_IMAGE} AS compile
WORKDIR /source
COPY . .
RUN cargo build --release --locked && cp target/release/eks-deploy /eks-deploy

FROM ${BINARY} AS binary

FROM ${BASE_IMAGE} AS network
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates curl

FROM network AS download
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
WORKDIR /tools
# The projects' own releases, of the versions that the tests run (tests/sandbox/tools/kubernetes.conda).
RUN case $(uname -m) in \
      x86_64) arch=amd64; \
        helm=97dbeb971be4ac4b27e3839976d9564c0fb35c6f3b1da89dd1e292d236af4096; \
        kustomize=029a7f0f4e1932c52a0476cf02a0fd855c0bb85694b82c338fc648dcb53a819d ;; \
      aarch64) arch=arm64; \
        helm=1f8de130dfbd04de64978e7b852a7a547be1404956a366608276d2520b678670; \
        kustomize=0953ea3e476f66d6ddfcd911d750f5167b9365aa9491b2326398e289fef2c142 ;; \
      *) echo "helm and kustomize are pinned for x86_64 and aarch64 only" >&2; exit 1 ;; \
    esac; \
    unpack() { \
      curl --fail --silent --show-error --location --retry 3 --output package "$1"; \
      echo "$2  package" | sha256sum --check --strict; \
      tar --extract --no-same-owner --file package; \
    }; \
    unpack "https://get.helm.sh/helm-v4.2.0-linux-$arch.tar.gz" "$helm"; \
    unpack "https://github.com/kubernetes-sigs/kustomize/releases/download/kustomize/v5.8.1/kustomize_v5.8.1_linux_$arch.tar.gz" "$kustomize"; \
    mkdir bin licenses; \
    mv "linux-$arch/helm" kustomize bin; \
    mv "linux-$arch" licenses/helm; \
    bin/helm version --short; \
    bin/kustomize version

FROM ${TOOLS} AS tools

# Not distroless: GitLab's runner needs `sh` and `grep`, and Actions Runner Controller `sh`, `env` and `tail`.
# No USER: GitHub mounts the workspace for root.
FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="eks-deploy" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=network /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=tools /tools/licenses/ /usr/local/share/licenses/
COPY --from=tools /tools/bin/ /usr/local/bin/
COPY LICENSE /usr/local/share/licenses/eks-deploy/
COPY --from=binary /eks-deploy /usr/local/bin/
# No shell in between: `sh` would drop variables such as INPUT_ROLE-TO-ASSUME.
ENTRYPOINT ["/usr/local/bin/eks-deploy"]
CMD ["ci"]
