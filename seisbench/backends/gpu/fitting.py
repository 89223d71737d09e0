"""Which kernels compute a stage with a given tile, once the compiler has said what spills."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from seisbench.backends.gpu.building import Built
from seisbench.backends.gpu.code import NativeCode
from seisbench.backends.gpu.footprint import Footprint
from seisbench.backends.gpu.kernels import Kernel
from seisbench.backends.gpu.launching import Tiled
from seisbench.backends.gpu.ranking import ranked_shapes
from seisbench.backends.gpu.tiles import Tile

Asked = tuple[str, Tile]
"""A stage's name, and a tile for it."""

_SPILLS = "spills registers"


class Fit(NamedTuple):
    kernels: Sequence[Tiled]
    """Empty if no thread block can be so large."""
    objection: str | None


@dataclass(frozen=True)
class Fitter:
    code: NativeCode
    room: Footprint
    build: Callable[[Sequence[str]], Sequence[Built]]
    on_host: bool = False

    def fit(self, asked: Iterable[Asked], split: bool = False) -> dict[Asked, Fit]:
        """A stage is split where it would not fit whole, or would spill, or if `split` says so."""
        fits: dict[Asked, Fit] = dict.fromkeys(asked, Fit((), "is untried"))
        for way in (0, 1):
            open_ones = {
                (stage, tile): ways[way]
                for (stage, tile), fit in fits.items()
                if fit.objection and way < len(ways := self._ways(stage, split))
            }
            for each, fit in self._tried(open_ones).items():
                if not (fit.objection and fits[each].kernels):
                    fits[each] = fit
        return fits

    def shapes(self, stage: str) -> list[Tile]:
        """The tiles to try for a stage, the likeliest first, without those that are too large."""
        division = self.code.divisions[stage]
        ranked = ranked_shapes(division.whole[-1], self.code.ndim, self.code.itemsize, self.on_host)
        ways = self._ways(stage, split=False)
        return [t for t in dict.fromkeys(ranked) if not all(self._excess(way, t) for way in ways)]

    def default_shapes(self) -> dict[str, Tile]:
        """Each stage's likeliest tile that needs no split and does not spill, or its smallest."""
        left = {stage: self.shapes(stage) for stage in self.code.blocked}
        while True:
            whole = {(s, each[0]): self.code.divisions[s].whole for s, each in left.items()}
            fits = self._tried(whole)
            poor = [s for (s, _), fit in fits.items() if fit.objection and len(left[s]) > 1]
            if not poor:
                return {stage: shapes[0] for stage, shapes in left.items()}
            for stage in poor:
                del left[stage][0]

    def _ways(self, stage: str, split: bool) -> list[Sequence[Kernel]]:
        division = self.code.divisions[stage]
        ways = [way for way in (division.whole, division.by_component) if way]
        return [*(ways[-1:] if split else ways)]

    def _excess(self, kernels: Sequence[Kernel], tile: Tile) -> str | None:
        excesses = (self.code.footprint(each, tile).excess_over(self.room) for each in kernels)
        return next(filter(None, excesses), None)

    def _tried(self, asked: Mapping[Asked, Sequence[Kernel]]) -> dict[Asked, Fit]:
        """Compile these kernels in parallel, and say for each tile whether they fit."""
        code = self.code
        fits = {each: Fit((), self._excess(kernels, each[1])) for each, kernels in asked.items()}
        able = [each for each, fit in fits.items() if not fit.objection]
        built = iter(self.build([code.text(k, each[1]) for each in able for k in asked[each]]))
        for stage, tile in able:
            kernels = [
                Tiled(k, tile, code.footprint(k, tile).threads, next(built))
                for k in asked[stage, tile]
            ]
            spills = any(each.built.spills for each in kernels)
            fits[stage, tile] = Fit(kernels, _SPILLS if spills else None)
        return fits
