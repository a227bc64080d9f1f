import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from simulated import X, estimate, repeated, table
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import polars_tice as tice
from polars_tice.sklearn import (
    NoEstimateError,
    PriorEstimator,
    PUClassifier,
    _features,
    _inputs,
    _rows,
    _scorer,
    pu_scorer,
)

TRAIN, TEST = table(4000, c=0.3, gap=2), table(4000, gap=2, seed=1)
FEATURES = TRAIN.select(X)

# scikit-learn 1.8 began to read the penalty from `l1_ratio`.
LASSO = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}


def inapplicable(estimator):
    if not isinstance(estimator, PUClassifier):
        return {}
    repeats = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return {
        "check_classifiers_classes": "its classes are text, and the positive one is never guessed",
        **dict.fromkeys(repeats, "survey weights have no scale, and are not repeats"),
    }


@pytest.fixture
def any_two_codes(monkeypatch):
    """The checks also code classes as 1 and 2, which are refused. Here 2 is the positive."""

    def labels(y):
        codes = np.asarray(y)
        is_pair = codes.dtype.kind in "iuf" and len(np.unique(codes)) == 2 and codes.min() >= 1
        return _inputs.labels(codes - codes.min() if is_pair else y)

    for module in ("_classifier", "_prior", "_scorer"):
        monkeypatch.setattr(f"polars_tice.sklearn.{module}.labels", labels)
    monkeypatch.setattr(_scorer.Scorer, "_output", lambda _, model, X: labels(model.predict(X)))


@parametrize_with_checks(
    [PUClassifier(LogisticRegression(), class_prior=0.5)], expected_failed_checks=inapplicable
)
@pytest.mark.usefixtures("any_two_codes")
def test_scikit_learns_own_checks_with_a_given_prior(estimator, check):
    check(estimator)


@parametrize_with_checks(
    [PUClassifier(LogisticRegression()), PriorEstimator()], expected_failed_checks=inapplicable
)
@pytest.mark.usefixtures("any_two_codes")
def test_scikit_learns_own_checks_on_the_defaults(estimator, check, monkeypatch):
    """Many checks fit a few random rows, which get no estimate. A prior then stands in for it."""
    estimate, posterior = _rows.Rows.estimate, _rows.Rows.posterior

    def lenient_estimate(rows):
        try:
            return estimate(rows)
        except NoEstimateError:
            rows.posterior = lambda _: posterior(rows, 0.5)
            return {"class_prior": 0.5}

    monkeypatch.setattr(_rows.Rows, "estimate", lenient_estimate)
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
    monkeypatch.setattr(_features, "MOST_DENSE_VALUES", 40_000)
    rng = np.random.default_rng(0)
    chance = np.where(TRAIN["y"].to_numpy()[:, None] & (np.arange(600) < 60), 0.15, 0.005)
    words = sparse.csr_matrix(
        rng.random(chance.shape) < np.where(np.arange(600) > 500, 0.3, chance)
    )
    fitted = pickle.loads(pickle.dumps(PriorEstimator().fit(words[:3000], TRAIN["s"][:3000])))
    assert fitted.class_prior_ == pytest.approx(0.3, abs=0.04)
    chances = fitted.predict_proba(words)
    assert f1_score(TRAIN["y"][3000:], chances[3000:, 1] > 0.5) > 0.8
    assert np.array_equal(fitted.predict_proba(words[-1].toarray()), chances[-1:])
    assert len(fitted.feature_importances_) == 600


def test_the_prior_estimator_scores_rows_as_its_model_does():
    model = tice.fit(TRAIN, "s", X)
    expected = TEST.select(model.predict()).to_series().to_numpy()
    assert f1_score(TEST["y"], expected > 0.5) > 0.9
    converters = [pl.DataFrame.to_pandas, np.asarray, sparse.csr_matrix]
    for convert in converters:
        fitted = pickle.loads(pickle.dumps(PriorEstimator().fit(convert(FEATURES), TRAIN["s"])))
        for other in converters:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "X .* feature names")
                chances = fitted.predict_proba(other(TEST.select(X)))
            assert np.array_equal(chances, np.c_[1 - expected, expected])
        assert fitted.feature_importances_.sum() == pytest.approx(1)
        assert fitted.feature_importances_[3] < 0.05
    nested = FEATURES.select(pl.lit(1), pl.concat_arr("x0", "x1", "x2"), "x3")
    shares = PriorEstimator().fit(nested, TRAIN["s"]).feature_importances_
    assert shares == pytest.approx([0, 1, 0], abs=0.05)
    paper = PriorEstimator(method=tice.Paper()).fit(FEATURES, TRAIN["s"])
    assert not hasattr(paper, "predict_proba")
    assert not hasattr(paper, "feature_importances_")


def test_a_sampled_fit_gives_the_expressions_result():
    method = tice.Forest(max_rows=1500)
    fitted = PriorEstimator(method=method).fit(FEATURES, TRAIN["s"])
    assert fitted.class_prior_ == estimate(TRAIN, method=method)["class_prior"]


@pytest.mark.parametrize("model", [PriorEstimator(), PUClassifier(LogisticRegression())])
def test_one_model_serves_a_fit(model, monkeypatch):
    calls = []
    monkeypatch.setattr(_rows, "fit", lambda *a, **k: calls.append(1) or tice.fit(*a, **k))
    monkeypatch.delattr(_rows, "posterior")
    chances = model.fit(FEATURES, TRAIN["s"]).predict_proba(TEST.select(X))
    assert chances[:, 1].mean() == pytest.approx(model.class_prior_, abs=0.02)
    assert len(calls) == 1


@pytest.mark.parametrize("codes", [[False, True], [0, 1], [-1, 1]])
def test_predictions_are_coded_as_the_labels_were(codes):
    model = PUClassifier(LogisticRegression()).fit(FEATURES, np.where(TRAIN["s"], *codes[::-1]))
    assert model.classes_.tolist() == np.unique(model.predict(FEATURES)).tolist() == codes


@pytest.mark.parametrize("metric", ["f1", "accuracy", "roc_auc"])
def test_pipelines_and_grid_search(metric):
    inner = PUClassifier(
        make_pipeline(StandardScaler(), LogisticRegression(solver="saga", **LASSO))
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
    with pytest.raises(TypeError, match="must be a classifier, not LinearRegression"):
        PUClassifier(LinearRegression()).fit(FEATURES, TRAIN["s"])
    with pytest.raises(ValueError, match='"y" holds 2'):
        PriorEstimator().fit(FEATURES, TRAIN["s"].cast(int) + 1)
    with pytest.raises(TypeError, match="give pu_scorer class_prior="):
        pu_scorer()(LogisticRegression().fit(FEATURES, TRAIN["s"]), FEATURES, TRAIN["s"])


def as_objects(frame):
    return frame.with_columns(pl.format("level {}", pl.col("x0").round())).to_numpy()


def with_bins(frame):
    edges = [-np.inf, 0, 1, 2, np.inf]
    days = (frame["x2"].to_numpy() * 100).astype(int).astype("M8[D]")
    return frame.to_pandas().assign(x0=lambda rows: pd.cut(rows["x0"], edges), x2=days)


def with_codes(frame):
    """The codes' order says nothing."""
    codes = (frame["x0"].to_numpy() * 2).round().astype(int) * 7 % 23
    return frame.to_pandas().assign(x0=pd.Categorical(codes))


@pytest.mark.parametrize(
    "convert",
    [
        as_objects,
        lambda frame: np.char.add("a", frame.to_numpy().round().astype(int).astype(str)),
        with_bins,
        with_codes,
        pl.DataFrame.to_arrow,
        pl.DataFrame.lazy,
        lambda frame: frame.cast(pl.String).with_columns(pl.all().str.replace(".*00.*", "NA")),
        lambda frame: frame.select((X * 9).cast(pl.Int128)),
        lambda frame: np.where(np.abs(frame) > 4, frame.to_numpy() * np.inf, frame),
        lambda frame: frame.rename({"x0": "*", "x1": "^a$", "x2": "a\0", "x3": ""}),
        lambda frame: frame.select(v=pl.concat_arr("x0", "x1"), w=pl.struct("x2", "x3")),
        lambda frame: pd.DataFrame({"embedding": list(frame.to_numpy())}),
    ],
)
def test_ordinary_columns_work_in_both_classes(convert):
    train, test = table(4000), table(4000, seed=1)
    fitted = PriorEstimator().fit(convert(train.select(X)), train["s"])
    assert fitted.class_prior_ == pytest.approx(0.3, abs=0.04)
    assert f1_score(test["y"], fitted.predict_proba(convert(test.select(X)))[:, 1] > 0.5) > 0.9
    assert fitted.feature_importances_.shape == (fitted.n_features_in_,)
    model = PUClassifier(LogisticRegression()).fit(convert(train.select(X)), train["s"])
    assert f1_score(test["y"], model.predict(convert(test.select(X)))) > 0.93


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "convert",
    [pl.DataFrame.clone, pl.DataFrame.to_pandas, np.asarray, sparse.csr_matrix, as_objects],
)
def test_nulls_first_seen_at_prediction(convert):
    model = PUClassifier(LogisticRegression()).fit(convert(FEATURES), TRAIN["s"])
    rows = pl.DataFrame({"x0": [np.nan] * 2, "x1": [5.0, -2], "x2": [5.0, -2], "x3": [np.nan] * 2})
    assert model.predict(convert(rows)).tolist() == [True, False]
    chances = PriorEstimator().fit(convert(FEATURES), TRAIN["s"]).predict_proba(convert(rows))
    assert chances.argmax(axis=1).tolist() == [1, 0]


def test_masked_values_are_nulls():
    holes = np.random.default_rng(0).random(FEATURES.shape) < 0.2
    masked = np.ma.masked_equal(np.where(holes, -999, FEATURES), -999)
    with_nan, y = masked.filled(np.nan), np.ma.masked_array(np.ones(4000, int), ~TRAIN["s"])
    for model in (PriorEstimator(), PUClassifier(LogisticRegression())):
        expected = model.fit(with_nan, TRAIN["s"]).predict_proba(with_nan)
        assert np.array_equal(model.fit(masked, y).predict_proba(masked), expected)
        assert model.classes_.tolist() == [0, 1]


def test_sparse_input_works_when_transformers_give_frames(monkeypatch):
    monkeypatch.setattr(_features, "MOST_DENSE_VALUES", 12_000)
    with config_context(transform_output="pandas"):
        model = PUClassifier(LogisticRegression()).fit(sparse.csr_matrix(FEATURES), TRAIN["s"])
        assert f1_score(TEST["y"], model.predict(sparse.csr_matrix(TEST.select(X)))) > 0.9


def test_a_pipeline_decides_what_the_ranking_reads():
    rng = np.random.default_rng(0)
    topics = rng.integers(0, 10, (4000, 4)) + 10 * TRAIN["y"].to_numpy()[:, None]
    words = np.c_[topics, rng.integers(20, 200, (4000, 8))]
    notes = [" ".join(f"w{word}" for word in row) for row in words]
    frame = pd.DataFrame({"note": notes, "odd": [1, "a"] * 2000, "leak": TRAIN["s"].to_numpy()})
    by_name = make_column_transformer((TfidfVectorizer(), "note"))
    tokens = [sorted(set(note.split())) for note in notes]
    for first, rows in [
        (by_name, frame),
        (TfidfVectorizer(), notes),
        (TfidfVectorizer(analyzer=list), tokens),
        (DictVectorizer(), [dict.fromkeys(row, 1) for row in tokens]),
    ]:
        learner = make_pipeline(first, SelectKBest(k=30), LogisticRegression(C=10))
        for wrapped in (learner, GridSearchCV(learner, {}, cv=2)):
            model = PUClassifier(wrapped).fit(rows, TRAIN["s"])
            assert f1_score(TRAIN["y"], model.predict(rows)) > 0.95
            assert not hasattr(model, "coef_")


@pytest.mark.filterwarnings("ignore:.*probability:FutureWarning")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "learner",
    [
        SVC(probability=True, random_state=0),
        make_pipeline(StandardScaler(), SVC(probability=True, random_state=0)),
        VotingClassifier([("one", LogisticRegression())], voting="soft"),
        VotingClassifier([("one", make_pipeline(StandardScaler(), GaussianNB()))], voting="soft"),
        CalibratedClassifierCV(KNeighborsClassifier()),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_chances_are_calibrated_however_weights_are_taken(learner, routing):
    with config_context(enable_metadata_routing=routing):
        model = PUClassifier(learner, class_prior=0.3).fit(FEATURES[:2000], TRAIN["s"][:2000])
    chances, is_positive = model.predict_proba(TEST.select(X))[:, 1], TEST["y"].to_numpy()
    assert chances[~is_positive].mean() < 0.1
    assert chances[is_positive].mean() > 0.75


@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(),
        DecisionTreeClassifier(max_depth=5, random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
)
def test_features_are_selected_by_the_learners_weights(learner):
    inputs = [FEATURES] if hasattr(learner, "steps") else [FEATURES, with_bins(FEATURES)]
    for rows in inputs:
        selector = SelectFromModel(PUClassifier(learner), threshold=0, max_features=3)
        assert selector.fit(rows, TRAIN["s"]).get_support().tolist() == [True] * 3 + [False]


@pytest.mark.parametrize("routing", [False, True])
def test_the_scorer_tunes_a_threshold_and_then_scores_it(routing):
    scorer = pu_scorer("f1", class_prior=0.3)
    model = TunedThresholdClassifierCV(
        PUClassifier(LogisticRegression(), 0.3), scoring=scorer, cv=2
    )
    with config_context(enable_metadata_routing=routing):
        model.fit(FEATURES, TRAIN["s"].to_numpy())
    truth = f1_score(TEST["y"], model.predict(TEST.select(X)))
    assert truth > 0.9
    assert pu_scorer("f1")(model, TEST.select(X), TEST["s"]) == pytest.approx(truth, abs=0.04)


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_a_tuned_threshold_follows_the_models_design(dtype):
    model = make_pipeline(PUClassifier(LogisticRegression(), 0.23, design="case_control"))

    def best_score(design):
        scorer = pu_scorer("f1", class_prior=0.23, design=design)
        tuner = TunedThresholdClassifierCV(model, scoring=scorer, cv=2, thresholds=10)
        return tuner.fit(FEATURES, TRAIN["s"].to_numpy().astype(dtype)).best_score_

    assert best_score(None) == best_score("case_control") != best_score("single")
    fitted = pickle.loads(pickle.dumps(model.fit(FEATURES, TRAIN["s"])))
    assert fitted.predict(FEATURES).dtype.metadata is None
    scorer = pu_scorer("f1", class_prior=0.23)
    tuner = TunedThresholdClassifierCV(fitted, scoring=scorer, cv="prefit", refit=False)
    found = tuner.fit(FEATURES, TRAIN["s"]).best_score_
    assert found == pytest.approx(scorer(tuner, FEATURES, TRAIN["s"]))


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
def test_whole_weights_score_as_repeated_rows(metric):
    model = LogisticRegression().fit(FEATURES[:, :1], TRAIN["y"])
    weights = np.where(TEST["x0"] > 1, 3, 1)
    rows, scorer = repeated(TEST, weights), pu_scorer(metric, class_prior=0.5)
    weighted = scorer(model, TEST.select("x0"), TEST["s"], sample_weight=weights)
    assert weighted == pytest.approx(scorer(model, rows.select("x0"), rows["s"]), abs=1e-3)


def test_options_give_the_expressions_result():
    rng = np.random.default_rng(0)
    frame = TRAIN.with_columns(
        weight=rng.uniform(1, 3, 4000),
        effort=rng.uniform(1, 2, 4000),
        verified=pl.when(pl.col("x3") > 1.5).then("y"),
    )
    for option in ("weight", "effort", "verified"):
        expected = estimate(frame, max_bias=2, **{option: option})
        assert expected != estimate(frame, max_bias=2)
        for values in (frame[option], frame[option].to_pandas(), frame[option].to_list()):
            argument = {"sample_weight" if option == "weight" else option: values}
            fitted = PriorEstimator(max_bias=2).fit(FEATURES, frame["s"], **argument)
            assert {field: getattr(fitted, f"{field}_") for field in expected} == expected
        model = PUClassifier(LogisticRegression(), max_bias=2).fit(FEATURES, frame["s"], **argument)
        assert (model.class_prior_, model.upper_) == (expected["class_prior"], expected["upper"])


def test_routed_weights_describe_the_weighted_population():
    weights = np.where(TRAIN["y"], 1.0, 4.0)
    with config_context(enable_metadata_routing=True):
        last = PUClassifier(LogisticRegression()).set_fit_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, last)
        assert model.fit(FEATURES, TRAIN["s"]).score(FEATURES, TRAIN["s"]) > 0.9
        found = cross_validate(
            model,
            FEATURES,
            TRAIN["s"],
            params={"sample_weight": weights},
            cv=2,
            scoring=pu_scorer("accuracy").set_score_request(sample_weight=True),
            return_estimator=True,
        )
    truth = np.average(TRAIN["y"], weights=weights)
    for model, score in zip(found["estimator"], found["test_score"], strict=True):
        assert model[-1].class_prior_ == pytest.approx(truth, abs=0.03)
        chances = model.predict_proba(FEATURES)[:, 1]
        assert np.average(chances, weights=weights) == pytest.approx(truth, abs=0.03)
        accuracy = accuracy_score(TRAIN["y"], chances > 0.5, sample_weight=weights)
        assert score == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize("model", [PriorEstimator(), PUClassifier(LogisticRegression(), 0.3)])
def test_bad_metadata_is_a_value_error(model):
    for name in ("sample_weight", "effort"):
        with pytest.raises(ValueError, match=name):
            model.fit(FEATURES, TRAIN["s"], **{name: np.r_[-1, np.ones(3999)]})
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(FEATURES, TRAIN["s"], verified=[True])
    with pytest.raises(ValueError, match="does not support weight="):
        PriorEstimator(method=tice.Paper()).fit(FEATURES, TRAIN["s"], np.ones(4000))


def test_planned_checks_are_routed_through_a_pipeline():
    frame = TRAIN.with_columns(review=tice.review("s", X))
    verified = frame.select(pl.when(pl.col("review").is_not_null()).then("y")).to_series()
    expected = estimate(frame.with_columns(verified), verified="y", review="review")
    with config_context(enable_metadata_routing=True):
        last = PUClassifier(LogisticRegression()).set_fit_request(verified=True, review=True)
        model = make_pipeline("passthrough", last)
        model.fit(FEATURES, frame["s"], verified=verified, review=frame["review"].to_numpy())
    assert (last.status_, last.class_prior_) == ("verified", expected["class_prior"])
    assert f1_score(TEST["y"], model.predict(TEST.select(X))) > 0.9


class Recorder(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        self.rows_ = np.asarray(X)
        return super().fit(X, y, sample_weight)


WEIGHTED_OR_DRAWN = pytest.mark.parametrize(
    "learner", [make_pipeline(Recorder()), make_pipeline(SelectKBest(k="all"), Recorder())]
)


@WEIGHTED_OR_DRAWN
def test_the_learner_gets_the_rows_in_their_order_however_heavy_one_is(learner):
    rows, weights = np.c_[np.arange(4000) / 4000, FEATURES], np.r_[5000, np.ones(3999)]
    model = PUClassifier(learner, 0.2).fit(rows, TRAIN["s"], sample_weight=weights)
    places = model.estimator_[-1].rows_[:, 0]
    assert (np.diff(places) >= 0).all()
    assert len(np.unique(places)) > 3900


@pytest.mark.parametrize("step", [TargetEncoder(), make_column_transformer((TargetEncoder(), [0]))])
def test_a_supervised_step_learns_the_true_classes(step):
    rng = np.random.default_rng(0)
    level = rng.integers(0, 10, 8000)
    y = rng.random(8000) < np.linspace(0, 1, 10)[level] ** 2
    model = PUClassifier(make_pipeline(step, LogisticRegression()), float(y.mean()))
    model.fit(level.astype(str)[:, None], y & (rng.random(8000) < 0.4))
    encoded = model.estimator_[0].transform(np.arange(10).astype(str)[:, None])
    assert np.abs(encoded.ravel() - np.linspace(0, 1, 10) ** 2).mean() < 0.06


@pytest.mark.filterwarnings("error::FutureWarning")
def test_a_rounding_error_does_not_move_a_new_rows_linear_score():
    rows = sparse.csr_matrix(FEATURES.to_numpy())
    linear = _features._LinearScore(rows, TRAIN["s"].to_numpy(), 0)
    moved = linear.of(rows * (1 + 1e-9), held_out=False)
    assert moved == pytest.approx(linear.of(rows, held_out=False), abs=1e-6)


@pytest.mark.parametrize("model", [PriorEstimator(), PUClassifier(LogisticRegression())])
def test_pandas_codes_may_come_back_as_numbers(model):
    frame = with_codes(FEATURES)
    chances = model.fit(frame, TRAIN["s"]).predict_proba(frame)
    assert np.array_equal(model.predict_proba(frame.astype({"x0": float})), chances)


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
def test_the_learner_sees_the_names_of_the_columns(convert):
    learner = HistGradientBoostingClassifier(max_iter=5, monotonic_cst={"x0": 1})
    model = PUClassifier(learner).fit(convert(FEATURES), TRAIN["s"])
    assert model.estimator_.feature_names_in_.tolist() == FEATURES.columns


@pytest.mark.parametrize("model", [PriorEstimator(), PUClassifier(LogisticRegression())])
@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_numpy])
def test_flags_are_the_numbers_0_and_1(model, convert):
    flags = FEATURES.select(X > 1)
    both = [convert(flags), convert(flags.cast(pl.Float64))]
    found = [model.fit(old, TRAIN["s"]).predict_proba(new) for old in both for new in both]
    assert all(one == pytest.approx(found[0], abs=1e-6) for one in found)
