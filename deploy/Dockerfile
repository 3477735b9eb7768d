# From the repository's root:
#   docker build -f deploy/Dockerfile -t seawall .                      builds from source
#   docker build -f deploy/Dockerfile -t seawall --target prebuilt .    takes the static deploy/prebuilt/seawall

FROM scratch AS empty
WORKDIR /empty

FROM scratch AS base
# A new volume takes the owner of the directory that it covers.
COPY --from=empty --chown=65532:65532 /empty /data
COPY --from=empty --chown=65532:65532 /empty /tmp
COPY LICENSE-MIT LICENSE-APACHE /usr/share/doc/seawall/
USER 65532:65532
ENV PATH=/usr/local/bin SEAWALL_BIND=0.0.0.0 SEAWALL_PORT=6379 SEAWALL_HTTP_PORT=8080
EXPOSE 6379 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["seawall", "health"]
ENTRYPOINT ["seawall"]
CMD ["node"]

# Docker's legacy builder runs every stage before its target, so this one comes before the compiler's.
FROM base AS prebuilt
COPY deploy/prebuilt/ /usr/local/bin/

FROM rust:1.100-bookworm AS build
WORKDIR /seawall
COPY . .
RUN cargo rustc --release --locked --bin seawall -- -C target-feature=+crt-static -C strip=symbols

FROM base AS source
COPY --from=build /seawall/target/release/seawall /usr/local/bin/
