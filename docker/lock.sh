#!/usr/bin/env bash
# Rewrites the images' lock files from setup.cfg, with the newest versions that fit. It needs uv.
set -euo pipefail
cd "$(dirname "$0")/.."
horovod_needs=$(python3 -c 'from tf_gen.cli.install_horovod import HOROVOD_NEEDS as x; print(*x, sep="\n")')

lock() {
    echo "$horovod_needs" |
        uv pip compile setup.cfg - "${@:2}" --quiet --no-header --no-annotate \
            --python-platform x86_64-manylinux_2_35 --python-version 3.11 > "docker/$1.new"
    mv "docker/$1.new" "docker/$1.lock"
}

lock cpu
lock gpu --extra cuda
