"""The report as its reader uses it, in Chromium. Skipped where there is none."""

import shutil

import numpy as np
import pytest

import scdha_scanpy as sd
from benchmarks.report import planted_results

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
# The number of pixels of one colour, and their mean place in CSS pixels.
FIND = """(canvas, [r, g, b]) => {
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let [n, x, y] = [0, 0, 0];
  for (let i = 0; i < data.length; i += 4)
    if (data[i] == r && data[i + 1] == g && data[i + 2] == b)
      [n, x, y] = [n + 1, x + i / 4 % width, y + i / 4 / width];
  return [n, x / n * canvas.clientWidth / width, y / n * canvas.clientWidth / width];
}"""
RED, BLUE, GREEN, NOT_DETECTED = (255, 0, 0), (0, 0, 255), (0, 128, 0), (0xD9, 0xDD, 0xE3)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Open a report offline. Any error, dialog or request for another file fails the test."""
    context, faults = browser.new_context(offline=True), []

    def open_report(adata, width=1280, **options):
        address = sd.report(adata, tmp_path / "r.html", **options).as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda sent: sent.url != address and faults.append(sent.url))
        page.goto(address)
        page.wait_for_selector("canvas[data-shown]")
        return page

    yield open_report
    context.close()
    assert not faults


@pytest.fixture
def page(analysed, opened):
    analysed.uns["dha_type_colors"] = ["red", "blue", "green", "black"]
    page = opened(analysed)
    page.get_by_label("Names", exact=True).uncheck()
    return page


def find(page, color):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    count, *place = page.locator("canvas").evaluate(FIND, color)
    return count, np.array(place)


def point_at(page, place):
    page.locator("canvas").hover(position={"x": place[0], "y": place[1]})


def test_the_map_is_upright_and_says_what_is_under_the_pointer(page):
    t, b, nk = (find(page, color)[1] for color in (RED, BLUE, GREEN))
    assert b[0] - t[0] > 100  # planted to the right of T
    assert t[1] - nk[1] > 100  # and above it
    point_at(page, b + (b - t) / 10)  # from between its subtypes into one
    expect(page.locator("#tip b").first).to_have_text("B")


def test_it_zooms_about_the_pointer_pans_and_resets(page):
    (_, t), (_, b) = find(page, RED), find(page, BLUE)
    point_at(page, t)
    page.mouse.down()
    page.mouse.up()
    page.mouse.wheel(0, -100)
    expect(page.locator("canvas")).not_to_have_attribute("data-zoom", "1")
    np.testing.assert_allclose(find(page, RED)[1], t, atol=4)
    assert find(page, BLUE)[1][0] > b[0] + 50
    page.mouse.down()
    point_at(page, t + np.array([40, -30]))
    page.mouse.up()
    np.testing.assert_allclose(find(page, RED)[1] - t, [40, -30], atol=6)
    page.get_by_role("button", name="Reset").click()
    np.testing.assert_allclose(find(page, BLUE)[1], b)


def test_every_choice_of_colour_gives_another_picture(page):
    titles, pictures = page.locator("#colour-by option:not([hidden])").all_text_contents(), set()
    assert {"Cell type", "Cluster", "Subtype", "Cluster confidence", "Depth"} <= set(titles)
    for title in titles:
        page.get_by_label("Colour by").select_option(label=title)
        expect(page.locator("canvas")).to_have_attribute("data-shown", title)
        below_title = "c => c.getContext('2d').getImageData(0, 80, c.width, c.height).data"
        pictures.add(page.locator("canvas").evaluate(f"{below_title}.reduce((a, b) => a + b)"))
    assert len(pictures) == len(titles)


def test_a_gene_colours_the_cells_that_express_it(page):
    (t_cells, _), (b_cells, _) = find(page, RED), find(page, BLUE)
    page.locator("#gene").fill("gene0")
    page.keyboard.press("Enter")
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Gene0")
    without_t = find(page, NOT_DETECTED)[0]
    page.locator("#clusters").get_by_role("button", name="Gene4", exact=True).click()
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Gene4")
    expect(page.locator("canvas")).to_be_in_viewport()
    assert find(page, NOT_DETECTED)[0] - without_t == pytest.approx(t_cells - b_cells, abs=50)


def test_a_name_picks_its_cells_out(page):
    page.locator("#legend button").nth(1).click()
    assert find(page, RED)[0] == 0 < find(page, BLUE)[0]
    page.locator("#clusters").get_by_role("button", name="T", exact=True).click()
    expect(page.locator("#legend [aria-pressed=true] .name")).to_have_text("T")
    assert find(page, BLUE)[0] == 0 < find(page, RED)[0]


def test_the_map_saves_as_a_picture(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save as PNG").click()
    assert download.value.path().read_bytes().startswith(b"\x89PNG")


def test_the_markers_can_be_searched(page, analysed):
    table, rows = analysed.uns["dha_markers"]["table"], page.locator("#markers tbody tr:visible")
    expect(rows).to_have_count(len(table.groupby("group").head(5)))
    page.locator("#markers input").fill("gene13, GENE14")
    expect(rows).to_have_count(int(table["gene"].isin(["Gene13", "Gene14"]).sum()))
    expect(rows.last).to_contain_text("Unknown (3)")
    page.locator("#markers input").fill("")
    page.locator("#markers select").select_option(label="B (1)")
    expect(rows.locator(".gene")).to_have_text(list(table["gene"][table["group"] == "1"]))


def test_subtypes_open_and_a_split_names_its_sides(page):
    expect(page.locator("#clusters .subtype:visible")).to_have_count(0)
    page.get_by_role("button", name="2 subtypes").nth(1).click()
    expect(page.locator("#clusters .subtype:visible td:first-child")).to_have_text(["1.0", "1.1"])
    root = page.locator(".split:visible .side")
    for side, genes in zip(("upper", "lower"), root.all(), strict=True):
        types = {int(name[-4]) for name in page.locator(f".leaf.{side} .group").all_text_contents()}
        assert int(genes.locator(".gene").first.text_content()[4:]) // 4 in types
    page.get_by_label("Split of NK (2.0) from NK (2.1)").click()
    expect(page.locator(".leaf.upper .group, .leaf.lower .group")).to_have_text(
        ["NK (2.0)", "NK (2.1)"]
    )
    expect(page.locator(".split:visible h3")).to_have_text("Split between subtypes")


def test_the_users_text_stays_text(opened):
    text = "</script><b>NK/T</b> & <!-- \"µ\" '{{ 1 }}'"
    adata = planted_results(300, 3, 40)
    adata.var_names = [f'<b>"{i}"</b>' for i in range(40)]
    adata.obs["dha_cluster"] = adata.obs["dha_cluster"].cat.rename_categories({"0": text})
    adata.obs[text] = text
    sd.tl.dha_markers(adata)
    sd.tl.dha_annotate(adata, {text: list(adata.var_names[:2])})
    page = opened(adata, title=text, color=text)
    assert page.title() == page.locator("h1").text_content() == text
    expect(page.locator("#legend .name").first).to_have_text(text)
    for section in ("clusters", "names", "tree", "markers"):
        expect(page.locator(f"#{section}")).to_contain_text('<b>"0"</b>')
        expect(page.locator(f"#{section}")).to_contain_text(text)
    assert page.locator("script").count() == 2
    assert "NK/T" not in page.locator("b").all_text_contents()
    page.locator("#markers select").select_option(index=1)
    expect(page.locator("#markers tbody tr:visible td").first).to_have_text(f"{text} ({text})")


@pytest.mark.parametrize("width", [360, 1280])
def test_fifty_clusters_with_long_names_fit_the_window(opened, width):
    adata = planted_results(4_000, 50, 220)
    names = adata.obs["dha_cluster"].cat
    adata.obs["dha_cluster"] = names.rename_categories(lambda name: "Interneuron_" * 8 + name)
    sd.tl.dha_markers(adata)
    page = opened(adata, width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("canvas").bounding_box()["width"] > 0.6 * width
    expect(page.locator("#legend button")).to_have_count(50)
    tops = page.locator(".leaf").evaluate_all("all => all.map((leaf) => leaf.offsetTop)")
    assert len(tops) == 100
    assert np.diff(tops).min() >= 18
