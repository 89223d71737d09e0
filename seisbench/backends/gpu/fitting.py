"""Which tiles fit a stage, by what the compiler says of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from seisbench.backends.gpu.building import Built
from seisbench.backends.gpu.code import NativeCode
from seisbench.backends.gpu.kernels import Kernel
from seisbench.backends.gpu.launching import Tiled
from seisbench.backends.gpu.processors import Processor
from seisbench.backends.gpu.ranking import Choices, Ranker
from seisbench.backends.gpu.tiles import LEAST_LOOKAHEAD, Lookahead, Tile
from seisbench.errors import InputError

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
    processor: Processor
    choices: Choices
    build: Callable[[Sequence[str]], Sequence[Built]]

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(self.processor, self.choices, self.code.dtype)

    def kernels(self, tiles: Mapping[str, Tile]) -> dict[str, Sequence[Tiled]]:
        """Each stage's, in the order of their launches."""
        fits = self.fit(tiles.items())
        for (stage, _), fit in fits.items():
            if not fit.kernels:
                raise InputError(
                    f"with this block shape, {stage} {fit.objection}",
                    "try fewer rows or a smaller width, or drop -bs",
                )
        return {stage: fit.kernels for (stage, _), fit in fits.items()}

    def fit(self, asked: Iterable[Asked]) -> dict[Asked, Fit]:
        """A stage is split where it would not fit whole, or would spill, or if that is chosen."""
        fits: dict[Asked, Fit] = dict.fromkeys(asked, Fit((), "is untried"))
        for way in (0, 1):
            open_ones = {
                (stage, tile): ways[way]
                for (stage, tile), fit in fits.items()
                if fit.objection and way < len(ways := self._ways(stage, bool(self.choices.split)))
            }
            for each, fit in self._tried(open_ones).items():
                if not (fit.objection and fits[each].kernels):
                    fits[each] = fit
        return fits

    def shapes(self, stage: str) -> list[Tile]:
        """The tiles to try for a stage, the likeliest first, without those that are too large."""
        ranked = self.ranker.shapes(self.code.divisions[stage].update, self.code.ndim)
        ways = self._ways(stage, split=False)
        return [tile for tile in ranked if not all(self._excess(way, tile) for way in ways)]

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
        least = (self.code.footprint(each, tile, LEAST_LOOKAHEAD) for each in kernels)
        return next(filter(None, (each.excess_over(self.processor.room) for each in least)), None)

    def _tried(self, asked: Mapping[Asked, Sequence[Kernel]]) -> dict[Asked, Fit]:
        """Compile these kernels in parallel, and say for each tile whether they fit."""
        fits = {each: Fit((), self._excess(kernels, each[1])) for each, kernels in asked.items()}
        able = [each for each, fit in fits.items() if not fit.objection]
        guesses = [(k, t, self.ranker.lookahead(k, t)) for s, t in able for k in asked[s, t]]
        # With more registers than were estimated, fewer blocks are resident, and need deeper rings.
        deepened = iter(self._compiled([*map(self._deepened, self._compiled(guesses))]))
        for each in able:
            kernels = [next(deepened) for _ in asked[each]]
            fits[each] = Fit(kernels, _SPILLS if any(k.built.spills for k in kernels) else None)
        return fits

    def _deepened(self, tiled: Tiled) -> tuple[Kernel, Tile, Lookahead]:
        needed = self.ranker.lookahead(tiled.kernel, tiled.tile, tiled.built.registers)
        is_short = needed.ring > tiled.lookahead.ring and not tiled.built.spills
        return tiled.kernel, tiled.tile, needed if is_short else tiled.lookahead

    def _compiled(self, wanted: Sequence[tuple[Kernel, Tile, Lookahead]]) -> list[Tiled]:
        built = self.build([self.code.text(*each) for each in wanted])
        pairs = zip(wanted, built, strict=True)
        return [Tiled(*each, self.code.footprint(*each), binary) for each, binary in pairs]
