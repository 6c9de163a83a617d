import json
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import frozen
import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo
from mahalo.files.saved import FORMAT_VERSION, format2, parts, read
from mahalo.files.saved.checking import Mismatch
from mahalo.persistence import STATEMENTS, saved_as


@pytest.fixture
def frame(rng):
    return pd.DataFrame(naive.correlated(rng, 60, 3), columns=["a", "größe", "c d"])


@pytest.mark.parametrize("family", naive.FAMILIES)
@pytest.mark.parametrize("origin", ["mean", 0])
def test_a_gaussian_comes_back_whole(frame, tmp_path, family, origin):
    g = mahalo.fit(frame, family, origin, "pca-cor")
    mahalo.save(g, tmp_path / "model")
    loaded = mahalo.load(tmp_path / "model")
    assert (loaded.columns, loaded.count, loaded.family) == (g.columns, 60, family)
    assert_array_equal(loaded.transform(frame[["c d", "a", "größe"]]), g.transform(frame))


def test_a_basis_and_a_support_come_back(frame, tmp_path):
    path = tmp_path / "model.npz"
    mahalo.save(mahalo.Gaussian.from_basis([0, 0], [[1, 2], [3, 4]]), path)
    assert_array_equal(mahalo.load(path).basis, [[1, 2], [3, 4]])
    frame["sum"] = frame.sum(axis=1)
    with pytest.warns(mahalo.DataWarning):
        g = mahalo.fit(frame)
    mahalo.save(g, path)
    assert_array_equal(mahalo.load(path).distance(frame), g.distance(frame))
    with pytest.warns(mahalo.DataWarning, match="'sum'"):
        assert np.isinf(mahalo.load(path).distance(frame + 1)).all()


def test_any_damage_is_a_clear_error_or_harmless(frame, tmp_path, rng):
    g, path = mahalo.fit(frame), tmp_path / "model.npz"
    mahalo.save(g, path)
    whole, refused = path.read_bytes(), 0
    for place in rng.integers(0, len(whole), 150):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert_array_equal(mahalo.load(path).distance(frame), g.distance(frame))
        except mahalo.DataError:
            refused += 1
    assert refused > 100
    for content in (b"", whole[:-30], b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(mahalo.DataError, match="damaged"):
            mahalo.load(path)


def test_a_newer_format_says_so(tmp_path):
    header = json.dumps({"format": "mahalo", "version": 99}).encode()
    np.savez(tmp_path / "new.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(mahalo.DataError, match="newer mahalo"):
        mahalo.load(tmp_path / "new.npz")


def test_a_failed_save_leaves_the_old_file(frame, tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")

    def interrupted(file, **_):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        mahalo.save(mahalo.fit(frame), path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [
        ("model.npz", b"old")
    ]


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("full", lambda model, rows: model.transform(rows)),
        ("diagonal", lambda model, rows: model.transform(rows)),
        ("mixture", lambda model, rows: model.logpdf(rows)),
        ("outliers", lambda model, rows: model.score(rows).distance),
    ],
)
def test_released_files_give_the_answers_that_they_gave(name, answer):
    folder = Path(__file__).parent / "saved"
    record = json.loads((folder / "format1.json").read_text())
    model = mahalo.load(folder / f"format1-{name}.npz")
    assert_allclose(answer(model, pd.DataFrame(record["rows"])), record["answers"][name], atol=1e-9)


SAVED = Path(__file__).parent / "saved"
MORE = json.loads((SAVED / "format1-more.json").read_text())


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize("name", MORE["answers"])
def test_every_kind_of_released_model_opens_whole_and_can_be_saved_again(name, tmp_path):
    rows, released = pd.DataFrame(MORE["rows"]), mahalo.load(SAVED / f"format1-{name}.npz")
    mahalo.save(released, tmp_path / "again.npz")
    for model in (released, mahalo.load(tmp_path / "again.npz")):
        for question, expected in MORE["answers"][name].items():
            if isinstance(model, mahalo.OutlierModel):
                answer = getattr(model.score(rows), question)
            else:
                answer = getattr(model, question)(
                    rows, **{"reject": 0.01} if question == "predict" else {}
                )
            if question == "methods":
                # The count took in a column that the distance left out, which was a fault.
                rank = max(gaussian.rank for gaussian in model.gaussians.values())
                answer = answer.replace(", without 1 constant or dependent variable", "")
                assert answer == re.sub(r"on \d+ variables", f"on {rank} variables", expected)
            elif np.asarray(answer).dtype.kind == "f":
                assert_allclose(answer, expected, rtol=1e-9, atol=1e-12)
            else:
                assert np.asarray(answer).tolist() == expected


FROZEN = {
    f"{path.stem}-{name}": record
    for path in sorted(SAVED.glob("format[2-9].json"))
    for name, record in json.loads(path.read_text()).items()
}


def assert_same(answer, expected, question):
    if isinstance(expected, list):
        assert len(answer) == len(expected), question
        for pair in zip(answer, expected, strict=True):
            assert_same(*pair, question)
    elif isinstance(expected, float):
        tiny = 0 if "value" in question and "log" not in question else 1e-10
        assert answer == pytest.approx(expected, rel=1e-7, abs=tiny, nan_ok=True), question
    else:
        assert answer == expected, question


@pytest.mark.parametrize("name", FROZEN)
def test_a_frozen_model_answers_as_it_did_also_when_saved_again(name, tmp_path):
    record, released = FROZEN[name], mahalo.load(SAVED / f"{name}.npz")
    mahalo.save(released, tmp_path / "again.npz")
    for model in (released, mahalo.load(tmp_path / "again.npz")):
        given = frozen.answers(model, record)
        for question, expected in record["answers"].items():
            assert_same(given[question], expected, question)


@pytest.mark.parametrize("job", ["rescale", "outliers", "classify"])
def test_a_frozen_command_still_knows_how_its_file_was_read(job):
    reading = read(SAVED / f"format2-command-{job}.npz")[1]
    assert reading == {"patch": None, "na": ["-99"]}


def test_the_format_is_the_one_that_is_written_out():
    stated = {
        f"{name}: {each.kind}" + "".join(f"; {key}: {text}" for key, text in each.types.items())
        for name, each in STATEMENTS.items()
    }
    written = set((SAVED / f"format{FORMAT_VERSION}.txt").read_text().splitlines())
    assert stated == written, "\n".join(["These are not written out:", *sorted(stated - written)])


def shortened(path):
    """For each field that is an array, and each axis: the field, and the arrays with it cut."""
    arrays = dict(np.load(path))
    for record in json.loads(arrays["header"].tobytes())["parts"]:
        for name, value in record["fields"].items():
            if isinstance(value, dict) and (key := value.get("array")):
                for axis in np.flatnonzero(arrays[key].shape):
                    yield (record["class"], name), {**arrays, key: np.delete(arrays[key], -1, axis)}


# Format 2 did not list its arrays' shapes, and these have a length that nothing else gives.
UNCHECKED_IN_FORMAT_2 = {
    ("full", "independent"),
    ("low-rank", "loadings"),
    ("held out", "reference"),
    ("ranks and tail", "quantiles"),
    ("mixture test", "depths"),
}


@pytest.mark.parametrize("name", FROZEN)
def test_a_shortened_array_is_damage(name, tmp_path, monkeypatch):
    released, again = SAVED / f"{name}.npz", tmp_path / "again.npz"
    mahalo.save(mahalo.load(released), again)
    cases = [arrays for _, arrays in shortened(again)]
    cases += [cut for field, cut in shortened(released) if field not in UNCHECKED_IN_FORMAT_2]
    assert cases
    # Writing each archive, and reading it again, would take most of a minute.
    monkeypatch.setattr(np, "load", lambda *_, **__: Archive(cases.pop()))
    while cases:
        with pytest.raises(mahalo.DataError, match="damaged") as refusal:
            mahalo.load(again)
        assert isinstance(refusal.value.__cause__, Mismatch)


class Archive(dict, AbstractContextManager):
    zip = SimpleNamespace(infolist=list)

    def __exit__(self, *_):
        pass


@pytest.mark.parametrize(
    ("stated", "good", "bad"),
    [
        ("float", 1, True),
        ("'a' | 'b' | None", None, "c"),
        ("size[d]", 3, 4),
        ("index[d]", 2, 3),
        ("index[d][_]", np.array([0, 2]), np.array([-1, 2])),
        ("float[d]", np.ones(3), np.array([1, 1, np.nan])),
        ("float_or_nan[d]", np.full(3, np.nan), np.ones(3, int)),
        ("float[k, k] | float[d, k]", np.ones((3, 2)), np.ones((2, 3))),
        ("label[d]", np.array([1, "a", None], object), np.array(["a", "b"])),
        ("tuple[float[_], 2]", (np.ones(1), np.ones(2)), (np.ones(1),)),
        ("dict[str, float[d]]", {"a": np.ones(3)}, {1: np.ones(3)}),
        ("gaussian[d]", mahalo.Gaussian([0, 0, 0], 1), mahalo.Gaussian([0, 0], 1)),
        ("gaussian", mahalo.Gaussian([0], 1), mahalo.Moments.of([[1.0]])),
    ],
)
def test_the_notation_of_statements(stated, good, bad, monkeypatch):
    monkeypatch.setitem(STATEMENTS, "pair", None)

    @saved_as("pair", first="float[d]", second=f"{stated} as renamed")
    @dataclass
    class Pair:
        first: object
        renamed: object

    records, arrays = parts.take_apart(Pair(np.ones(3), good))
    assert list(records[-1]["fields"]) == ["first", "second"]
    assert repr(parts.put_together(records, arrays, STATEMENTS).renamed) == repr(good)
    with pytest.raises(Mismatch, match="'second'"):
        parts.take_apart(Pair(np.ones(3), bad))


def test_a_former_record_is_built_by_its_migration(monkeypatch):
    monkeypatch.setitem(format2._FORMER, "spherical", None)

    @format2.formerly("spherical: covariance[d]", variances="float[d]", rounding="float[d]")
    def as_diagonal(variances, rounding):
        return STATEMENTS["diagonal"].builds(variances, rounding)

    assert mahalo.load(SAVED / "format2-spherical.npz").family == "diagonal"


@pytest.mark.parametrize("variances_only", [False, True])
def test_saved_moments_go_on_adding_up(frame, tmp_path, variances_only):
    frame.iloc[::7, 1] = np.nan
    first, second, whole = (
        mahalo.Moments.of(rows, variances_only=variances_only)
        for rows in (frame[:25], frame[25:], frame)
    )
    mahalo.save(first, tmp_path / "moments")
    total = mahalo.load(tmp_path / "moments") + second
    assert (total.count, total.dropped, total.columns) == (
        whole.count,
        whole.dropped,
        whole.columns,
    )
    assert_allclose([total.mean, total.variances], [whole.mean, whole.variances])


@pytest.mark.parametrize(
    ("name", "method", "of_model"),
    [
        ("Rescaler", "transform", lambda model, rows: model.transform(rows)),
        ("OutlierDetector", "pvalue", lambda model, rows: model.score(rows).p_value),
        ("GaussianClassifier", "predict_proba", lambda model, rows: model.posterior(rows)),
        ("CrossEntropyClustering", "predict", lambda model, rows: model.predict(rows)),
    ],
)
def test_an_estimator_is_saved_as_its_model(name, method, of_model, frame, tmp_path):
    estimator, path = getattr(mahalo, name)(), tmp_path / "model"
    with pytest.raises(ValueError, match="not fitted"):
        mahalo.save(estimator, path)
    mahalo.save(estimator.fit(frame, np.arange(60) % 2), path)
    assert_allclose(of_model(mahalo.load(path), frame), getattr(estimator, method)(frame))


def leaves(tree, path=()):
    branches = (
        tree.items()
        if isinstance(tree, dict)
        else enumerate(tree)
        if isinstance(tree, list)
        else ()
    )
    yield path
    for key, branch in branches:
        yield from leaves(branch, (*path, key))


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize("migrated", [False, True])
@pytest.mark.parametrize("name", ["full", "mixture", "outliers"])
def test_a_wrong_type_anywhere_in_the_header_is_a_clear_error_or_harmless(name, migrated, tmp_path):
    source, path = SAVED / f"format1-{name}.npz", tmp_path / "model.npz"
    if migrated:
        mahalo.save(mahalo.load(source), source := tmp_path / "source.npz")
    arrays, refused = dict(np.load(source)), 0
    rows = pd.DataFrame(json.loads((SAVED / "format1.json").read_text())["rows"]).to_numpy()
    text = arrays["header"].tobytes()
    for turn, (*parents, last) in enumerate(list(leaves(json.loads(text)))[1:]):
        header = place = json.loads(text)
        for key in parents:
            place = place[key]
        place[last] = ["word", None, [[1]], {"a": 1}, -1.5][turn % 5]
        np.savez(path, **{**arrays, "header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
        try:
            model = mahalo.load(path)
            repr(model), repr(model.score(rows) if name == "outliers" else model.logpdf(rows))
        except mahalo.DataError:
            refused += 1
    assert refused > 15


def test_a_shared_covariance_is_saved_once(rng, tmp_path):
    X, labels = rng.normal(size=(2000, 60)), np.arange(2000) % 50
    mahalo.save(mahalo.fit_classifier(X, labels, pooled=True, shrinkage=0), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 4 * 60 * 60 * 8
