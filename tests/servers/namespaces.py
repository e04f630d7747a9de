"""Network, mount and PID namespaces that stand in for one machine. They have no uplink."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.servers.programs import Process, program, run
from tests.support.waiting import until

_CLONE_NEWNET = 0x40000000
# The first process of the namespaces. It ends, and all with it, when the test process closes its input.
_INIT = """
set -e
mount --make-rshared /
for folder in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 none $folder; done
# The kubelet would change these for the whole machine.
for knob in /proc/sys/vm/{overcommit_memory,panic_on_oom} /proc/sys/kernel/{panic,panic_on_oops,keys/root_max*}; do
  if [ -e $knob ]; then copy=$(mktemp -p /run); cat $knob >$copy; mount --bind $copy $knob; fi
done
ip link set lo up
# A bridge with no MAC address of its own takes its lowest port's, so a new pod could cut the others off from the node.
ip link add pods address $(printf '02:00:%02x:%02x:%02x:%02x' ${0//./ }) type bridge
ip address add $0/22 dev pods && ip link set pods up
echo up
cat
"""


def _child_of(pid):
    return int(
        until(lambda: subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout, "a child").split()[0]
    )


def _enter_network(descriptor):
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Component(Process):
    """Runs under `nsenter`, which forks, so signals go to its child."""

    @property
    def pid(self):
        return _child_of(self.process.pid)

    def kill(self):
        if self.is_running():
            os.kill(self.pid, signal.SIGKILL)
            self.process.wait()

    @contextmanager
    def frozen(self):
        pid = self.pid
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)
            self.process.send_signal(signal.SIGCONT)  # `nsenter` stops itself when its child is stopped.


class Namespaces:
    """Their one interface is the bridge `pods`, which has `address`."""

    def __init__(self, address):
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("a Kubernetes node needs root on Linux")
        program("ip")
        self.address = address
        self.folder = Path(tempfile.mkdtemp(prefix="pw-node-"))
        mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
        self.cgroups = [Path(mount[1], self.folder.name) for mount in mounts if mount[2].startswith("cgroup")]
        self._components = []
        self.init = None

    def __enter__(self):
        command = ["unshare", "--net", "--mount", "--pid", "--kill-child", "--mount-proc", "bash", "-c", _INIT]
        self._unshare = subprocess.Popen([*command, self.address], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._unshare.stdout.readline() == b"up\n", "the namespaces could not be made"
        self.init = _child_of(self._unshare.pid)
        for cgroup in self.cgroups:
            cgroup.mkdir(exist_ok=True)
        return self

    def __exit__(self, *_):
        self.power_off()
        for folder in (path for root in self.cgroups for path, _, _ in os.walk(root, topdown=False)):
            with suppress(OSError):
                Path(folder).rmdir()
        shutil.rmtree(self.folder, ignore_errors=True)

    def power_off(self):
        if self._unshare.poll() is None:
            os.kill(self.init, signal.SIGKILL)  # A forked process may still hold its input open.
            self._unshare.communicate()
        for component in self._components:
            if component.process:
                component.process.wait()

    @contextmanager
    def network(self):
        """Puts this thread, and all that it starts, in their network."""
        with Path("/proc/thread-self/ns/net").open() as home, Path(f"/proc/{self.init}/ns/net").open() as theirs:
            _enter_network(theirs.fileno())
            try:
                yield
            finally:
                _enter_network(home.fileno())

    def inside(self, *command):
        return ["nsenter", "--target", self.init, "--net", "--mount", "--pid", *command]

    def run(self, name, *words, **options):
        return run(*self.inside(program(name), *words), **options)

    def component(self, name, *options, through=()):
        """`through` is a command that prepares something and then executes its arguments."""
        component = Component(self.inside(*through, program(name), *options), self.folder / f"{name}.log")
        self._components.append(component)
        return component

    def path(self, absolute):
        """Where this process finds a file of theirs."""
        return Path(f"/proc/{self.init}/root{absolute}")
