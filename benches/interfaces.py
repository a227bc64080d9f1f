"""Times every public function in every context and on every column type, as multiples of a floor.

The floor is the same query with Polars' `max` of the features in place of the function.
"""

import sys
from collections.abc import Callable
from functools import partial

import polars as pl
from common import TYPES, X, as_types, best_time, duration, print_header, print_row, table
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import polars_tice as tice
from polars_tice.sklearn import PriorEstimator, PUClassifier

Query = Callable[[pl.DataFrame, pl.Expr], object]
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
    print_header("call", "1,000 rows", "1M rows")
    frames = [
        table(rows, 1, 20).with_columns(p=pl.col("x0") > 1, id=pl.int_range(rows) // 5)
        for rows in (1000, 1_000_000)
    ]
    grouped = {len(frame): table(len(frame), max(len(frame) // 1000, 4), 20) for frame in frames}
    calls: dict[str, Callable[[pl.DataFrame], object]] = {
        "`estimate`": lambda f: f.select(tice.estimate("s", X)),
        "`estimate`, `score=` alone": lambda f: f.select(tice.estimate("s", score="x0")),
        "`estimate`, `unit=`": lambda f: f.select(tice.estimate("s", X, unit="id")),
        "`rules` with `Paper`": lambda f: f.select(tice.rules("s", X, method=tice.Paper())),
        "`estimate_groups`, unpooled": lambda f: tice.estimate_groups(
            grouped[len(f)], "s", X, by="site", pool=False
        ),
        "`estimate_groups`": lambda f: tice.estimate_groups(grouped[len(f)], "s", X, by="site"),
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
    for name, call in calls.items():
        print_row(name, *(duration(best_time(partial(call, frame), 0.3)) for frame in frames))


if __name__ == "__main__":
    for part in (contexts, types, others):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
