"""Batches: two workers against one, a rerun, and memory from 200 to 2,000 images.

Takes the two numbers of images as arguments, for a shorter trial.
"""

import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil
from common import ENVIRONMENT, command, header, row, timed

import skiagraph


def watched(*arguments):
    """Run the command line, and return the peak megabytes of its largest process and of all together."""
    call = [sys.executable, "-m", "skiagraph", *map(str, arguments)]
    with tempfile.TemporaryFile() as log:
        process, largest, together = psutil.Popen(call, env=ENVIRONMENT, stdout=log, stderr=log), 0, 0
        while process.poll() is None:
            try:
                sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
            except psutil.NoSuchProcess:
                continue
            largest, together = max(largest, *sizes), max(together, sum(sizes))
            time.sleep(0.1)
    assert process.returncode == 0
    return largest / 1e6, together / 1e6


few, many = map(int, sys.argv[1:] or (200, 2000))
with tempfile.TemporaryDirectory() as scratch:
    model, out = Path(scratch, "chests.model"), Path(scratch, "out")
    cases = skiagraph.phantom_cases(60, size=256).cases
    skiagraph.train(skiagraph.Dataset(cases[:10])).save(model)
    for count in (few, many):
        for number in range(count):
            skiagraph.write(Path(scratch, f"{count}", f"{number}.tif"), cases[10 + number % 50].image)
    for seed in range(8):
        skiagraph.write(run := Path(scratch, "runs", f"{seed}.tif"), skiagraph.simulate(seed=seed).run)
        for copy in range(4):
            shutil.copy(run, run.with_stem(f"{seed}_{copy}"))
    # Compile before the clock starts.
    command("segment", Path(scratch, f"{few}", "0.tif"), "-m", model, "-o", out)
    command("separate", *run.parent.glob("?.tif"), "-o", out)

    header("Batch", "One worker", "Two workers", "Speed-up", "Rerun")
    for name, arguments in (
        (f"segment, {few} images", ["segment", Path(scratch, f"{few}"), "-m", model]),
        ("separate, 40 runs", ["separate", *Path(scratch, "runs").iterdir()]),
    ):
        seconds = []
        for workers in (1, 2):
            shutil.rmtree(out)
            os.sync()  # or the earlier outputs would be written out in this one's time
            seconds.append(timed(partial(command, *arguments, "-o", out, "--workers", workers))[1])
        _, again = timed(partial(command, *arguments, "-o", out))
        row(name, *(f"{each:.1f} s" for each in seconds), f"{seconds[0] / seconds[1]:.2f}x", f"{again:.1f} s")

    print()
    header("Images", "Time an image", "Largest process", "All processes", "Page")
    for count in (few, many):
        shutil.rmtree(out)
        peaks, seconds = timed(partial(watched, "segment", Path(scratch, f"{count}"), "-m", model, "-o", out))
        page = (out / "report.html").stat().st_size / 1e6
        row(count, f"{seconds / count:.3f} s", *(f"{peak:.0f} MB" for peak in peaks), f"{page:.1f} MB")
