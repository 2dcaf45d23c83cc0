import shutil
import warnings

import numpy as np
import pytest

import scdha_scanpy as sd
from benchmarks.report import planted_results

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
LISTS = {name: [f"Gene{4 * t + i}" for i in range(4)] for t, name in enumerate(["T", "B", "NK"])}


@pytest.fixture(scope="package")
def _analysed():
    adata = planted_results(600, 4, 60)
    adata.X = adata.X.multiply(np.arange(60) != 58).tocsr()
    sd.tl.dha_markers(adata)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        sd.tl.dha_annotate(adata, {**LISTS, "B": [*LISTS["B"], "Absent"]})
    return adata


@pytest.fixture
def analysed(_analysed):
    """Four planted clusters with a tree, a map and markers; they are T, B, NK and Unknown.

    No cell has Gene58.
    """
    return _analysed.copy()


@pytest.fixture
def study(analysed):
    """With 16 donors, half of them treated. All NK cells but a few are from one donor."""
    rng = np.random.default_rng(1)
    donors = rng.integers(16, size=analysed.n_obs)
    donors[(analysed.obs["dha_type"] == "NK") & (rng.random(analysed.n_obs) < 0.95)] = 15
    analysed.obs["donor"] = [f"d{donor:02}" for donor in donors]
    analysed.obs["arm"] = np.where(donors < 8, "control", "treated")
    sd.tl.dha_markers(analysed, sample_key="donor")
    sd.tl.dha_compare(analysed, "arm", sample_key="donor")
    return analysed


@pytest.fixture
def written(tmp_path):
    def write(adata, **options):
        return sd.report(adata, tmp_path / "r.html", **options).read_text("utf-8")

    return write


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no chromium on PATH")
    playwright.expect.set_options(timeout=20_000)  # for a busy machine
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a report offline. Any error, dialog or request for another file fails the test."""
    contexts, faults = {}, []

    def open_report(adata, width=1280, scripts=True, **options):
        address = sd.report(adata, tmp_path / "r.html", **options).as_uri()
        if (width, scripts) not in contexts:
            contexts[width, scripts] = browser.new_context(
                offline=True,
                viewport={"width": width, "height": 900},
                has_touch=width < 500,
                java_script_enabled=scripts,
            )
        page = contexts[width, scripts].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
        page.goto(address)
        page.wait_for_selector(
            ".table-foot, canvas[data-shown]" if scripts else "table", state="attached"
        )
        return page

    yield open_report
    for context in contexts.values():
        context.close()
    assert not faults


@pytest.fixture
def page(analysed, opened):
    colors = {"T": "red", "B": "blue", "NK": "green", "Unknown": "#fafae0"}
    analysed.uns["dha_type_colors"] = [colors[n] for n in analysed.obs["dha_type"].cat.categories]
    page = opened(analysed)
    page.get_by_label("Names", exact=True).uncheck()
    return page
