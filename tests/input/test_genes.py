import numpy as np
import pandas as pd
import pytest

from scdha_scanpy._input.features import other_features
from scdha_scanpy._input.genes import match_genes


def paired(query, known, level=None):
    match = match_genes([np.array(query, object)], [np.array(known, object)], known_level=level)
    return {query[q]: known[k] for q, k in zip(match.query, match.known, strict=True)}


@pytest.mark.parametrize("level", [None, np.array([9, 1, 5]), np.array([1, 9, 5])])
def test_an_exact_name_wins_over_another_letter_case(level):
    known = ["dl", "Dl", "Cd4"]
    assert paired(["Dl", "CD4"], known, level) == {"Dl": "Dl", "CD4": "Cd4"}
    assert paired(["Dl", "dl"], known, level) == {"Dl": "Dl", "dl": "dl"}
    assert paired(["DL", "dl"], known, level) == {"DL": "Dl", "dl": "dl"}


def test_ensembl_versions_are_ignored():
    assert paired(["ENSG01.2", "AC1.2"], ["AC1.3", "ensg01.7"]) == {"ENSG01.2": "ensg01.7"}


@pytest.mark.parametrize("kind", ["Gene Expression", "lncRNA"])
def test_a_name_does_not_override_a_declared_kind(kind):
    names = ["A", "B", "chr1:100-600", "HTO1", "chr2:1-9", "C"]
    var = pd.DataFrame({"feature_types": [kind] * 4 + [None, "Peaks"]}, names)
    assert other_features(var).to_dict() == {4: "peaks", 5: "Peaks"}
