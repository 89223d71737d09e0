"""Usage: python tests/device/stand_in cuda|hip COMMAND...

Runs a command on a stand-in for a GPU, which executes the kernels on the host.
"""

import os
import shutil
import sys

from building import environment

if len(sys.argv) < 3 or sys.argv[1] not in ("cuda", "hip"):
    sys.exit(__doc__)
if not shutil.which(sys.argv[2]):
    sys.exit(f"{sys.argv[2]} was not found")
os.execvpe(sys.argv[2], sys.argv[2:], os.environ | environment(sys.argv[1]))
