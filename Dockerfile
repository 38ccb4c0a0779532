# The standalone server, on the CPU. This file has never been built.
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
WORKDIR /inferna
COPY . .
RUN make server-archive && mkdir /server && tar -xf dist/*.tar.gz -C /server --strip-components=1

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -r /var/lib/apt/lists/* && useradd --create-home inferna \
    && install -d -o inferna /models
COPY --from=build /server /opt/inferna
USER inferna
ENV HF_HOME=/models
VOLUME /models
EXPOSE 8080
ENTRYPOINT ["/opt/inferna/inferna-server", "--host", "0.0.0.0"]
