"""`python -S fork_client.py SOCKET WORDS` stands in for `python WORDS`, which a fork server runs.

The fork gets this process's open files, and so its streams and any line to mpirun.
"""

import _socket  # `socket` takes longer to import than all the rest of this process
import marshal
import os
import sys

names = os.listdir("/proc/self/fd")  # noqa: PTH208
files = [int(name) for name in names if os.access(f"/proc/self/fd/{name}", os.F_OK)]
request = (files, sys.argv[2:], dict(os.environ), os.getcwd(), os.sched_getaffinity(0))  # noqa: PTH109
line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
line.connect(sys.argv[1])
numbers = b"".join(number.to_bytes(4, sys.byteorder) for number in files)
line.sendmsg([marshal.dumps(request)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
if (status := int(line.recv(32))) < 0:
    os.execvp("sh", ["sh", "-c", f"kill {status} $$"])  # Python catches or ignores some signals.
sys.exit(status)
