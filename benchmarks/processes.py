"""Run Python or the package's command in a fresh process, and measure its time and memory."""

import shutil
import subprocess
import sys
import time

# A child of a large process would inherit its peak memory, so a small one stands between.
MEASURING = """import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def python(*arguments, watch=None):
    """Run a fresh process. Give its seconds, its peak memory, and when it made the file to `watch` for."""
    start, found = time.perf_counter(), {}
    process = subprocess.Popen([sys.executable, "-c", MEASURING, *map(str, arguments)], stdout=subprocess.PIPE)
    while watch and not watch.exists() and process.poll() is None:
        time.sleep(0.1)
        found["seconds until training"] = time.perf_counter() - start
    peak = process.communicate()[0]
    if process.returncode:
        sys.exit(f"{arguments} failed")
    return {"seconds": time.perf_counter() - start, "peak GB": int(peak) / 1e6, **found}


def command(*arguments, out, watch=None):
    shutil.rmtree(out, ignore_errors=True)
    return python("-m", "xplain_i2i", *arguments, "--out", out, watch=watch and out / watch)
