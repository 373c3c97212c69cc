# Build from the root of the repository: docker build -f deploy/Dockerfile -t reconsim .
FROM rust:1.89-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

# The Indexed Job needs a shell, to tell a finding from a failure.
FROM debian:bookworm-slim
COPY --from=build /src/target/release/reconsim /usr/local/bin/
COPY scenarios /usr/share/reconsim/scenarios
USER 65532:65532
WORKDIR /tmp
ENTRYPOINT ["reconsim"]
