"""TPC-DS queries as reports, with values drawn from the ranges of the TPC's query templates.

They are all the queries that name one fact table once, a sales table, and aggregate it over
inner joins to its dimensions, with no subquery in a condition and no group for each ticket.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

from bench import queries
from bench.data import Dataset

_MARITAL = ("M", "S", "D", "W", "U")
_EDUCATION = (
    "Primary",
    "Secondary",
    "College",
    "2 yr Degree",
    "4 yr Degree",
    "Advanced Degree",
    "Unknown",
)

# A pattern whose group is a value in the query's text, and what goes in each place in turn.
_Values = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Report:
    template: int
    sql: str


class Drawer:
    """Gives the same reports for the same data and seed."""

    def __init__(self, dataset: Dataset, seed: int) -> None:
        self.random = Random(seed)
        self.classes: dict[str, list[str]] = {}
        with dataset.open_in_duckdb() as connection:
            states = "SELECT DISTINCT ca_state FROM customer_address WHERE ca_state <> ''"
            self.states: list[str] = sorted(it for (it,) in connection.sql(states).fetchall())
            classes = """SELECT DISTINCT i_category, i_class FROM item
                WHERE i_category <> '' AND i_class <> '' ORDER BY ALL"""
            for category, name in connection.sql(classes).fetchall():
                self.classes.setdefault(category, []).append(name)

    def reports(self, count: int) -> list[Report]:
        """All templates in a random order, again and again."""
        numbers: list[int] = []
        while len(numbers) < count:
            numbers += self.random.sample(list(TEMPLATES), len(TEMPLATES))
        return [self._report(number) for number in numbers[:count]]

    def _report(self, number: int) -> Report:
        sql = queries.load("tpcds")[number]
        for parameter in TEMPLATES[number]:
            for pattern, values in parameter(self).items():
                places = list(re.finditer(pattern, sql))
                if not places or len(values) not in (1, len(places)):
                    raise RuntimeError(f"{pattern} no longer fits the text of q{number}")
                for position, place in reversed(list(enumerate(places))):
                    value = values[position % len(values)]
                    sql = sql[: place.start(1)] + value + sql[place.end(1) :]
        return Report(number, sql)


_Parameter = Callable[[Drawer], _Values]


def _equals(column: str, values: Iterable[object]) -> _Values:
    return {rf"\b{column}\s*=\s*('[^']*'|\d+)": [repr(value) for value in values]}


def _among(column: str, lists: Iterable[Iterable[object]]) -> _Values:
    return {rf"\b{column}\s+IN\s*\(([^)]*)\)": [", ".join(map(repr, each)) for each in lists]}


def _one(column: str, choices: Sequence[object], places: int = 1) -> _Parameter:
    return lambda drawer: _equals(column, drawer.random.sample(choices, places))


def _first_month(written: int, last: int) -> _Parameter:
    return lambda drawer: {rf"\b({written})\b": [str(drawer.random.randint(1176, last))]}


def _states(lists: int, length: int) -> _Parameter:
    def draw(drawer: Drawer) -> _Values:
        states = drawer.random.sample(drawer.states, lists * length)
        return _among("ca_state", (states[n::lists] for n in range(lists)))

    return draw


def _birth_months(drawer: Drawer) -> _Values:
    return _among("c_birth_month", [drawer.random.sample(range(1, 13), 6)])


def _thirty_days(drawer: Drawer) -> _Values:
    first = date(drawer.random.randint(1998, 2002), 1, 1) + timedelta(drawer.random.randint(0, 181))
    return {r"'(\d{4}-\d\d-\d\d)'": [str(first), str(first + timedelta(30))]}


def _categories(drawer: Drawer) -> _Values:
    return _among("i_category", [drawer.random.sample(list(drawer.classes), 3)])


def _categories_and_classes(drawer: Drawer) -> _Values:
    categories = drawer.random.sample(list(drawer.classes), 6)
    classes = [drawer.random.choice(drawer.classes[category]) for category in categories]
    return {
        **_among("i_category", [categories[:3], categories[3:]]),
        **_among("i_class", [classes[:3], classes[3:]]),
    }


_YEAR = _one("d_year", range(1998, 2003))
_MIDDLE_YEAR = _one("d_year", range(1999, 2002))
_MONTH = _one("d_moy", (11, 12))
_MANAGER = _one("i_manager_id", range(1, 101))
_GENDER = _one("cd_gender", ("M", "F"))
_SCHOOL = _one("cd_education_status", _EDUCATION)
_PEOPLE = (_GENDER, _one("cd_marital_status", _MARITAL), _SCHOOL)
_THREE_GROUPS = (
    _one("cd_marital_status", _MARITAL, 3),
    _one("cd_education_status", _EDUCATION, 3),
    _states(3, 3),
)
_TWELVE_MONTHS = _first_month(1200, 1224)

TEMPLATES: Mapping[int, Sequence[_Parameter]] = {
    3: (_MONTH, _one("i_manufact_id", range(1, 1001))),
    7: (_YEAR, *_PEOPLE),
    12: (_thirty_days, _categories),
    13: _THREE_GROUPS,
    15: (_YEAR, _one("d_qoy", (1, 2))),
    18: (_YEAR, _GENDER, _SCHOOL, _states(1, 7), _birth_months),
    19: (_YEAR, _MONTH, _MANAGER),
    20: (_thirty_days, _categories),
    26: (_YEAR, *_PEOPLE),
    27: (_YEAR, *_PEOPLE),
    36: (_YEAR,),
    42: (_YEAR, _MONTH),
    43: (_YEAR,),
    47: (_MIDDLE_YEAR,),
    48: (_YEAR, *_THREE_GROUPS),
    52: (_YEAR, _MONTH),
    53: (_TWELVE_MONTHS,),
    55: (_YEAR, _MONTH, _MANAGER),
    57: (_MIDDLE_YEAR,),
    59: (_first_month(1212, 1212),),
    62: (_TWELVE_MONTHS,),
    63: (_TWELVE_MONTHS,),
    67: (_TWELVE_MONTHS,),
    86: (_TWELVE_MONTHS,),
    89: (_YEAR, _categories_and_classes),
    96: (_one("t_hour", (8, 15, 16, 20)), _one("hd_dep_count", range(10))),
    98: (_thirty_days, _categories),
    99: (_TWELVE_MONTHS,),
}
