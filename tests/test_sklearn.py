import pickle

import numpy as np
import polars as pl
import pytest
from scipy import sparse
from simulated import X, estimate, table
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import polars_tice as tice
from polars_tice.sklearn import NoEstimateError, PriorEstimator, PUClassifier, _inputs, pu_scorer

TRAIN, TEST = table(4000, c=0.3, gap=2), table(4000, gap=2, seed=1)
FEATURES = TRAIN.select(X)

OTHER_CODES = "its classes are 1 and 2 or text, and which means 'known positive' is never guessed"


def inapplicable(estimator):
    checks = ["check_estimators_dtypes", "check_fit2d_1feature"]
    if isinstance(estimator, PUClassifier):
        checks += ["check_classifier_data_not_an_array", "check_classifiers_classes"]
    return dict.fromkeys(checks, OTHER_CODES)


# The checks' few random rows hold no signal, so the prior is given or left to Paper.
@parametrize_with_checks(
    [PUClassifier(LogisticRegression(), class_prior=0.5), PriorEstimator(method=tice.Paper())],
    expected_failed_checks=inapplicable,
    xfail_strict=True,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "convert",
    [
        pl.DataFrame.clone,
        pl.DataFrame.to_pandas,
        np.asarray,
        lambda frame: sparse.coo_matrix(frame.to_numpy()),
    ],
)
def test_every_input_gives_the_expressions_result(convert):
    fitted = PriorEstimator().fit(convert(FEATURES), TRAIN["s"].to_numpy())
    assert {field: getattr(fitted, f"{field}_") for field in estimate(TRAIN)} == estimate(TRAIN)
    model = PUClassifier(LogisticRegression()).fit(convert(FEATURES), TRAIN["s"].to_pandas())
    assert f1_score(TEST["y"], model.predict(convert(TEST.select(X)))) > 0.9


@pytest.mark.parametrize(
    "learner", [LogisticRegression(), HistGradientBoostingClassifier(random_state=0)]
)
@pytest.mark.parametrize("design", ["single", "case_control"])
def test_nearly_as_good_as_training_on_the_true_classes(learner, design):
    losses = []
    for seed in range(5):
        train, test = (table(4000, c=0.3, gap=2, seed=seed + shift) for shift in (0, 100))
        test = test if design == "single" else test.filter(~pl.col("s"))
        supervised = clone(learner).fit(train.select(X), train["y"])
        model = PUClassifier(learner, design=design).fit(train.select(X), train["s"])
        best, found = (
            f1_score(test["y"], one.predict(test.select(X))) for one in (supervised, model)
        )
        losses.append(best - found)
    assert np.mean(losses) < 0.03
    chances = model.predict_proba(TEST.select(X))
    assert ((chances >= 0) & (chances <= 1)).all()


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_text_dates_and_nulls_work_with_a_numbers_only_learner(convert):
    def messy(frame):
        return convert(
            frame.select(
                text=pl.when(pl.col("x3") > -1).then(pl.col("x0").round().cast(str)),
                level=(pl.col("x1") > 1).cast(str).cast(pl.Categorical),
                day=(pl.col("x2") * 50 + 19_000).cast(int).cast(pl.Date),
                number=pl.when(pl.col("x3") < 1).then("x1"),
                flag=pl.when(pl.col("x3") < 0).then(pl.col("x0") > 1),
            )
        )

    assert PriorEstimator().fit(messy(TRAIN), TRAIN["s"]).class_prior_ == pytest.approx(
        0.3, abs=0.04
    )
    model = pickle.loads(
        pickle.dumps(PUClassifier(LogisticRegression()).fit(messy(TRAIN), TRAIN["s"]))
    )
    assert f1_score(TEST["y"], model.predict(messy(TEST))) > 0.88


def test_a_large_sparse_matrix_is_not_made_dense(monkeypatch):
    monkeypatch.setattr(_inputs, "MOST_DENSE_VALUES", 40_000)
    rng = np.random.default_rng(0)
    chance = np.where(TRAIN["y"].to_numpy()[:, None] & (np.arange(600) < 60), 0.15, 0.005)
    words = sparse.csr_matrix(
        rng.random(chance.shape) < np.where(np.arange(600) > 500, 0.3, chance)
    )
    assert PriorEstimator().fit(words, TRAIN["s"]).class_prior_ == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("codes", [[False, True], [0, 1], [-1, 1]])
def test_predictions_are_coded_as_the_labels_were(codes):
    model = PUClassifier(LogisticRegression()).fit(FEATURES, np.where(TRAIN["s"], *codes[::-1]))
    assert model.classes_.tolist() == np.unique(model.predict(FEATURES)).tolist() == codes


@pytest.mark.parametrize("metric", ["f1", "accuracy", "roc_auc"])
def test_pipelines_and_grid_search(metric):
    inner = PUClassifier(
        make_pipeline(StandardScaler(), LogisticRegression(solver="saga", l1_ratio=1))
    )
    name = "puclassifier__estimator__logisticregression__C"
    search = GridSearchCV(
        make_pipeline(StandardScaler(), inner), {name: [1e-6, 1]}, scoring=pu_scorer(metric), cv=3
    )
    search.fit(FEATURES, TRAIN["s"])
    assert search.best_params_ == {name: 1}
    assert 0.85 < search.best_score_ <= 1


@pytest.mark.parametrize("model", [PriorEstimator(), PUClassifier(LogisticRegression())])
def test_no_signal_is_a_clear_error(model):
    with pytest.raises(NoEstimateError, match="no signal"):
        model.fit(TRAIN.select("x3"), TRAIN["s"])


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="KNeighborsClassifier takes no sample_weight"):
        PUClassifier(KNeighborsClassifier()).fit(FEATURES, TRAIN["s"])
    with pytest.raises(ValueError, match='"y" holds 2'):
        PriorEstimator().fit(FEATURES, TRAIN["s"].cast(int) + 1)
    with pytest.raises(TypeError, match="give pu_scorer class_prior="):
        pu_scorer()(LogisticRegression().fit(FEATURES, TRAIN["s"]), FEATURES, TRAIN["s"])
