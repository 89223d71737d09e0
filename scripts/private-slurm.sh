#!/bin/bash
# Runs a command against a throw-away Slurm of two nodes, n1 and n2, with four CPUs and two
# stand-in GPUs each, and stops it afterwards. Needs slurm-wlm, munge and iproute2, but no root.
#
#   scripts/private-slurm.sh srun --nodes=2 printenv SLURMD_NODENAME
#
# It lives in a network namespace of its own that has only loopback. Where the kernel grants none,
# it starts only if the host name, to which Slurm's daemons bind, is a loopback address.
set -euo pipefail
export PATH="$PATH:/usr/sbin:/sbin"

if [[ -z ${PRIVATE_SLURM_ISOLATED:-} ]]; then
    isolate=(unshare --net --uts)
    [[ $EUID == 0 ]] || isolate+=(--map-current-user --keep-caps)
    if "${isolate[@]}" ip link set lo up 2>/dev/null; then
        PRIVATE_SLURM_ISOLATED=1 exec "${isolate[@]}" "$0" "$@"
    fi
    if [[ $(getent ahostsv4 "$(hostname)") != 127.* ]]; then
        echo "error: no network namespace is allowed, and the host name is not loopback" >&2
        exit 3
    fi
else
    ip link set lo up
    ip address add 127.0.0.2/8 dev lo  # getaddrinfo ignores IPv4 while 127.0.0.1 is all there is
    python3 -c 'import socket; socket.sethostname("localhost")'
fi

home=$(mktemp -d)
chmod 755 "$home"
export SLURM_CONF="$home/slurm.conf"
host=$(hostname -s)
user=$(id -un)
port=$((20000 + RANDOM % 10000))
daemons=()

stop() {
    if timeout 2 scancel --user="$user" 2>/dev/null; then
        for _ in {1..50}; do
            [[ -n $(timeout 2 squeue --noheader) ]] || break
            sleep 0.2
        done
    fi
    kill -KILL "${daemons[@]}" || true
    wait
    rm -rf "$home"
} 2>/dev/null
trap stop EXIT

start() {
    "$@" >>"$home/daemons.log" 2>&1 </dev/null &
    daemons+=($!)
}

mkdir "$home"/{state,n1,n2}
cat >"$SLURM_CONF" <<CONF
ClusterName=private
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$port
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=$user
SlurmdUser=$user
AuthInfo=socket=$home/munge.socket
StateSaveLocation=$home/state
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/%n.pid
SlurmdSpoolDir=$home/%n
TmpFS=$home/%n
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=DEFAULT CPUs=4 RealMemory=4000 Gres=gpu:2
NodeName=n1 NodeHostname=$host NodeAddr=127.0.0.1 Port=$((port + 1))
NodeName=n2 NodeHostname=$host NodeAddr=127.0.0.1 Port=$((port + 2))
PartitionName=test Nodes=n1,n2 Default=YES
CONF
printf 'Name=gpu File=%s\n' /dev/null /dev/zero >"$home/gres.conf"
# Newer releases want systemd for cgroups unless told otherwise; older ones lack the setting.
version=$(slurmd -V)
version=${version##* }
if ((${version%%.*} >= 24)); then
    echo CgroupPlugin=disabled >"$home/cgroup.conf"
fi

(umask 077 && head -c 128 /dev/urandom >"$home/munge.key")
start munged --foreground --force --key-file="$home/munge.key" --socket="$home/munge.socket" \
    --pid-file="$home/munged.pid" --seed-file="$home/munge.seed"
for _ in {1..100}; do
    [[ -S $home/munge.socket ]] && break
    sleep 0.05
done
start slurmctld -D -c
start slurmd -D -N n1
start slurmd -D -N n2

until [[ $(timeout 5 sinfo --noheader --states=idle --format=%D 2>/dev/null) == 2 ]]; do
    if ((SECONDS > 60)); then
        echo "error: Slurm did not start" >&2
        cat "$home/daemons.log" >&2
        exit 3
    fi
    sleep 0.2
done

"$@"
