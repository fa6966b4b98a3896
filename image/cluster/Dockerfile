# Makes a sandbox's image, or a snapshot, fit for a pod that has no root.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
USER 0:0
COPY image/cluster/install /usr/src/sandbox-install
RUN ["/bin/sh", "/usr/src/sandbox-install"]
