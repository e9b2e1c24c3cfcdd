#!/usr/bin/env bash
# One 2-rank Horovod job across two network namespaces, which stand in for two hosts.
# Needs root, iproute2 and an active environment with Horovod.   benchmarks/two_hosts.sh RUN_DIR
set -euo pipefail
run_dir=${1:?name a run folder}
agent=$(mktemp)
trap 'ip netns del tf_gen_1; ip netns del tf_gen_2; rm -f "$agent"' EXIT

for host in 1 2; do ip netns add tf_gen_$host; done
ip link add wire0 netns tf_gen_1 type veth peer name wire0 netns tf_gen_2
for host in 1 2; do
    ip -n tf_gen_$host address add 10.77.0.$host/24 dev wire0
    ip -n tf_gen_$host link set lo up
    ip -n tf_gen_$host link set wire0 up
done

# In place of ssh: enter the second namespace, under a host name of its own.
cat > "$agent" <<'AGENT'
#!/bin/sh
shift
exec ip netns exec tf_gen_2 unshare --uts sh -c "hostname second; $*"
AGENT
chmod +x "$agent"

ip netns exec tf_gen_1 mpirun --allow-run-as-root --bind-to none -np 2 -H 10.77.0.1,10.77.0.2 \
    --mca plm_rsh_agent "$agent" --mca btl tcp,self --mca btl_tcp_if_include wire0 --mca oob_tcp_if_include wire0 \
    "$(dirname "$0")/../bin/train_glow" --preset tiny --cluster horovod --run_dir "$run_dir"
