#!/usr/bin/env bash
# Builds the CPU image with buildah, which needs no Docker engine. Then, inside it, runs the demo and Glow on two
# Horovod ranks.
#
#     docker/buildah.sh                  # on the Dockerfile's own base, or on $BASE
#     docker/buildah.sh --no-registry    # as root, on a base that debootstrap makes from $DEBIAN_MIRROR or its default
#
# PIP_CERT names the certificates of a package index behind a private authority. Inside a container, set
# BUILDAH_ISOLATION=chroot, and if need be STORAGE_DRIVER=vfs.
set -euo pipefail
cd "$(dirname "$0")/.."
image=${IMAGE:-localhost/tf_gen}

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
*) echo "usage: $0 [--no-registry]" >&2; exit 2 ;;
esac

buildah bud -f docker/Dockerfile -t "$image" ${BASE:+--build-arg "BASE=$BASE"} \
    ${PIP_CERT:+--volume "$PIP_CERT:/run/ca.crt:ro" --build-arg PIP_CERT=/run/ca.crt} .

container=$(buildah from --pull-never "$image")
inside() { buildah run --env TF_GEN_OFFLINE=1 "$container" -- tini -s -- "$@"; }
test "$(inside id -u)" != 0
inside tf_gen doctor
inside horovodrun -np 2 bin/train_glow --preset tiny
inside grep -q '"cluster": "horovod"' runs/glow/run.json
inside bin/train_pixelcnn --preset demo --run_dir runs/demo
echo "$image is built, and works."
