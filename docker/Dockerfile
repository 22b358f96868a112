# From the top of the checkout: docker build -f docker/Dockerfile -t tributary .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package tributary \
    && mkdir /out \
    && strip -o /out/tributary target/release/tributary \
    && release/notices.py >/out/THIRD-PARTY-NOTICES

FROM debian:bookworm-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/tributary tributary \
    && install -d -o tributary -g tributary -m 700 /var/lib/tributary
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/LICENSE /out/THIRD-PARTY-NOTICES /usr/share/doc/tributary/
COPY --from=build /out/tributary /usr/local/bin/
USER 10001:10001
WORKDIR /var/lib/tributary
ENTRYPOINT ["tributary"]
CMD ["server", "--etc", "/etc/tributary"]
