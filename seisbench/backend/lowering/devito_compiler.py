"""Devito's compiler, driven a part at a time. Its private API is used here and in `exchanges`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import cgen
from devito.exceptions import InvalidOperator
from devito.ir.iet import Call, Callable, CGen, FindNodes, Iteration, Transformer
from devito.ir.support import SymbolRegistry
from devito.operator.operator import parse_kwargs
from devito.operator.registry import operator_selector
from devito.tools import CacheInstances, memoized_func, timed_region

from seisbench.errors import InputError


class DevitoCompiler:
    """Collects the C of several lowerings for one file."""

    def __init__(self) -> None:
        self.includes: dict[str, None] = {}
        self.macros: dict[str, str] = {}
        self.structs: dict[str, cgen.Generable] = {}
        self.functions: list[cgen.Generable] = []
        self._registry = SymbolRegistry()  # shared, so that no two lowerings coin the same name

    def lower_equations(self, name: str, equations: list[Any], opt: Any, **more: Any) -> Any:
        """Add `static int name(...)`, and return Devito's intermediate forms of it."""
        operator, arguments = self._operator(name, opt, **more)
        with _lowering():
            forms, graph = operator._lower(equations, **arguments)
        entry = forms.iet
        static = Callable(
            name, _without_illegal_simd(entry.body), "void", entry.parameters, prefix=("static",)
        )
        self._collect(operator, graph, [static])
        return forms

    def lower_for_device(self, equations: list[Any], opt: Any, subs: Any) -> tuple[Any, Any]:
        """Devito's intermediate forms, and what turns one of their nodes into C."""
        # Its statements are the same for every vendor.
        operator, arguments = self._operator("kernel", opt, subs=subs, platform="nvidiaX")
        with _lowering():
            forms, graph = operator._lower(equations, **arguments)
        self._collect(operator, graph, [])
        return forms, CGen(printer=operator._Target.Printer).visit

    def lower_calls(self, tree: Any, opt: Any, wanted: tuple[type, ...]) -> list[Any]:
        """Add the functions behind a tree's calls of some kinds, and return those calls."""
        operator, arguments = self._operator("calls", opt)
        arguments["rcompile"] = operator._rcompile_wrapper(**arguments)
        with _lowering():
            entry, graph = operator._lower_iet(tree, **arguments)
        calls: list[Any] = FindNodes(wanted).visit(entry)
        self._collect(operator, graph, [graph.efuncs[call.name] for call in calls])
        return calls

    def add_struct(self, owner: Any) -> None:
        struct = CGen()._gen_struct_decl(owner)
        if struct is not None and not struct.tpname.startswith("MPI_"):
            self.structs.setdefault(struct.tpname, struct)

    def _operator(self, name: str, opt: Any, **more: Any) -> tuple[Any, dict[str, Any]]:
        try:
            arguments = parse_kwargs(name=name, opt=opt, language="openmp", **more)
            operator = operator_selector(**arguments)
            arguments = operator._normalize_kwargs(**arguments)
            operator._check_kwargs(**arguments)
        except (InvalidOperator, ValueError, TypeError) as error:
            raise InputError(f"Devito refuses --opt: {error}") from None
        target = operator._Target
        arguments.update(sregistry=self._registry, langbb=target.langbb(), printer=target.Printer)
        return operator, arguments

    def _collect(self, operator: Any, graph: Any, roots: Iterable[Any]) -> None:
        self.includes.update(dict.fromkeys(graph.includes))
        self.macros.update((str(name), str(value)) for name, value in graph.headers)
        done: set[str] = set()

        def add(function: Any) -> None:
            if function.name in done:
                return
            done.add(function.name)
            for call in FindNodes(Call).visit(function):
                if call.name in graph.efuncs:
                    add(graph.efuncs[call.name])
            for parameter in function.parameters:
                self.add_struct(parameter)
            self.functions.append(CGen(printer=operator._Target.Printer).visit(function))

        for root in roots:
            add(root)


@contextmanager
def _lowering() -> Iterator[None]:
    """What `Operator` does around its own lowering."""
    with timed_region("op-compile"):
        try:
            yield
        finally:
            CacheInstances.clear_caches()
            memoized_func.clear_build_caches()


def _without_illegal_simd(body: Any) -> Any:
    """A blocked row that fills a temporary has two counters, which `omp simd` does not allow."""
    loops = (loop for loop in FindNodes(Iteration).visit(body) if loop.is_Vectorized)
    return Transformer({i: i._rebuild(pragmas=()) for i in loops if i.uindices}).visit(body)
