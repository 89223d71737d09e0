"""The reference variant: Devito's example solvers, unmodified, in seisbench's harness."""

from importlib import import_module

from seisbench.backend.devito_settings import import_devito
from seisbench.backend.runtime import Runtime
from seisbench.errors import CannotRunError
from seisbench.measure.phases import Phases
from seisbench.measure.runner import Inputs, Runner
from seisbench.planning.plan import Plan


def reference_runner(plan: Plan, runtime: Runtime, phases: Phases, inputs: Inputs) -> Runner:
    with phases("setup"):
        import_devito()
        try:
            import_module("seisbench.measure.reference.solvers")
        except (ImportError, NameError) as error:  # without pytest, it is the latter
            raise CannotRunError(
                f"Devito's example solvers do not import ({error}); "
                "pip install 'seisbench[reference]'"
            ) from None
    from seisbench.measure.reference.runner import ReferenceGradientRunner, ReferenceRunner

    kind = ReferenceGradientRunner if plan.case.operator == "jacobian_adjoint" else ReferenceRunner
    return kind(plan, runtime, phases, inputs)
