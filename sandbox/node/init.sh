# Usage: init.sh FOLDER ADDRESS CPUS. Runs as pid 1 of the node's namespaces.
set -eu
cd "$1"
hostname node
mount --make-rprivate /
mkdir -p var/lib var/log fixed
ln -s /run var/run
mount --bind var /var
mount -t tmpfs -o mode=755 tmpfs /run

# No cgroup of the machine's can be seen from here.
umount --lazy /sys
mount -t sysfs -o ro sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup

# The kernel is the machine's, so only the network's settings may change. The kubelet exits
# unless it finds the values that it wants in these others.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=fixed/$(basename "${setting%=*}")
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

mount --bind /dev/null /dev/kmsg  # nor is the kernel's log the node's to read

# A bigger machine on paper, so that pods fit with the requests that users give them.
mount -t tmpfs tmpfs /sys/devices/system/node
mount -t tmpfs tmpfs /sys/devices/system/cpu
echo "0-$(($3 - 1))" >/sys/devices/system/cpu/online
for cpu in $(seq 0 $(($3 - 1))); do
  topology=/sys/devices/system/cpu/cpu$cpu/topology
  mkdir -p "$topology"
  echo "$cpu" >"$topology/core_id"
  echo 0 >"$topology/physical_package_id"
done
sed "s/^MemTotal:.*/MemTotal: $(($3 * 4 * 1024 * 1024)) kB/" /proc/meminfo >fixed/meminfo
mount --bind fixed/meminfo /proc/meminfo
mount --make-rshared /

# The default route leads to a bridge with nothing on it.
ip link set lo up
ip link add name eth0 type bridge
ip address add "$2/32" dev eth0
ip link set eth0 up
ip route add default dev eth0

echo ready
# With SIGCHLD ignored, the first process reaps orphans without doing anything.
exec env --ignore-signal=CHLD sleep infinity
