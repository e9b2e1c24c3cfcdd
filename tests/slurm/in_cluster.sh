#!/usr/bin/env bash
# Runs a command beside a Slurm cluster of one node:  tests/slurm/in_cluster.sh sinfo
#
# Slurm and MPI listen on every interface that they find, so the cluster gets a network namespace with loopback alone.
# It gets a process namespace too, so that no daemon or job outlives this script, however that ends.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
    [ "$(id -u)" = 0 ] || { echo "$0: slurmd and the namespaces need root." >&2; exit 2; }
    type slurmctld slurmd munged ip >/dev/null 2>&1 ||
        { echo "$0: Slurm is missing. On Debian: apt-get install slurm-wlm munge libpmix-dev iproute2" >&2; exit 2; }
    folder=$(mktemp -d)
    trap 'rm -rf "$folder"' EXIT
    unshare --net --uts --ipc --pid --fork --kill-child --mount-proc "$0" --inside "$folder" "$@"
    exit
fi

folder=$2
shift 2
chmod 755 "$folder"
hostname localhost
ip link set lo up
# The C library resolves no name for Slurm on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo

export SLURM_CONF=$folder/slurm.conf
cat > "$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
TmpFS=$folder
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
# The node claims what the batch script asks for, whatever this host has.
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=65536 Gres=gpu:2
PartitionName=test Nodes=localhost Default=YES
END
# Slurm wants a device file for each GPU.
for gpu in 0 1; do mknod "$folder/gpu$gpu" c 1 3; done
echo "Name=gpu File=$folder/gpu[0-1]" > "$folder/gres.conf"

mungekey --create --keyfile "$folder/munge.key"
munged --force --key-file "$folder/munge.key" --socket "$folder/munge.socket" --pid-file "$folder/munged.pid" \
    --log-file "$folder/munged.log" --seed-file "$folder/munged.seed"
mkdir "$folder/state" "$folder/spool"
slurmctld -D >"$folder/slurmctld.log" 2>&1 &
slurmd -D >"$folder/slurmd.log" 2>&1 &

for _ in $(seq 60); do
    if [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ]; then
        # This shell stays, as process 1, to reap the daemons' orphans.
        "$@" && exit 0 || exit
    fi
    sleep 1
done
tail "$folder"/slurm*.log >&2
echo "$0: the node did not come up." >&2
exit 1
