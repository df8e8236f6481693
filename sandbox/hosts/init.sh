# Usage: init.sh ROOT CGROUP CONSOLE. Runs as pid 1 of a host's namespaces, and becomes systemd.
set -eu
echo 0 >"$2/cgroup.procs"
cd "$1"
mount -t proc proc proc
# The kernel is the machine's, so its settings are not the host's to change.
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do cp -a "/dev/$device" dev/; done
mkdir dev/pts dev/shm
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
mount -t tmpfs tmpfs dev/shm
ln -s pts/ptmx dev/ptmx
touch dev/console
mount --bind "$3" dev/console
# Docker's own overlays cannot lie on this one.
mkdir -p ../docker var/lib/docker
mount --bind ../docker var/lib/docker
pivot_root . mnt
hash -r
umount --lazy /mnt
exec unshare --cgroup sh -ec '
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  exec env -i container=sandbox TERM=dumb /sbin/init --log-color=no'
