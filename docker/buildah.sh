#!/usr/bin/env bash
# Builds an image with buildah, which needs no Docker engine, and runs Glow on two Horovod ranks inside it. The CPU
# image also runs the demo. The GPU image runs on the tests' stand-in CUDA driver, which ./.venv builds.
#
#     docker/buildah.sh cpu|gpu                  # on the Dockerfile's own base, or on $BASE
#     docker/buildah.sh cpu|gpu --no-registry    # as root, on a base that debootstrap makes from $DEBIAN_MIRROR
#
# PIP_CERT names the certificates of a package index behind a private authority. Inside a container, set
# BUILDAH_ISOLATION=chroot, and if need be STORAGE_DRIVER=vfs.
set -euo pipefail
cd "$(dirname "$0")/.."
usage() { echo "usage: $0 [cpu|gpu] [--no-registry]" >&2; exit 2; }
kind=cpu file=docker/Dockerfile tag=latest
case "${1:-}" in
cpu) shift ;;
gpu) kind=gpu file=docker/Dockerfile.gpu tag=gpu; shift ;;
esac
image=${IMAGE:-localhost/tf_gen:$tag}

need() { type "$1" >/dev/null 2>&1 || { echo "$0: $1 is missing. On Debian: apt-get install $1" >&2; exit 2; }; }
need buildah
scratch=$(mktemp -d)
container=
trap '[ -z "$container" ] || buildah rm "$container" >/dev/null; rm -rf --one-file-system "$scratch"' EXIT

case "${1:-}" in
"") ;;
--no-registry)
    BASE=localhost/debian-base:bookworm
    if ! buildah inspect --type image "$BASE" >/dev/null 2>&1; then
        need debootstrap
        debootstrap --variant=minbase bookworm "$scratch/base" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
        rm -f "$scratch"/base/var/cache/apt/archives/*.deb
        empty=$(buildah from scratch)
        buildah add "$empty" "$scratch/base" /
        buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$empty"
        buildah commit --rm "$empty" "$BASE"
    fi
    ;;
*) usage ;;
esac

buildah bud -f "$file" -t "$image" ${BASE:+--build-arg "BASE=$BASE"} \
    ${PIP_CERT:+--volume "$PIP_CERT:/run/ca.crt:ro" --build-arg PIP_CERT=/run/ca.crt} .

container=$(buildah from --pull-never "$image")
options=(--env TF_GEN_OFFLINE=1)
inside() { buildah run "${options[@]}" "$container" -- tini -s -- "$@"; }
test "$(inside id -u)" != 0
if [ "$kind" = cpu ]; then
    inside tf_gen doctor
    inside bin/train_pixelcnn --preset demo --run_dir runs/demo
else
    .venv/bin/python tests/gpu/stand_in.py "$scratch/all"
    install -D "$scratch/all/libcuda.so.1" "$scratch/driver/libcuda.so.1"
    ln -s libcuda.so.1 "$scratch/driver/libnvidia-ml.so.1"
    chmod -R a+rX "$scratch"
    options+=(--env STAND_IN_GPUS=2 --volume "$scratch:/stand_in:ro")
    # With the driver alone, TensorFlow lists GPUs only if it can load the image's own CUDA libraries.
    inside env LD_LIBRARY_PATH=/stand_in/driver python -c \
        'import tensorflow as tf; assert len(tf.config.list_physical_devices("GPU")) == 2'
    options+=(--env LD_LIBRARY_PATH=/stand_in/all)
    inside bin/train_pixelcnn --preset tiny --nr_gpu 2 --max_steps 1 2>&1 | tee "$scratch/log"
    grep -q /gpu:1 "$scratch/log"
    # NCCL is real here, and cannot work on the stand-in.
    options+=(--env STAND_IN_GPUS=0)
fi
inside horovodrun -np 2 bin/train_glow --preset tiny
inside grep -q '"cluster": "horovod"' runs/glow/run.json
echo "$image is built, and works."
