"""Migrate the header of a model that was saved in format 1."""

from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from mahalo.files.saved.checking import Json
from mahalo.model.laws import NewRow
from mahalo.rows.arrays import AnyArray

_ESTIMATORS = {
    "robust": "the reweighted minimum covariance determinant estimate",
    "classical": "the sample mean and covariance",
    "fenced": "the sample mean and covariance (without rows that hold a wild value)",
    "em": "the maximum-likelihood mean and covariance of the observed cells (EM)",
    "shrunk": "the sample mean and a shrunk covariance (OAS)",
}

# By record, the fields that came with format 2, or that format 1 left out where they were unset.
_UNSET: dict[str, dict[str, Json]] = {
    "full": {"offset": None, "accuracy": 0.0, "independent": None},
    "coordinates": {"warps": None, "leading": None, "power": 1.0},
    "components": {"warps": None},
    "mixture": {"membership": None},
    "populations": {"shares": [], "far_groups": [], "far_p_values": []},
}


def migrate(
    header: Json, archive: Mapping[str, AnyArray]
) -> tuple[list[Json], Mapping[str, AnyArray]]:
    """The records and arrays of format 2."""
    migration = _Migration(archive)
    readers = {
        "gaussian": migration.gaussian,
        "mixture": migration.mixture,
        "outliers": migration.outlier_model,
    }
    readers[header["kind"]](header["model"], "")
    return migration.records, {**archive, **migration.arrays}


class _Migration:
    """Each method adds the records of one object, whose arrays are named after a `prefix`."""

    def __init__(self, archive: Mapping[str, AnyArray]) -> None:
        self.archive = archive
        self.records: list[Json] = []
        self.arrays: dict[str, AnyArray] = {}
        self._covariances: dict[tuple[object, ...], Json] = {}

    def gaussian(self, fields: Json, prefix: str) -> Json:
        arrays = {name: {"array": prefix + name} for name in fields["arrays"]}
        coordinates = self._record(
            "coordinates",
            origin=arrays.pop("mean"),
            vectors=arrays.pop("vectors", None),
            covariance=self._covariance(fields["family"], arrays),
            rotation=fields["rotation"],
            columns=fields["columns"],
        )
        rest = {name: fields[name] for name in ("count", "dropped", "shrinkage")}
        return self._record("gaussian", coordinates=coordinates, **rest)

    def mixture(self, fields: Json, prefix: str) -> Json:
        parts = fields["gaussians"]
        components = self._record(
            "components",
            gaussians=[self.gaussian(part, f"{index}/") for index, part in enumerate(parts)],
            shares={"array": "shares"},
            laws=[self._record("chi-squared")] * len(parts),
        )
        labels = np.array(fields["labels"], fields["label_type"])
        firsts = [fields["labels"].index(label) for label in fields["labels"]]
        distinct, owners = np.unique(firsts, return_inverse=True)
        return self._record(
            "mixture",
            labels=self._array(labels[distinct]),
            owners=self._array(owners),
            components=components,
            shrinkage={"pairs": list(fields["shrinkage"].items())},
        )

    def outlier_model(self, fields: Json, prefix: str) -> Json:
        tests = [self._test(part, f"{index}/") for index, part in enumerate(fields["judges"])]
        rest = {name: fields[name] for name in ("columns", "width", "alpha", "fdr", "group_column")}
        pairs = list(zip(fields["labels"], tests, strict=True))
        return self._record("outlier model", tests={"pairs": pairs}, **rest)

    def _test(self, fields: Json, prefix: str) -> Json:
        law, gaussian = None, fields["gaussian"]
        if fields["held_out"]:
            rank = len(self.archive[prefix + "independent"])
            law = self._record("held out", reference={"array": prefix + "reference"}, rank=rank)
        elif fields["estimator"] != "shrunk":
            law = self._record("new row", **asdict(NewRow.of(gaussian["count"], fields["ddof"])))
        divisor = f" (divisor n - {fields['ddof']:g})" if fields["ddof"] else ""
        return self._record(
            "gaussian test",
            gaussian=self.gaussian(gaussian, prefix),
            used=self._array(np.array(fields["used"], np.intp)),
            description=_ESTIMATORS[fields["estimator"]] + divisor,
            rows=fields["rows"],
            law=law,
            ddof=fields["ddof"],
            two_valued={"pairs": fields["two_valued"]},
            populations=self._record("populations"),
        )

    def _covariance(self, family: str, arrays: dict[str, Json]) -> Json:
        """A pooled covariance was stored for each group, and becomes one object again."""
        key = (family, *(self.archive[each["array"]].tobytes() for each in arrays.values()))
        if key not in self._covariances:
            arrays["matrix" if family == "full" else "variances"] = arrays.pop("spread")
            if accuracy := arrays.get("accuracy"):
                arrays["accuracy"] = float(self.archive[accuracy["array"]])
            self._covariances[key] = self._record(family, **arrays)
        return self._covariances[key]

    def _record(self, name: str, **fields: Json) -> Json:
        self.records.append({"class": name, "fields": _UNSET.get(name, {}) | fields})
        return {"part": len(self.records) - 1}

    def _array(self, values: AnyArray) -> Json:
        if values.dtype == object:
            return {"objects": values.tolist()}
        self.arrays[key := f"migrated/{len(self.arrays)}"] = values
        return {"array": key}
