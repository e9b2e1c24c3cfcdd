# The CPU image: the newest TensorFlow, Open MPI, mpi4py and Horovod. From the repository's root:
#     docker build -f docker/Dockerfile -t tf_gen .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates openmpi-bin python3 tini \
    && rm -rf /var/lib/apt/lists/*

FROM runtime AS build
# Only for a package index behind a private certificate authority.
ARG PIP_CERT
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        cmake g++ libopenmpi-dev make python3-dev python3-venv
COPY docker/cpu.lock /tmp/
RUN python3 -m venv /opt/tf_gen && /opt/tf_gen/bin/pip install --no-cache-dir --no-deps -r /tmp/cpu.lock
COPY . /tmp/source
RUN /opt/tf_gen/bin/pip install --no-cache-dir --no-deps --no-build-isolation /tmp/source \
    && /opt/tf_gen/bin/install_horovod --no_test \
    && /opt/tf_gen/bin/pip check

FROM runtime
COPY --from=build /opt/tf_gen /opt/tf_gen
# In the folder /, the commands' defaults ./data and ./runs are the volumes, and bin/train_glow is /bin/train_glow.
RUN ln -s /opt/tf_gen/bin/train_* /opt/tf_gen/bin/tf_gen /bin/ \
    && useradd --uid 1000 --home-dir /tmp tf_gen \
    && install -d -o tf_gen -m 1777 /data /runs
# Containers forbid the system call with which Open MPI would copy between ranks.
ENV PATH=/opt/tf_gen/bin:$PATH HOME=/tmp TF_GEN_CACHE=/data/cache OMPI_MCA_btl_vader_single_copy_mechanism=none
USER tf_gen
WORKDIR /
VOLUME /data /runs
ENTRYPOINT ["tini", "--"]
CMD ["tf_gen", "--help"]
