# The gate holds real tokens, so it runs beside nothing but its libraries and the relay.
ARG BUILDER
FROM ${BUILDER} AS builder
FROM scratch
COPY --from=builder /out/gate/ /
ENTRYPOINT ["/usr/local/bin/sandbox-gate"]
