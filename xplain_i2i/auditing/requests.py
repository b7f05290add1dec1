"""Read what the user asked an audit for: `attributes=` and `site=`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from xplain_i2i.attribute import Attribute, Measure
from xplain_i2i.auditing import builtin
from xplain_i2i.data.columns import clean_column, clean_ids
from xplain_i2i.data.imageset import ImageSet
from xplain_i2i.errors import XplainError, listing

OTHER_COLUMNS = ("image", "label", "error", "translated_to")
"""The columns of an audit's tables that hold no measurement."""

Request: TypeAlias = Attribute | Measure | str
Requests: TypeAlias = Request | Sequence[Request] | Mapping[str, Request | ArrayLike]


@dataclass
class Extras:
    """What the user adds to the built-in attributes. Each has a name that no other column of the audit has."""

    attributes: list[Attribute] = field(default_factory=list)
    columns: dict[str, pd.Series] = field(default_factory=dict)


def read_attributes(requests: Requests, data: ImageSet) -> Extras:
    """Sort the requests into attributes to measure and columns that are known."""
    extras = Extras()
    for given_name, request in _with_names(requests):
        name = free_name(given_name, extras)
        if isinstance(request, Attribute):
            extras.attributes.append(replace(request, name=name))
        elif callable(request):
            extras.attributes.append(Attribute(name, request))
        elif isinstance(request, str):
            extras.columns[name] = clean_column(data.column(request, "attributes"), given_name)
        elif np.shape(request) == (len(data),):
            extras.columns[name] = clean_column(pd.Series(np.asarray(request)), given_name)
        else:
            raise XplainError(
                f"The attribute {given_name!r:.100} must be an Attribute, a column's name, a function, or a value for "
                "each image."
            )
    _check_conditions(extras.attributes)
    return extras


def free_name(name: str, extras: Extras) -> str:
    """Put "your" before a name until no other column of the audit has it."""
    used = [*(attribute.name for attribute in (*builtin.MEASURED, *extras.attributes)), *extras.columns]
    taken = {*OTHER_COLUMNS, *used, *map(survival_column, used)}
    while name in taken or survival_column(name) in taken:
        name = f"your {name}"
    return name


def read_sites(site: str | ArrayLike | None, data: ImageSet) -> pd.Series | None:
    """Return each image's site as text, or NaN."""
    if site is None:
        return None
    values = data.column(site, "site") if isinstance(site, str) else site
    if np.shape(values) != (len(data),):
        raise XplainError(f"site= must name a metadata column, or hold a value for each of the {len(data)} images.")
    return clean_ids(pd.Series(np.asarray(values)))


def survival_column(name: str) -> str:
    return f"{name}_survives"


def _with_names(requests: Requests) -> list[tuple[str, Request | ArrayLike]]:
    if isinstance(requests, Mapping):
        return [(str(name), request) for name, request in requests.items()]
    if isinstance(requests, Attribute | str) or callable(requests):
        return [(_name_of(requests), requests)]
    if isinstance(requests, Sequence):
        return [(_name_of(request), request) for request in requests]
    raise XplainError(
        "attributes= must be a list of Attributes, column names and functions, or a dict that names them."
    )


def _name_of(request: Request) -> str:
    if isinstance(request, Attribute):
        return request.name
    return str(getattr(request, "__name__", request))


def _check_conditions(attributes: list[Attribute]) -> None:
    measured = [attribute.name for attribute in (*builtin.MEASURED, *attributes)]
    for attribute in attributes:
        if attribute.unless is not None and attribute.unless not in measured:
            raise XplainError(
                f"The attribute {attribute.name!r} has unless={attribute.unless!r}, which is not measured. "
                f"Choose from {listing(measured)}."
            )
