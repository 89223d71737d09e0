"""An outside program for seisbench: the stencil of Devito's acoustic example, for all three tasks.

seisbench survey -P acoustic --program 'python -m seisbench.adapters.devito_acoustic'
"""

import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from devito import Derivative, Eq, Function, Operator, PrecomputedSparseTimeFunction, TimeFunction
from numpy.typing import NDArray

if not find_spec("pytest"):
    sys.exit("Devito's examples import pytest: pip install 'seisbench[reference]'")

from examples.seismic import Model
from examples.seismic.acoustic.operators import iso_stencil

RADIUS = 4


def sinc(apart: NDArray[Any]) -> Any:
    """In a Kaiser window."""
    inside = np.maximum(1 - (apart / RADIUS) ** 2, 0)
    return np.sinc(apart) * np.i0(6.2 * np.sqrt(inside)) / np.i0(6.2) * (inside > 0)


class Solver:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job, self.shape = job, tuple(map(int, job["shape"].split()))
        self.spacing = np.array(job["spacing"].split(), float)
        self.dt, steps, self.order = float(job["step"]), int(job["steps"]), int(job["order"])
        zeros, vp, fs = [0.0] * len(self.shape), np.ones(self.shape), job["free_surface"] == "1"
        order = max(self.order, RADIUS)  # Devito asks that of a field on which a sinc reads
        self.model = model = Model(zeros, self.spacing, self.shape, order, vp, nbl=0, fs=fs)
        grid, is_reciprocal = model.grid, job["reciprocal"] == "1"
        model.damp = Function(name="damp", grid=grid)
        # Row 0 of Devito's tables comes before the first step, and the last row after the last.
        self.rows = steps + 2
        times = np.arange(int(job["samples"])) * float(job["sample_interval"])
        places = 1 + (times - float(job["start"])) / self.dt
        self.to_samples = sinc(places[:, None] - np.arange(self.rows)).astype(np.float32)
        self.to_samples /= self.to_samples.sum(axis=1, keepdims=True)
        self.src, self.rec = self.points("src", 1), self.points("rec", int(job["receivers"]))
        saved = None if job["task"] == "model" else self.rows
        u = TimeFunction(name="u", grid=grid, time_order=2, space_order=order, save=saved)
        self.cleared, push = [u], grid.stepping_dim.spacing**2 / model.m
        forward = self.step(u, True, is_reciprocal) + self.rec.interpolate(u)
        self.operators = [self.compiled(forward + self.src.inject(u.forward, self.src * push))]
        if saved:
            v = TimeFunction(name="v", grid=grid, time_order=2, space_order=order)
            self.grad, self.light = (Function(name=name, grid=grid) for name in ("grad", "light"))
            self.cleared += [v, self.grad, self.light]
            # The physical scheme's sponge is a rate, so m multiplies its term too.
            inertia = u.dt2 + model.damp / model.m * u.dt if job["scheme"] == "physical" else u.dt2
            back = self.step(v, False, not is_reciprocal)
            back += self.rec.inject(v.backward, self.rec * push)
            sums = [Eq(self.grad, self.grad - v * inertia), Eq(self.light, self.light + u**2)]
            self.operators.append(self.compiled(back + sums))

    def points(self, name: str, count: int) -> Any:
        weights = np.zeros((count, len(self.shape), 2 * RADIUS))
        tables = {"gridpoints": weights[..., 0].astype(np.int32), "interpolation_coeffs": weights}
        return PrecomputedSparseTimeFunction(
            name=name, grid=self.model.grid, npoint=count, nt=self.rows, r=RADIUS, **tables
        )

    def compiled(self, equations: list[Any]) -> Any:
        operator = Operator(equations, subs=self.model.spacing_map, language="openmp")
        assert operator.cfunction
        return operator

    def step(self, u: Any, forward: bool, transposed: bool) -> Any:
        """The example's update. It has no CPML, so that enters as a source, axis by axis."""
        equations, force, curvature = [], 0, partial(Derivative, deriv_order=2, fd_order=self.order)
        if self.order < u.space_order:  # the example would take the field's higher order
            force = sum(curvature(u, x) for x in u.grid.dimensions) - u.laplace
        for axis, x in enumerate(u.grid.dimensions if self.job["boundary"] == "cpml" else ()):
            psi, zeta = (
                TimeFunction(name=f"{name}_{u.name}{x}", grid=u.grid, space_order=u.space_order)
                for name in ("psi", "zeta")
            )
            self.cleared += [psi, zeta]
            new_psi, new_zeta = (f.forward if forward else f.backward for f in (psi, zeta))
            (b, a), (half_b, half_a) = (self.profiles(u, axis, half) for half in (0, 1))
            # At the full order, two staggered differences outweigh a curvature, and waves grow.
            slope = partial(Derivative, fd_order=max(self.order - 2, 2))
            flux = slope(u + new_zeta if transposed else u, x, x0={x: x + x.spacing / 2})
            divergence = slope(new_psi, x, x0={x: x - x.spacing / 2})
            of_psi = Eq(new_psi, half_b * psi + half_a * flux)
            if transposed:
                equations += [Eq(new_zeta, b * zeta + a * u), of_psi]
                force += divergence + curvature(new_zeta, x)
            else:
                equations += [of_psi, Eq(new_zeta, b * zeta + a * (curvature(u, x) + divergence))]
                force += divergence + new_zeta
        return equations + iso_stencil(u, self.model, "OT2", forward=forward, q=force)

    def profiles(self, u: Any, axis: int, half: int) -> list[Any]:
        """The CPML's decay and gain, at the nodes or half a point ahead."""
        job, size, x = self.job, self.shape[axis], u.grid.dimensions[axis]
        before, after = (int(job[key].split()[axis]) for key in ("layer_before", "layer_after"))
        index = np.arange(size) + half / 2
        s = np.maximum(before - index, index - (size - 1 - after)).clip(0) / (after + 0.5)
        d = 9 * float(job["layer_speed"]) * s**2 * after**0.5 / ((after + 0.5) * self.spacing[axis])
        alpha = np.pi * float(job["f0"]) / 1e3 * (1 - 0.9 * s)
        decay = np.exp(-(d + alpha) * self.dt)
        pair = [
            Function(name=f"{n}{half}{u.name}{x}", dimensions=(x,), shape=(size,)) for n in "ba"
        ]
        pair[0].data[:], pair[1].data[:] = decay, d / (d + alpha) * (decay - 1)
        return pair

    def locate(self, points: Any, metres: NDArray[Any]) -> int:
        """Returns their count. Those that this shot lacks get no weights."""
        places = metres.reshape(-1, len(self.shape), 1) / self.spacing[:, None]
        cells = np.floor(places).astype(int)
        nodes = cells + np.arange(1 - RADIUS, 1 + RADIUS)
        weigh = sinc if self.job["interpolation"] == "sinc" else lambda x: (1 - abs(x)).clip(0)
        weights = weigh(nodes - places) * (nodes >= 0) * (nodes < np.array(self.shape)[:, None])
        if self.model.fs:
            weights[:, -1] -= weigh(nodes + places)[:, -1] * (nodes[:, -1] >= 0)
        weights /= weigh(nodes - places).sum(axis=2, keepdims=True)
        points.interpolation_coeffs.data[:] = 0
        points.interpolation_coeffs.data[: len(places)] = weights
        points.gridpoints.data[: len(places)] = cells[..., 0]
        return len(places)

    def shoot(self, folder: Path) -> dict[str, NDArray[Any]]:
        def read(name: str, *shape: int) -> NDArray[Any]:
            return np.fromfile(folder / name, "<f4").reshape(shape or -1)

        def run(operator: Any) -> None:
            operator.apply(dt=self.dt, time_m=1, time_M=self.rows - 2)

        self.model.vp.data[:] = vp = read("vp", *self.shape)
        if self.job["boundary"] == "sponge":
            self.model.damp.data[:] = read("damping", *self.shape) / vp**2
        for field in (*self.cleared, self.rec):
            field.data[:] = 0
        self.locate(self.src, read("source"))
        count, kind = self.locate(self.rec, read("receivers")), self.job["kinds"]
        self.src.data[1:-1, 0] = read("wavelet") / self.spacing.prod()
        run(self.operators[0])
        traces = self.to_samples @ self.rec.data[:, :count]
        if self.job["task"] == "model":
            return {kind: traces}
        observed, weights = (read(f"{name}_{kind}", -1, count) for name in ("observed", "weights"))
        self.rec.data[:, :count] = self.to_samples.T @ (weights * (traces - observed))
        run(self.operators[1])
        if self.job["task"] == "fwi":
            return {"grad": self.grad.data}
        return {"image": 2 * self.grad.data, "illumination": self.dt * self.light.data}


def main() -> None:
    lines = Path(sys.argv[1], "job.txt").read_text().splitlines()
    job = dict(line.split(maxsplit=1) for line in lines)
    if (job["problem"], job["time_order"]) != ("acoustic", "2"):
        sys.exit("devito_acoustic takes only the problem acoustic, at time order 2")
    solver = Solver(job)
    print("ready", flush=True)
    for line in sys.stdin:
        folder = Path(line.rstrip("\n"))
        for name, values in solver.shoot(folder).items():
            np.asarray(values, "<f4").tofile(folder / name)
        print("done", flush=True)


if __name__ == "__main__":
    main()
