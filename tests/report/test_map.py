"""The map as its reader uses it, in Chromium. Skipped where there is none."""

import numpy as np
import pytest
from matplotlib.image import imread

from .pages import BLUE, GREEN, RED, download, find, point_at

expect = pytest.importorskip("playwright.sync_api").expect
OUTLINE = (0x1B, 0x24, 0x30)


def zoom_at(page, place):
    point_at(page, place)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page.locator("canvas")).not_to_have_attribute("data-zoom", "1")


def test_the_map_is_upright_and_says_what_is_under_the_pointer(page):
    t, b, nk = (find(page, color)[1] for color in (RED, BLUE, GREEN))
    assert b[0] - t[0] > 100  # planted to the right of T
    assert t[1] - nk[1] > 100  # and above it
    point_at(page, b + (b - t) / 10)  # from between its subtypes into one
    expect(page.locator("#tip b").first).to_have_text("B")


def test_it_zooms_about_the_pointer_pans_and_resets(page):
    (_, t), (_, b) = find(page, RED), find(page, BLUE)
    zoom_at(page, t)
    np.testing.assert_allclose(find(page, RED)[1], t, atol=4)
    assert find(page, BLUE)[1][0] > b[0] + 50
    page.mouse.down()
    point_at(page, t + np.array([40, -30]))
    page.mouse.up()
    np.testing.assert_allclose(find(page, RED)[1] - t, [40, -30], atol=6)
    page.get_by_role("button", name="Reset").click()
    np.testing.assert_allclose(find(page, BLUE)[1], b)


def test_the_wheel_scrolls_the_page_even_after_a_click_on_the_map(page):
    page.locator("canvas").click()
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, 300)
    expect(page.locator("h1")).not_to_be_in_viewport()
    assert page.evaluate("scrollY") > before
    expect(page.locator("canvas")).to_have_attribute("data-zoom", "1")


def test_on_a_phone_one_finger_scrolls_and_two_zoom(analysed, opened):
    page = opened(analysed, 390)
    page.locator("canvas").scroll_into_view_if_needed()
    touch = page.context.new_cdp_session(page)

    def swipe(*fingers):
        box = page.locator("canvas").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for step in range(8):
            points = [
                {"id": i, "x": x + step * right, "y": y + start + step * down}
                for i, (start, right, down) in enumerate(fingers)
            ]
            kind = "touchMove" if step else "touchStart"
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    swipe((-40, 0, -3), (40, 0, 3))
    expect(page.locator("canvas")).not_to_have_attribute("data-zoom", "1")
    find(page, RED)
    picture, top = page.locator("canvas").evaluate("c => c.toDataURL()"), page.evaluate("scrollY")
    swipe((0, 2, -15))
    find(page, RED)
    assert page.evaluate("scrollY") > top + 30
    assert page.locator("canvas").evaluate("c => c.toDataURL()") == picture


def test_every_choice_of_colour_gives_another_picture(page):
    titles, pictures = page.locator("#colour-by option").all_text_contents(), set()
    assert {"Cell type", "Cluster", "Subtype", "Cluster confidence", "Depth"} <= set(titles)
    for title in titles:
        page.get_by_label("Colour by").select_option(label=title)
        expect(page.locator("canvas")).to_have_attribute("data-shown", title)
        below_title = "c => c.getContext('2d').getImageData(0, 80, c.width, c.height).data"
        pictures.add(page.locator("canvas").evaluate(f"{below_title}.reduce((a, b) => a + b)"))
    assert len(pictures) == len(titles)


def test_a_group_is_seen_when_picked_after_a_zoom_however_pale(page):
    whole, t = find(page, BLUE)[0], find(page, RED)[1]
    for place in ("#legend .entry", "#clusters td.type .group"):
        for _ in range(8):
            zoom_at(page, t)
        assert find(page, BLUE)[0] == 0
        page.locator(place).nth(1).click()
        expect(page.locator("#legend [aria-pressed=true] .name")).to_have_text("B")
        assert (find(page, RED)[0], find(page, BLUE)[0]) == (0, whole)
    page.locator("#clusters").get_by_role("button", name="Unknown", exact=True).click()
    assert find(page, OUTLINE)[0] > find(page, (0xFA, 0xFA, 0xE0))[0] / 10 > 0


def test_a_split_gives_each_condition_a_panel_with_its_own_cells(study, opened):
    names = study.obs["dha_type"].cat.categories
    study.uns["dha_type_colors"] = ["green" if name == "NK" else "red" for name in names]
    page = opened(study)
    page.get_by_label("Split by").select_option(label="arm")
    expect(page.locator("canvas")).to_have_attribute("data-panels", "2")
    middle = page.locator("canvas").bounding_box()["width"] / 2
    assert find(page, GREEN)[1][0] > middle  # nearly all NK cells are treated
    page.get_by_label("Split by").select_option(label="donor")
    expect(page.locator("canvas")).to_have_attribute("data-panels", "16")


def test_the_saved_figure_has_its_legend_whole_names_and_a_telling_name(analysed, opened):
    def saved():
        file = download(page, page.get_by_role("button", name="Save as PNG"))
        key = (255 * imread(file.path(), "png")[:, 1800:, :3]).round()  # right of the cells
        return file.suggested_filename, key

    def rows_with(key, color):
        return np.flatnonzero((key == color).all(axis=2).any(axis=1))

    types = analysed.obs["dha_type"].cat
    analysed.uns["dha_type_colors"] = ["red", "blue", "green", "black"]
    analysed.obs["dha_type"] = types.rename_categories({types.categories[0]: "long name " * 20})
    page = opened(analysed, title="Day 3/4")
    name, key = saved()
    assert name == "Day_3_4_map_Cell_type.png"
    red, blue, green = (rows_with(key, color).mean() for color in (RED, BLUE, GREEN))
    assert blue - red >= 4 * (green - blue) > 0  # the long name runs over several lines
    page.locator("#gene").fill("Gene5")
    expect(page.locator("canvas")).to_have_attribute("data-shown", "Gene5")
    name, key = saved()
    assert name == "Day_3_4_map_Gene5.png"
    assert len(rows_with(key, (0x2A, 0x0A, 0x55))) > 20  # the dark end of the colour bar
