"""Methods says what each command did under each preset, and nothing that it did not do."""

import anndata as ad
import pytest
from planted import counts

import scdha_scanpy as sd
from scdha_scanpy.cli import main

from .pages import sections, words

pytestmark = pytest.mark.usefixtures("brief_training")
DEFAULTS = ["read as counts", "unlike the paper", "in place of the paper's loss"]
TREE = "replaces the paper's consensus"
CLASSIFY = ["classify", "--reference", "reference.h5ad", "--label-key", "label"]
FROM_TYPE0 = ["pseudotime", "--groupby", "label", "--root", "type0"]


def methods(page):
    return words(sections(page)["methods"]).split("Parameters and versions")[0].lower()


@pytest.mark.parametrize(
    ("command", "said", "not_said"),
    [
        (
            ["cluster"],
            [*DEFAULTS, TREE, "found from the data", "marker genes"],
            ["batches", "discriminant", "pseudotime", "paper's rule", "replicates"],
        ),
        (
            ["cluster", "--preset", "paper"],
            ["by the paper's rule", "spectral", "with the paper's loss"],
            ["tpm", "unlike the paper", TREE, "leiden"],
        ),
        (
            ["cluster", "--batch-key", "donor", "--n-clusters", "3", "--seed", "7"],
            ["were aligned", "donor", "3, was set by the analyst", "seed 7"],
            ["found from the data"],
        ),
        (CLASSIFY, ["discriminant", "3 classes"], ["voted", "clusters", "pseudotime"]),
        (
            [*FROM_TYPE0, "--terminals", "type1"],
            [*DEFAULTS, "spanning trees", "root type0", "set by the analyst (type1)"],
            ["between lineages", "discriminant"],
        ),
    ],
    ids=["cluster", "paper", "batches", "classify", "pseudotime"],
)
def test_each_command_and_preset(tmp_path, monkeypatch, command, said, not_said):
    monkeypatch.chdir(tmp_path)
    halves = {"a": counts((45, 30, 15)), "b": counts((30, 30, 30), seed=1)}
    ad.concat(halves, label="donor").write_h5ad("in.h5ad")
    counts(seed=2).write_h5ad("reference.h5ad")
    assert not main([command[0], "in.h5ad", *command[1:], "-o", "r.h5ad", "--no-figures"])
    page = (tmp_path / "r_report.html").read_text("utf-8")
    text = methods(page)
    assert [phrase for phrase in said if phrase not in text] == [], text
    assert [phrase for phrase in not_said if phrase in text] == [], text
    assert "nature communications 12, 1029. doi:10.1038/s41467-021-21312-2" in text
    for_a_reader = words(page.split("Parameters and versions")[0])
    assert [code for code in ("adata", "uns[", "obs[", "`") if code in for_a_reader] == []


def test_a_comparison_names_its_replicates_or_says_that_it_has_none(study, written):
    assert "16 samples (donor) as replicates" in methods(written(study))
    sd.tl.dha_compare(study, "arm", sample_key="arm")
    page = written(study)
    assert "nothing was tested" in methods(page)
    assert "FDR" not in words(sections(page)["conditions"])


def test_the_papers_classifier_is_not_called_a_discriminant(written):
    adata = counts()
    sd.tl.dha_classify(adata, counts(seed=2), "label", refine=False)
    text = methods(written(adata))
    assert "voted" in text
    assert "discriminant" not in text


def test_the_methods_say_what_the_options_changed(written):
    adata = counts()
    sd.tl.dha_embed(adata)
    both = ("label", ["type0", "type1"])
    sd.tl.dha_cluster(adata, restrict_to=both)
    sd.tl.dha_markers(adata, "label", transform="none")
    sd.tl.dha_pseudotime(adata, "type0", groupby="label", terminals="type1", restrict_to=both)
    page = written(adata)
    for phrase in (
        "type1 were grouped in an embedding of those cells alone",
        "ranked on the values as given",
        "among the cells of label type0, type1, from the root type0",
        "to end states set by the analyst (type1).",
    ):
        assert phrase in methods(page)
    assert "from the root, type0, towards the end state type1" in words(
        sections(page)["pseudotime"]
    )
