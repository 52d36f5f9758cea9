"""Live separation: frames a second, distance from the window's optimum, and memory. GPU rows need a GPU."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from common import DATA, header, peak_megabytes, row, timed

import skiagraph
from skiagraph.core.devices import device_named

WINDOW, FRAMES = 50, 160


def there_and_back(frames, count=FRAMES):
    """A long run from a short one, without a jump."""
    turn = len(frames) - 1
    return frames[turn - np.abs(np.arange(count) % (2 * turn) - turn)]


def runs():
    random = np.random.default_rng(0)
    front, side = (
        there_and_back(skiagraph.simulate(size=512, frames=26, angle=angle, seed=angle).run.frames)
        for angle in (0, 60)
    )
    noise = random.standard_normal(front.shape, np.float32)

    def noisy(frames, gain=1, spread=2, kind=np.uint8):
        return np.clip(np.rint(gain * (frames + spread * noise)), 0, np.iinfo(kind).max).astype(kind)

    yield "Phantom, no noise", front, "attenuation"
    yield "Phantom, noisy, another view from frame 80", noisy(np.r_[front[:80], side[80:]]), "attenuation"
    yield "Phantom, 16 bits, noise of 8%", noisy(front, 200, 20, np.uint16), "attenuation"
    counts = (4000 * np.exp(-np.arange(256) / 80)).astype(np.float32)[front]
    yield (
        "Phantom, 12-bit photon counts",
        np.rint(counts + np.sqrt(counts) * noise).astype(np.uint16),
        "intensity",
    )
    for name in ("coronary.dcm", "angio_diaphragm"):
        if (path := DATA / "runs" / name).exists():
            yield name, there_and_back(skiagraph.read(path).frames), "intensity"


def measure(name, frames, encoding, device, checked=(10, 80, 140)):
    for _ in map(skiagraph.LiveSeparator(3, encoding=encoding, device=device).push, frames[:6, :64, :64]):
        pass  # this loads the kernels
    live = skiagraph.LiveSeparator(WINDOW, encoding=encoding, device=device)
    seconds, gaps, energies = [], [], []
    for frame in frames:
        result, time = timed(partial(live.push, frame))
        seconds.append(time)
        gaps.append(result.gap)
        energies.append(result.energy)
    # Given attenuation has the same energy in both. A prepared window is judged by its own bound.
    excess = [
        energies[index] / skiagraph.separate(frames[: index + 1][-WINDOW:], encoding=encoding).energy - 1
        for index in checked
        if encoding == "attenuation"
    ]
    rates = 1 / np.median(seconds), 1 / np.quantile(seconds, 0.95), 1 / np.quantile(seconds[WINDOW:], 0.95)
    loose = np.count_nonzero(np.array(gaps) > 0.01)
    cells = f"{max(seconds):.2f} s", f"{np.median(gaps):.2%}", loose, f"{max(excess):.2%}" if excess else ""
    row(name, device, *(f"{rate:.1f}" for rate in rates), *cells)


try:
    device_named("cuda")
    devices = ["cpu", "cuda"]
except skiagraph.InputError:
    devices = ["cpu"]

rates = "Frames a second", "95th percentile", "The same, window full"
header("Run", "Device", *rates, "Slowest frame", "Median gap", "Gaps over 1%", "Worst excess")
for run in runs():
    for device in devices:
        measure(*run, device)

if "cuda" in devices:
    large = skiagraph.simulate(size=1024, frames=100, photons=1e6).run.frames
    for device in devices:
        measure("Phantom, 1024 x 1024", there_and_back(large), "attenuation", device)
    print()
    for device in devices:
        _, seconds = timed(partial(skiagraph.separate, large, encoding="attenuation", device=device), 3)
        print(f"1024 x 1024 x 100 whole, on {device}: {seconds:.2f} s")

print()
short = skiagraph.simulate(size=192, frames=26, photons=1e5).run.frames
for count in (300, 900):
    with tempfile.TemporaryDirectory() as scratch:
        skiagraph.write(
            path := Path(scratch, "run.tif"), skiagraph.Run(there_and_back(short, count), "attenuation")
        )
        peak, seconds = timed(
            partial(peak_megabytes, "separate", path, "-o", Path(scratch, "out"), "--window", WINDOW)
        )
        print(f"--window {WINDOW} on 192 x 192 x {count}: {seconds:.1f} s, {peak:.0f} MB")
