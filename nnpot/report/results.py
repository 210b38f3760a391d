"""The public results. They add what needs this package to those of `nnpot.analysis` below it."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from inspect import signature
from pathlib import Path
from typing import Any, ParamSpec

import pandas as pd
from markupsafe import Markup

from nnpot.analysis import explanation, pipeline, results
from nnpot.report import page
from nnpot.report.exports import atom_values, export
from nnpot.report.folder import write_folder
from nnpot.report.stored import read_folder

_Arguments = ParamSpec("_Arguments")
_LIKE = ("__name__", "__qualname__", "__doc__")


class Analysis(results.Analysis):
    __doc__ = results.Analysis.__doc__

    @property
    def atom_values(self) -> pd.DataFrame:
        """By atom: its ``relevance`` and ``partial_charge``, and its best score in each ranking."""
        return atom_values(self)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the report and the tables, which `nnpot.load_analysis` reads again."""
        write_folder(self, folder, overwrite=overwrite)

    def export(
        self,
        path: str | os.PathLike[str],
        what: str | None = None,
        *,
        stride: int | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write one file for another program. Its ending chooses the format.

        Parameters
        ----------
        path
            ``.extxyz`` or ``.xyz``, ``.pdb``, ``.cube``, chemiscope's ``.json`` or ``.json.gz``,
            ``.svg`` or ``.png``.
        what
            For PDB, the column of `atom_values` that becomes the B-factor. For a cube, the probe.
            For a figure: ``relevance``, ``sites``, ``scores``, ``series``, a probe, or ``ring:6``.
        stride
            For XYZ and chemiscope, write every so many frames. The default is all for XYZ, and up
            to 1,000 for chemiscope.
        """
        export(self, Path(path), what, stride, overwrite=overwrite)

    def show(self, height: int = 800) -> Markup:
        """The whole report with its 3D view, for a notebook. It is `height` pixels high."""
        return _Shown(page.framed(self, height))

    def _repr_html_(self) -> str:
        return page.summary(self)


class Explanation(explanation.Explanation):
    __doc__ = explanation.Explanation.__doc__

    def _repr_html_(self) -> str:
        return page.explanation_summary(self)


class _Shown(Markup):
    def __repr__(self) -> str:
        """A notebook stores this beside the HTML, and a terminal prints it."""
        return "<An nnpot report. Outside a notebook, use .save(folder) and open report.html.>"

    def _repr_html_(self) -> str:
        return str(self)


def load_analysis(folder: str | os.PathLike[str]) -> Analysis:
    """The result in an output folder. It needs no model, and no code in the folder is run."""
    return Analysis(**read_folder(Path(folder)))


def _analyzing(function: Callable[_Arguments, results.Analysis]) -> Callable[_Arguments, Analysis]:
    @wraps(function, _LIKE)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Analysis:
        found = function(*arguments, **options)
        given = signature(function).bind(*arguments, **options).arguments
        words = [f"{name}={_quoted(value)}" for name, value in given.items() if name != "progress"]
        return replace(Analysis(**_fields(found)), command=f"nnpot.analyze({', '.join(words)})")

    return call


def _explaining(
    function: Callable[_Arguments, explanation.Explanation],
) -> Callable[_Arguments, Explanation]:
    @wraps(function, _LIKE)
    def call(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> Explanation:
        return Explanation(**_fields(function(*arguments, **options)))

    return call


def _fields(result: Any) -> dict[str, Any]:
    return {field.name: getattr(result, field.name) for field in fields(result)}


def _quoted(value: object) -> str:
    """An argument as it was written, or only its type if it is an object or a list of them."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    parts = value if isinstance(value, list | tuple | dict) else [value]
    plain = all(isinstance(part, str | int | float | None) for part in parts)
    return repr(value) if plain else f"<{type(value).__name__}>"


analyze, explain = _analyzing(pipeline.analyze), _explaining(explanation.explain)
