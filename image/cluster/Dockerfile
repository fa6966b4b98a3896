# Makes a sandbox's image, or a snapshot, fit for a pod that has no root.
ARG BUILDER
ARG BASE_IMAGE
FROM ${BUILDER} AS gate
FROM scratch AS init
COPY --from=gate /usr/local/bin/sandbox-entrypoint /

FROM ${BASE_IMAGE}
USER 0:0
COPY image/cluster/install /usr/src/sandbox-install
RUN ["/bin/sh", "/usr/src/sandbox-install"]
# A snapshot's own programs have just run as root, and PID 1 is the pod's wall. So it comes last,
# from our image, by a path with no folder in it. Copied as a folder's member, it replaces a link.
COPY --from=init / /
ENTRYPOINT ["/sandbox-entrypoint"]
CMD ["bash", "-l"]
