"""Times every public function in every context and on every column type, as multiples of a floor.

The floor is the same query with Polars' `max` of the features in place of the function.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import polars as pl
from common import TYPES, X, as_types, best_time, duration, print_header, print_row, table
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import polars_tice as tice
from polars_tice.sklearn import NoEstimateError, PriorEstimator, PUClassifier

Query = Callable[[pl.DataFrame, pl.Expr], object]
CHECKS = {"verified": "v", "review": tice.RANDOM}
FUNCTIONS = {
    "`estimate`": tice.estimate("s", X),
    "with `Paper`": tice.estimate("s", X, method=tice.Paper()),
    "`rules`": tice.rules("s", X),
    "`score`": tice.score("s", X),
    "`posterior`": tice.posterior("s", X),
}


def select(frame: pl.DataFrame, expression: pl.Expr) -> object:
    return frame.select(expression)


def agg(frame: pl.DataFrame, expression: pl.Expr) -> object:
    return frame.group_by("site").agg(expression)


def over(frame: pl.DataFrame, expression: pl.Expr) -> object:
    return frame.select(expression.over("site"))


def rolling(frame: pl.DataFrame, expression: pl.Expr) -> object:
    return frame.with_row_index().rolling("index", period="500i").agg(expression)


def dynamic(frame: pl.DataFrame, expression: pl.Expr) -> object:
    return (
        frame.with_columns(t=pl.int_range(len(frame)))
        .group_by_dynamic("t", every="10000i")
        .agg(expression)
    )


def time_functions(name: str, frame: pl.DataFrame, query: Query, features: pl.Expr = X) -> None:
    floor = best_time(partial(query, frame, features.max()), 0.2)
    times = [best_time(partial(query, frame, function), 0.2) for function in FUNCTIONS.values()]
    print_row(name, duration(floor), *(f"{duration(t)} ({t / floor:,.0f})" for t in times))


def contexts() -> None:
    print_header("query", "floor", *FUNCTIONS)
    million = table(1_000_000, 100, 20)
    time_functions("`select`, 100 rows", table(100, 1, 20), select)
    time_functions("`select`, 1,000 rows", table(1000, 1, 20), select)
    time_functions("`select`, 1M rows", table(1_000_000, 1, 20), select)
    time_functions("`select`, 5M rows", table(5_000_000, 1, 20), select)
    time_functions("`agg`, 100 groups", million, agg)
    time_functions("`agg`, 1,000 groups", table(1_000_000, 1000, 20), agg)
    time_functions("`agg`, 10,000 skewed groups", table(1_000_000, 10_000, 20, skewed=True), agg)
    time_functions("`agg`, 10 x 10,000 x 200", table(100_000, 10, 200), agg)
    time_functions("`agg`, 1 x 500 x 20,000", table(500, 1, 20_000), agg)
    time_functions("`over`, 100 groups", million, over)
    time_functions("`group_by_dynamic`, 100 windows", million, dynamic)
    time_functions("`rolling`, 2,000 windows of 500", table(2000, 1, 20), rolling)


def types() -> None:
    print_header("column type", "floor", *FUNCTIONS)
    frame = table(1_000_000, 100, 20)
    for kind in TYPES:
        time_functions(kind, as_types(frame, kind), agg)
    time_functions(
        "Array", frame.select("site", "s", x=pl.concat_arr(X)), agg, pl.col("x").arr.max()
    )


def others() -> None:
    print_header("call", "100 rows", "1M rows")
    row = pl.int_range(pl.len())
    frames = [
        table(rows, max(rows // 1000, 2), 20).with_columns(
            p=pl.col("x0") > 1,
            id=row // 5,
            w=1 + row % 3,
            v=pl.when(row % (rows // 50) == 0).then("y"),
        )
        for rows in (100, 1_000_000)
    ]
    models = {len(frame): tice.fit(frame, "s", X, by="site") for frame in frames}
    east = pl.col("site") == 0
    calls: dict[str, Callable[[pl.DataFrame], object]] = {
        "the floor": lambda f: f.select(X.max()),
        "`estimate`": lambda f: f.select(tice.estimate("s", X)),
        "with `score=` alone": lambda f: f.select(tice.estimate("s", score="x0")),
        "with `unit=`": lambda f: f.select(tice.estimate("s", X, unit="id")),
        "with `weight=`": lambda f: f.select(tice.estimate("s", X, weight="w")),
        "with `effort=`": lambda f: f.select(tice.estimate("s", X, effort="w")),
        "with `verified=`": lambda f: f.select(tice.estimate("s", X, **CHECKS)),
        "`corrected`": lambda f: f.select(tice.corrected("s", X, **CHECKS)),
        "`odds_ratios`": lambda f: f.select(tice.odds_ratios("s", X, of=["x0", "p"], **CHECKS)),
        "`sensitivity`": lambda f: f.select(tice.sensitivity("s", X)),
        "`importance`": lambda f: f.select(tice.importance("s", X)),
        "`review`": lambda f: f.select(tice.review("s", X)),
        "`q_value`": lambda f: f.select(tice.q_value("s", X)),
        "`estimate_groups`": lambda f: tice.estimate_groups(f, "s", X, by="site"),
        "with `pool=False`": lambda f: tice.estimate_groups(f, "s", X, by="site", pool=False),
        **{
            f"`fit` with `{option}=`": partial(
                tice.fit, labeled="s", features=X, by="site", **{option: column}
            )
            for option, column in (("unit", "id"), ("weight", "w"), ("verified", "v"))
        },
        "`model.total`": lambda f: models[len(f)].total(),
        "`model.compare`": lambda f: models[len(f)].compare(east, ~east),
        "`model.draws`": lambda f: models[len(f)].draws(),
        "`model.posterior`": lambda f: f.select(models[len(f)].posterior()),
        "`model.predict`": lambda f: f.select(models[len(f)].predict()),
        "`model.explain`": lambda f: f.select(models[len(f)].explain()),
        "`model.estimate`": lambda f: f.select(models[len(f)].estimate()),
        "`metrics.f1`": lambda f: f.select(tice.metrics.f1("s", "p", class_prior=0.3)),
        "scikit-learn's `f1_score`": lambda f: metrics.f1_score(
            f["y"].to_numpy(), f["p"].to_numpy()
        ),
        "`metrics.roc_auc`": lambda f: f.select(tice.metrics.roc_auc("s", "x0", class_prior=0.3)),
        "scikit-learn's `roc_auc_score`": lambda f: metrics.roc_auc_score(
            f["y"].to_numpy(), f["x0"].to_numpy()
        ),
        "`PriorEstimator`": lambda f: PriorEstimator().fit(f.select(X).to_numpy(), f["s"]),
        "`PUClassifier(LogisticRegression())`": lambda f: PUClassifier(LogisticRegression()).fit(
            f.select(X).to_numpy(), f["s"]
        ),
        "`LogisticRegression` alone": lambda f: LogisticRegression().fit(
            f.select(X).to_numpy(), f["y"].to_numpy()
        ),
        "`plot.ceiling`": lambda f: tice.plot.ceiling(f, "s", X),
    }

    def attempt(call: Callable[[pl.DataFrame], object], frame: pl.DataFrame) -> None:
        # A hundred rows may show no signal, which takes as long to find out.
        with suppress(NoEstimateError):
            call(frame)

    for name, call in calls.items():
        times = (best_time(partial(attempt, call, frame), 0.3) for frame in frames)
        print_row(name, *map(duration, times))


if __name__ == "__main__":
    for part in (contexts, types, others):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
