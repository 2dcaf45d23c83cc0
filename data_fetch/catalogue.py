"""Where each set is published, and the cells and classes that it should have.

Counts, accessions and dropped labels are those of the scDHA preprint (Table 1 and "Data and
pre-processing"). The preprint lists Montoro as human pancreas; the set is mouse trachea.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anndata import AnnData

from .rds import read_experiment
from .tables import read_montoro, read_waveforms

_HEMBERG = "https://scrnaseq-public-datasets.s3.amazonaws.com/scater-objects"
_AUTHORS = "https://bioinformatics.cse.unr.edu/software/scDHA/resource/Reproducibility/Data"
_GEO = "https://ftp.ncbi.nlm.nih.gov/geo/series/GSE103nnn/GSE103354/suppl"
_MONTORO = "GSE103354_Trachea_droplet_UMIcounts.txt.gz"
_SOFRONIEW = (
    "https://raw.githubusercontent.com/sofroniewn/tactile-coding/"
    "36f4123a9a02a18980e273204ea9058d0f18b214/data"
)
_STAGES = ("zygote", "2cell", "4cell", "8cell", "16cell", "blast")


@dataclass(frozen=True)
class Dataset:
    """One published set."""

    study: str
    tissue: str
    cells: int
    classes: int
    accession: str
    files: Mapping[str, Sequence[str]]  # path in the cache -> addresses, in the order tried
    read: Callable[[Sequence[Path]], AnnData]  # those files, in order -> values and obs["label"]
    dropped: tuple[str, ...] = ()  # labels whose cells are removed
    stages: tuple[str, ...] = ()  # labels in order of development
    donor: str | None = None  # the column of obs that becomes obs["batch"]
    donor_in_name: bool = False  # each cell's name starts with its donor
    memory: int = 0  # roughly how many bytes it takes to read


def _hemberg(
    file: str, study: str, tissue: str, cells: int, classes: int, accession: str, **notes: Any
) -> Dataset:
    # The collection's host is reported gone. The scDHA authors' copy of deng-reads is called deng.
    copies = [
        f"{_AUTHORS}/{name}.rds" for name in dict.fromkeys([file.removesuffix("-reads"), file])
    ]
    files = {f"{file}.rds": [f"{_HEMBERG}/{file}.rds", *copies]}
    # rdata holds the unpacked file and its arrays: two float64 assays of some 20,000 genes, twice.
    notes["memory"] = cells * 20_000 * 8 * 2 * 2
    return Dataset(study, tissue, cells, classes, accession, files, read_experiment, **notes)


# fmt: off
TABLE_1: Mapping[str, Dataset] = {
    "yan": _hemberg("yan", "Yan 2013", "human embryo", 90, 6, "GSE36552", stages=_STAGES),
    "goolam": _hemberg(
        "goolam", "Goolam 2016", "mouse embryo", 124, 5, "E-MTAB-3321", stages=_STAGES),
    "deng": _hemberg("deng-reads", "Deng 2014", "mouse embryo", 268, 6, "GSE45719", stages=_STAGES),
    "pollen": _hemberg("pollen", "Pollen 2014", "human tissues", 301, 11, "SRP041736"),
    "patel": _hemberg("patel", "Patel 2014", "human tissues", 430, 5, "GSE57872"),
    "wang": _hemberg(
        "wang", "Wang 2016", "human pancreas", 457, 7, "GSE83139", dropped=("dropped",)),
    "darmanis": _hemberg(
        "darmanis", "Darmanis 2015", "human brain", 466, 9, "GSE67835", donor="individual"),
    "camp_brain": _hemberg(
        "camp2", "Camp 2015", "human brain", 553, 5, "GSE75140", dropped=("Unknown",)),
    "usoskin": _hemberg("usoskin", "Usoskin 2015", "mouse brain", 622, 4, "GSE59739"),
    "kolodziejczyk": _hemberg(
        "kolodziejczyk", "Kolodziejczyk 2015", "mouse stem cells", 704, 3, "E-MTAB-2600"),
    "camp_liver": _hemberg("camp1", "Camp 2017", "human liver", 777, 7, "GSE81252"),
    "xin": _hemberg("xin", "Xin 2016", "human pancreas", 1600, 8, "GSE81608"),
    "baron_mouse": _hemberg(
        "baron-mouse", "Baron 2016", "mouse pancreas", 1886, 13, "GSE84133", donor_in_name=True),
    "muraro": _hemberg(
        "muraro", "Muraro 2016", "human pancreas", 2126, 10, "GSE85241", donor_in_name=True),
    "segerstolpe": _hemberg(
        "segerstolpe", "Segerstolpe 2016", "human pancreas", 2209, 14, "E-MTAB-5061",
        dropped=("not applicable",), donor_in_name=True),
    "klein": _hemberg("klein", "Klein 2015", "mouse stem cells", 2717, 4, "GSE65525"),
    "romanov": _hemberg("romanov", "Romanov 2017", "mouse brain", 2881, 7, "GSE74672"),
    "zeisel": _hemberg("zeisel", "Zeisel 2015", "mouse brain", 3005, 9, "GSE60361"),
    "lake": _hemberg("lake", "Lake 2016", "human brain", 3042, 16, "phs000833.v3.p1"),
    "montoro": Dataset(
        "Montoro 2018", "mouse trachea", 7193, 7, "GSE103354",
        {_MONTORO: [f"{_GEO}/{_MONTORO}"]}, read_montoro, donor_in_name=True),
    "baron_human": _hemberg(
        "baron-human", "Baron 2016", "human pancreas", 8569, 14, "GSE84133", donor_in_name=True),
    "chen": _hemberg(
        "chen", "Chen 2017", "mouse brain", 12089, 46, "GSE87544", dropped=("zothers",)),
    "campbell": _hemberg("campbell", "Campbell 2017", "mouse brain", 21086, 21, "GSE93374"),
    "macosko": _hemberg("macosko", "Macosko 2015", "mouse retina", 44808, 12, "GSE63473"),
}
# fmt: on

_WAVEFORM_TABLES = [
    f"{subject:02}/tables/{table}.csv" for subject in range(13) for table in ("waveforms", "units")
]

CATALOGUE: Mapping[str, Dataset] = {
    **TABLE_1,
    "waveforms_sofroniew": Dataset(
        "Sofroniew 2015",
        "mouse barrel cortex",
        302,
        3,
        "doi:10.5281/zenodo.2949959",
        {f"sofroniew/{table}": [f"{_SOFRONIEW}/{table}"] for table in _WAVEFORM_TABLES},
        read_waveforms,
        donor="subject",
    ),
}
