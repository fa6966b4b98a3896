# Compiles our programs into /out, so that no host needs a cross compiler.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}

ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# The same steps as the top Dockerfile's first, so that the two share the compiler's layer.
COPY image/trust/ /usr/local/share/ca-certificates/sandbox/
COPY image/install-packages /usr/local/lib/sandbox/
RUN sh /usr/local/lib/sandbox/install-packages ca-certificates build-essential pkg-config

COPY image/builder/ /usr/src/sandbox/
WORKDIR /usr/src/sandbox
RUN sh install-libraries

# A step for each folder, so that a change compiles only what comes after it.
COPY Makefile ./
COPY lib/ lib/
RUN make -s -j"$(nproc)" build/shared.a CFLAGS=-O2
COPY gate/ gate/
RUN sh compile-gate
COPY entrypoint/ entrypoint/
RUN make -s -j"$(nproc)" entrypoint CFLAGS=-O2 && sh collect
