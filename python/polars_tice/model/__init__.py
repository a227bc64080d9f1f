"""The fitted model: its groups, their sums and differences, and expressions for rows."""

from __future__ import annotations

import os
import pickle
from functools import cached_property, partial
from typing import Any

import polars as pl

from polars_tice import _native
from polars_tice._query import Features, as_expression, flatten
from polars_tice.model import saving
from polars_tice.model.inputs import Inputs, takes_no_rows
from polars_tice.model.selection import column
from polars_tice.options import as_given, share, whole_number
from polars_tice.tables.layout import NUMBER, hashes, named, own_name, role_of

# The most rows that `draws` makes.
MOST_DRAWS = 200_000_000
# Ctrl-C is heard between calls into Rust. This many draws take about a tenth of a second.
DRAWS_AT_ONCE = 2_000_000
_REASONS = pl.List(pl.Struct({"feature": pl.String, "contribution": pl.Float64}))
_SHARE = pl.Struct(
    dict.fromkeys(["class_prior", "lower", "upper"], pl.Float64)
    | dict.fromkeys(["ratio", "ratio_lower", "ratio_upper"], pl.Float64)
    | {"n_rows": pl.Int64, "status": pl.String}
)
_FITTED_ROLES = ("by", "strata", "label", "verified", "effort")


class Model:
    """What `tice.fit` returns.

    Examples
    --------
    >>> patients = tice.simulate_patients()
    >>> model = tice.fit(patients, "diagnosed", ["age", "marker"], by="site")
    >>> tomorrow = tice.simulate_patients(1000, seed=1).drop("diagnosed")
    >>> tomorrow.with_columns(model.predict()).top_k(100, by="predict")["ill"].mean()
    0.99
    """

    def __init__(self, core: _native.Model, cells: pl.DataFrame, inputs: Inputs) -> None:
        """`cells` holds each cell's keys, under their tagged names, and its number."""
        self._core, self._cells, self._inputs = core, cells, inputs
        self._by = {own_name(name): name for name in named(cells.columns, "by")}

    @cached_property
    def groups(self) -> pl.DataFrame:
        """The `by` columns, sorted, and the fields of `estimate`.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> model.groups["site"].to_list()
        ['east', 'north', 'south']
        """
        return self.total(list(self._by))

    @property
    def info(self) -> dict[str, Any]:
        """The `features` with their types, `by`, the `options` and the `version` of the fit.

        An Enum comes without its levels. A file of format 1 has only kinds, such as "numbers".

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> model.info["by"], model.info["options"]["max_bias"]
        (['site'], 3.0)
        """
        values, version = pickle.loads(self._core.info())
        options, features = as_given(values), {}
        for one in self._inputs.columns:
            role, name = role_of(one.name), own_name(one.name)
            if role in ("feature", "selected"):
                features[name] = one.dtype
            elif role == "strata":
                options.setdefault(role, []).append(name)
            elif role != "by":
                options["labeled" if role == "label" else role] = name
        return {"features": features, "by": list(self._by), "options": options, "version": version}

    def total(self, by: Features | None = None) -> pl.DataFrame:
        """The fields of `estimate` for all groups together, or for each value of some keys.

        The uncertainty that groups share doesn't average away, and the upper limit lets `max_bias`
        act in every group at once.

        Parameters
        ----------
        by
            Names of keys, or expressions of them. By default all groups are taken together.

        Returns
        -------
        DataFrame
            The keys in `by`, sorted, and the fields of `estimate`.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> model.total()["class_prior"].round(1).item()
        0.3
        """
        keys, sets = self._sets(by)
        return _joined(keys, self._core.totals(sets))

    def summary(self, by: Features | None = None) -> pl.DataFrame:
        """The keys, `quantity`, `estimate`, `lower`, `upper` and `status`, with `by` as in `total`.

        The quantities are `labeled_share`, `class_prior`, `hidden_share`, `hidden_positives` and
        `label_frequency`.

        Parameters
        ----------
        by
            Names of keys, or expressions of them. By default all groups are taken together.

        Returns
        -------
        DataFrame
            One row for each quantity and each value of the keys.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> model.summary().filter(quantity="hidden_share")["estimate"].round(1).item()
        0.2
        """
        keys, sets = self._sets(by)
        return _joined(keys, self._core.summaries(sets))

    def compare(self, a: pl.Expr, b: pl.Expr, of: str = "class_prior") -> pl.DataFrame:
        """The `difference` and the `ratio` of a quantity between two sets of groups, with limits.

        The uncertainty that both sets share cancels. Their label frequencies may differ freely.

        Parameters
        ----------
        a, b
            Conditions on the keys, which pick the two sets.
        of
            A quantity of `summary`.

        Returns
        -------
        DataFrame
            One row of `difference`, `lower`, `upper`, `ratio`, `ratio_lower`, `ratio_upper` and
            `status`. They describe `a` less `b`, and `a` over `b`.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> found = model.compare(pl.col("site") == "south", pl.col("site") == "east")
        >>> found["lower"].item() < 0.3 < found["upper"].item()
        True
        """
        (cells, number), sets = self._keys(), []
        for name, predicate in (("a", a), ("b", b)):
            if not isinstance(predicate, pl.Expr):
                raise TypeError(f"{name} must be a predicate on the keys, as in pl.col(...) == ...")
            sets.append(cells.filter(predicate)[number])
            if sets[-1].is_empty():
                raise ValueError(f"{name} picks no group: {predicate}")
        return self._core.compare(pl.Series(sets), of).struct.unnest()

    def draws(self, n: int = 1000, by: Features | None = None) -> pl.DataFrame:
        """The keys, `draw`, each quantity of `summary` and `size`, for all groups jointly.

        They span each group's interval, so they needn't be centred on its estimate. Compute a trend
        or a standardised rate within each draw, and take quantiles across the draws.

        Parameters
        ----------
        n
            The number of draws.
        by
            Draw the totals for these keys, as in `total`. By default every group is drawn.

        Returns
        -------
        DataFrame
            `n` rows for each group or total. `size` is its number of rows, or their weight.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> highest = model.draws().filter(pl.col("class_prior").rank().over("draw") == 3)
        >>> highest["site"].mode().item()
        'south'
        """
        self._require_forest("has no interval to draw from")
        keys, sets = self._sets(list(self._by) if by is None else by)
        n = whole_number("n", n, 1, MOST_DRAWS // max(len(sets), 1))
        step = max(DRAWS_AT_ONCE // n, 1)
        parts = (self._core.draws(sets[at : at + step], n) for at in range(0, len(sets) or 1, step))
        draw = pl.int_range(len(sets) * n, eager=True) % n
        return _joined(keys, pl.concat(parts), draw=draw)

    @takes_no_rows
    def posterior(self) -> pl.Expr:
        """Each fitted row's chance of being positive, given its label and any check too.

        Over a group's unlabelled rows it adds up to `hidden_positives`.

        Returns
        -------
        Expr
            A chance from 0 to 1, or null where the group has no estimate.

        Examples
        --------
        >>> patients = tice.simulate_patients()
        >>> model = tice.fit(patients, "diagnosed", ["age", "marker"], by="site")
        >>> unlabeled = patients.filter(~pl.col("diagnosed"))
        >>> unlabeled.top_k(100, by=model.posterior())["ill"].mean() > 0.9
        True
        """
        return self._of_rows("posterior", _FITTED_ROLES, pl.Float64())

    @takes_no_rows
    def q_value(self) -> pl.Expr:
        """Each unlabelled fitted row's false discovery rate in its group, as `tice.q_value`.

        Returns
        -------
        Expr
            A rate from 0 to 1. It is null on labelled rows, and where the fit can't back a list.

        Examples
        --------
        >>> patients = tice.simulate_patients()
        >>> model = tice.fit(patients, "diagnosed", ["age", "marker"], by="site")
        >>> patients.filter(model.q_value() <= 0.1)["ill"].mean() > 0.85
        True
        """
        return self._of_rows("q_value", (*_FITTED_ROLES, "weight"), pl.Float64())

    @takes_no_rows
    def predict(self, class_prior: float | None = None) -> pl.Expr:
        """Each new row's chance of being positive. A group that was not seen is the typical one.

        Parameters
        ----------
        class_prior
            The share of positives among the new rows, if it differs from the fitted one.

        Returns
        -------
        Expr
            A chance from 0 to 1. For the fitted rows, use `posterior` instead.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> tomorrow = tice.simulate_patients(3000, seed=1)
        >>> tomorrow.select(model.predict().mean().round(1)).item()
        0.3
        """
        if class_prior is None:
            return self._of_rows("predict", ("by", "strata"), pl.Float64(), None)
        return self._of_rows("predict", (), pl.Float64(), share("class_prior", class_prior))

    @takes_no_rows
    def explain(self, n: int = 3) -> pl.Expr:
        """For each row, the `n` features that raise its chance most, largest first.

        A contribution is the change in the log odds of a label that the boosted trees owe to the
        feature (Palczewska et al. 2014). It is negative where the feature lowers the chance. A
        `score` is listed as a feature.

        Parameters
        ----------
        n
            The most features to list for a row.

        Returns
        -------
        Expr
            A list of structs of `feature` and `contribution`.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> tomorrow = tice.simulate_patients(3000, seed=1)
        >>> highest = tomorrow.top_k(1, by="marker")
        >>> highest.select(model.explain(1)).item()[0]["feature"]
        'marker'
        """
        return self._of_rows("explain", (), _REASONS, whole_number("n", n, 1, 2**32 - 1))

    @takes_no_rows
    def estimate(self) -> pl.Expr:
        """The share of positives in each group of new rows, which may differ from the fitted one.

        The ratio is to the fitted rows' share, and is far surer than either share, since the
        uncertainty about the label frequency cancels. The status is `not_a_mix` if the rows are no
        mix of the fitted positives and negatives.

        Returns
        -------
        Expr
            A struct of `class_prior`, `lower`, `upper`, `ratio`, `ratio_lower`, `ratio_upper`,
            `n_rows` and `status`.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> tomorrow = tice.simulate_patients(3000, seed=1)
        >>> found = tomorrow.select(model.estimate()).item()
        >>> found["ratio_lower"] < 1 < found["ratio_upper"]
        True
        """
        bins = self._of_rows(
            "bins", ("weight",), pl.Struct({"bin": pl.UInt8, "weight": pl.Float64})
        )
        shares = bins.implode().map_batches(self._shares, _SHARE, is_elementwise=True)
        return shares.first().alias("estimate")

    def save(self, path: saving.File) -> None:
        """Write one file for `tice.load`, to a path or to a file that is open in binary mode.

        If that fails, a file that was at the path stays whole.

        Parameters
        ----------
        path
            Where to write.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> model.save("patients.tice")
        """
        saving.save(path, self._core, self._cells, self._inputs)

    def report(self, path: str | os.PathLike[str], **words: str) -> None:
        """Write one HTML page of results, charts and methods. It needs `polars-tice[cli]`.

        Parameters
        ----------
        path
            Where to write.
        title
            The page's heading.
        prior_word, label_word
            Your field's words for the class prior and for a labelled row.

        Examples
        --------
        >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
        >>> model.report("sites.html", prior_word="prevalence", label_word="diagnosed")
        """
        from polars_tice.report import write

        write(self, path, **words)

    def __getstate__(self) -> saving.Pickled:
        return saving.pickled(self._core, self._cells, self._inputs)

    def __setstate__(self, state: saving.Pickled) -> None:
        Model.__init__(self, *saving.unpickled(*state))

    def __repr__(self) -> str:
        return f"<polars_tice.Model of {len(self.groups):,} groups, by {list(self._by)}>"

    def _require_forest(self, lack: str) -> None:
        if "paper" in pickle.loads(self._core.info())[0]["method"]:
            raise ValueError(f"tice.Paper() {lack}. Use method=tice.Forest()")

    def _keys(self) -> tuple[pl.DataFrame, str]:
        """Each cell's keys under their own names, and its number under the name that follows."""
        number = "#" * (1 + max(map(len, self._by), default=0))
        names = {**self._by, number: NUMBER}
        return pl.DataFrame({name: self._cells[tagged] for name, tagged in names.items()}), number

    def _sets(self, by: Features | None) -> tuple[dict[str, pl.Series], pl.Series]:
        """The sorted values of some keys, and the numbers of the cells that have each."""
        given = [] if by is None else list(flatten([by]))
        if unknown := [key for key in given if isinstance(key, str) and key not in self._by]:
            raise ValueError(f"{unknown[0]!r} is not among the model's keys, {list(self._by)}")
        wanted = [
            column(key) if isinstance(key, str) else as_expression("by", key) for key in given
        ]
        cells, number = self._keys()
        keys = cells.drop(number).select(key.name.prefix("by:") for key in wanted)
        if not keys.width:
            return {}, cells[number].implode()
        sets = self._cells[[NUMBER]].hstack(keys).group_by(keys.columns).agg(NUMBER)
        sets = sets.sort(keys.columns)
        return {own_name(name): sets[name] for name in keys.columns}, sets[NUMBER]

    def _of_rows(
        self, method: str, roles: tuple[str, ...], dtype: pl.DataType, *more: object
    ) -> pl.Expr:
        self._require_forest("keeps no ranking of rows")
        inputs = self._inputs.with_roles("feature", "selected", "score", "unit", *roles)
        # A unit's rows may lie anywhere in the table, and a q-value depends on the rows above it.
        is_elementwise = not named(inputs.names, "unit") and method != "q_value"
        job = partial(self._apply, method, inputs, more)
        found = inputs.struct().map_batches(job, dtype, is_elementwise=is_elementwise)
        return found.alias(method)

    def _apply(
        self, method: str, inputs: Inputs, more: tuple[object, ...], rows: pl.Series
    ) -> pl.Series:
        found: pl.Series = getattr(self._bound, method)(inputs.checked(rows, self._cells), *more)
        return found

    def _shares(self, groups: pl.Series) -> pl.Series:
        return self._core.shares(groups)

    @cached_property
    def _bound(self) -> _native.Model:
        self._core.bind(hashes(self._cells, named(self._cells.columns, "by", "strata")))
        return self._core


def load(path: saving.File) -> Model:
    """Read a model that `Model.save` wrote, from a path or a binary file. No code in it is run.

    Parameters
    ----------
    path
        A file of any format up to this release's. A damaged one raises `ValueError`.

    Returns
    -------
    Model
        The model as it was saved.

    Examples
    --------
    >>> model = tice.fit(tice.simulate_patients(), "diagnosed", ["age", "marker"], by="site")
    >>> model.save("patients.tice")
    >>> tice.load("patients.tice").groups.equals(model.groups)
    True
    """
    return Model(*saving.load(path))


def _joined(keys: dict[str, pl.Series], found: pl.Series, **first: pl.Series) -> pl.DataFrame:
    """The fields of the struct `found`, which has equally many rows for each value of the keys."""
    fields = first | found.struct.unnest().to_dict()
    if (n_sets := max(map(len, keys.values()), default=0)) < len(found) and keys:
        row = pl.int_range(len(found), eager=True) // (len(found) // n_sets)
        keys = {name: key.gather(row) for name, key in keys.items()}
    if clash := next((name for name in keys if name in fields), None):
        raise ValueError(f"the result would have two columns {clash!r}. Use .alias() in by=")
    return pl.DataFrame(keys | fields)


def _from_bytes(saved: bytes, inputs: Inputs) -> Model:
    """The pickles of release 0.2 call this by name."""
    return Model(*saving.unpickled_from_0_2(saved, inputs))
