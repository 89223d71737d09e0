#!/bin/bash
# Runs a command as two MPI ranks on two throw-away "nodes", n1 and n2, whose link has a known speed.
# Needs MPICH's mpirun, iproute2 and util-linux, but no root.
#
#   scripts/two-nodes.sh 100 seisbench roofline     # 100 MB/s each way
#
# Each node is a network namespace with its own host name and half of the CPUs. They reach nothing
# but each other. The speed counts packets' headers, so TCP carries about 1% less.
set -euo pipefail
export PATH="$PATH:/usr/sbin:/sbin"

if [[ ${1:-} == --on-node ]]; then
    shift
    read -ra holders <<<"$TWO_NODES_HOLDERS"
    read -ra cpus <<<"$TWO_NODES_CPUS"
    # MPI looks for the link under /sys, which shows the devices of whoever mounted it.
    exec nsenter --target "${holders[PMI_RANK]}" --net --uts \
        unshare --mount taskset --cpu-list "${cpus[PMI_RANK]}" \
        bash -c 'mount --types sysfs sysfs /sys && exec "$@"' bash "$@"
fi

if (($# < 2)) || [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 MEGABYTES_A_SECOND COMMAND..." >&2
    exit 2
fi
if [[ -z ${TWO_NODES_ISOLATED:-} ]]; then
    isolate=(unshare --net --uts)
    [[ $EUID == 0 ]] || isolate+=(--map-current-user --keep-caps)
    if ! "${isolate[@]}" true 2>/dev/null; then
        echo "error: this kernel allows no network namespace; run it as root" >&2
        exit 3
    fi
    TWO_NODES_ISOLATED=1 exec "${isolate[@]}" "$0" "$@"
fi
speed=$1
shift

name_host() { echo "import socket; socket.sethostname('$1')"; }
ip link set lo up
python3 -c "$(name_host localhost)"

holders=()
trap 'kill "${holders[@]}"' EXIT
for _ in 1 2; do
    unshare --net --uts tail --follow --pid=$$ /dev/null &
    holders+=($!)
    until [[ $(readlink "/proc/$!/ns/uts") != "$(readlink /proc/$$/ns/uts)" ]]; do sleep 0.01; done
done
ip link add link0 netns "${holders[0]}" type veth peer name link0 netns "${holders[1]}"
for node in 1 2; do
    on_node=(nsenter --target "${holders[node - 1]}" --net --uts)
    "${on_node[@]}" python3 -c "$(name_host "n$node")"
    "${on_node[@]}" ip -batch - <<COMMANDS
link set lo up
address add 192.0.2.$node/24 dev link0
link set link0 mtu 9000 up
COMMANDS
    # An idle link saves up its burst, and then sends that much at once. So the burst is small.
    "${on_node[@]}" tc qdisc add dev link0 root tbf rate "${speed}mbps" burst 32kb limit 16mb
done
for holder in "${holders[@]}"; do
    until nsenter --target "$holder" --net ip link show link0 | grep -q "state UP"; do sleep 0.05; done
done

export TWO_NODES_HOLDERS="${holders[*]}"
TWO_NODES_CPUS=$(python3 -c '
import os
cpus = [*map(str, sorted(os.sched_getaffinity(0)))]
half = max(len(cpus) // 2, 1)
print(",".join(cpus[:half]), ",".join(cpus[-half:]))')
export TWO_NODES_CPUS MPIR_CVAR_CH4_NETMOD=ucx UCX_TLS=tcp,self UCX_NET_DEVICES=link0
mpirun -launcher fork -hosts n1,n2 -n 2 "$0" --on-node "$@"
