"""How much of its window a shot's wave has reached, in each workload of a tender.

    python scripts/window_fill.py score-small

A point is reached once its wavefield has been over a millionth of the strongest point's. This
follows the first shot's forward pass, at ten even times, without the absorbing layer.
"""

import sys

import numpy as np

from seisbench.analysis.tender.folder import open_tender
from seisbench.compiler.arrays import ArrayRole
from seisbench.machine.world import World
from seisbench.planning.survey import plan_any
from seisbench.studies.tender.launching import case_of, own_settings
from seisbench.workloads.build import open_workload
from seisbench.workloads.solver.traces import Shot

TIMES, FAINTEST = 10, 1e-6


def main(name: str) -> None:
    tender = open_tender(name)
    for frozen in tender.terms.workloads:
        plan = plan_any(case_of(own_settings(tender.folder, frozen, allow_plugins=False)))
        corner, rock = (
            plan.windows.corners[0] * plan.setting.spacing,
            plan.windows.view(0, plan.model),
        )
        source, receivers = plan.geometry.sources[0] - corner, plan.geometry.receivers(0) - corner
        with open_workload(plan, World()) as workload:
            propagator = workload.propagator
            propagator.set_model(rock)
            propagator.set_shot(Shot(source, receivers, plan.firings[0], rock))
            propagator.reset()
            reached, shares = np.zeros(rock.shape, bool), []
            for steps in np.array_split(range(plan.steps), TIMES):
                with propagator.team.threads():
                    propagator.take_steps("forward", range(steps[0], steps[-1] + 1))
                field = propagator.shown(ArrayRole.FORWARD)[plan.equation.fed_fields()[0]]
                values = field.physical(range(rock.shape[0]))
                reached |= abs(values) > FAINTEST * abs(values).max()
                shares.append(reached.mean())
        each = " ".join(f"{share:.0%}" for share in shares)
        print(f"{frozen.name}: {each}; {np.mean(shares):.0%} over the run")


if __name__ == "__main__":
    main(*sys.argv[1:])
