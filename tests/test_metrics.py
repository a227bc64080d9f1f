import numpy as np
import polars as pl
import pytest
from polars.exceptions import ComputeError
from simulated import X, table
from sklearn import metrics as reference

import polars_tice as tice

REFERENCES = {
    "precision": (reference.precision_score, "predicted"),
    "recall": (reference.recall_score, "predicted"),
    "f1": (reference.f1_score, "predicted"),
    "accuracy": (reference.accuracy_score, "predicted"),
    "roc_auc": (reference.roc_auc_score, "score"),
    "average_precision": (reference.average_precision_score, "score"),
}


def judged(frame, score, **options):
    frame = frame.with_columns(score=score, predicted=score > 0.8)
    metrics = [
        getattr(tice.metrics, name)("s", kind, **options) for name, (_, kind) in REFERENCES.items()
    ]
    return frame, frame.select(metrics).row(0, named=True)


def truth(frame):
    return {name: metric(frame["y"], frame[kind]) for name, (metric, kind) in REFERENCES.items()}


@pytest.mark.parametrize("score", [pl.col("x0"), pl.col("x0").round()], ids=["distinct", "tied"])
@pytest.mark.parametrize("design", ["single", "case_control"])
def test_close_to_scikit_learn_on_the_true_classes(design, score):
    errors = []
    for seed in range(10):
        frame = table(60_000, c=0.25, gap=1.3, width=1, seed=seed)
        described = pl.lit(True) if design == "single" else ~pl.col("s")
        prior = frame.filter(described)["y"].mean()
        frame, found = judged(frame, score, class_prior=prior, design=design)
        expected = truth(frame.filter(described))
        errors.append([abs(found[name] - expected[name]) for name in REFERENCES])
    assert np.mean(errors, axis=0).max() < 0.01


@pytest.mark.parametrize("score", [pl.col("x0"), pl.col("x0").round()], ids=["distinct", "tied"])
def test_equal_to_scikit_learn_when_nothing_is_hidden(score):
    frame, found = judged(table(500, c=1, gap=1), score, class_prior=pl.col("y").mean())
    assert found == pytest.approx(truth(frame), abs=1e-12)


def test_calling_everything_positive():
    _, found = judged(table(3000), pl.lit(1.0), class_prior=0.3)
    expected = {"precision": 0.3, "recall": 1, "accuracy": 0.3, "roc_auc": 0.5}
    assert found == pytest.approx(found | expected | {"average_precision": 0.3})


@pytest.mark.parametrize("seed", range(5))
def test_a_perfect_model_comes_close_to_1(seed):
    frame = table(20_000, seed=seed)
    _, found = judged(frame, pl.col("y") * 2 + pl.col("x3") / 100, class_prior=frame["y"].mean())
    assert all(0.96 < value <= 1 for value in found.values())


def test_by_group_with_an_estimated_prior(engine):
    frame = table(12_000, sites=3, gap=2)
    auc = tice.metrics.roc_auc("s", "x0", class_prior=tice.class_prior("s", X))
    found = frame.lazy().group_by("site").agg(auc).collect(engine=engine)
    assert found["roc_auc"].to_list() == pytest.approx([0.921] * 3, abs=0.03)


def test_what_is_undefined_is_null():
    assert set(judged(table(99, c=0), pl.col("x0"), class_prior=0.3)[1].values()) == {None}
    assert set(judged(table(99), pl.col("x0"), class_prior=pl.lit(None))[1].values()) == {None}
    assert judged(table(99), pl.lit(0.0), class_prior=0.3)[1]["precision"] is None


def test_rows_without_an_output_are_left_out():
    frame, score = table(900), pl.when(pl.col("x3") > 0).then("x0")
    assert (
        judged(frame, score, class_prior=0.3)[1]
        == judged(frame.filter(pl.col("x3") > 0), score, class_prior=0.3)[1]
    )


@pytest.mark.parametrize(
    ("predicted", "prior", "message"),
    [
        ("x0", 0.3, r'pl.col\("x0"\) > 0.5'),
        ("y", "x0", "holds several"),
        ("y", pl.lit(30), "holds 30"),
    ],
)
def test_bad_input_is_named(predicted, prior, message):
    with pytest.raises(ComputeError, match=message):
        table(99).select(tice.metrics.f1("s", predicted, class_prior=prior))
